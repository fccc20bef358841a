#pragma once

#include "driver/workbench.h"

namespace equigraph {

/// The file that results are compared with: the user's or, if the runtime cannot load that, its conversion.
struct Reference {
  StagedModel file;
  bool is_converted = false;  ///< Whether the model has left its own opset.
  std::string warning{};
  std::shared_ptr<const Model> unconverted{};  ///< The model in its own opset, if the user asked for another.
};

/// Converts `model`, which is `file` as it came, to the opset that the user asked for. If they did not, it keeps its
/// own, unless the runtime loads it only in a newer one. Throws `InputError` if the one asked for cannot be had.
Reference settle_opset(Model& model, const fs::path& file, const OptimizeOptions& options, Workbench& workbench);

/// If the runtime loads no model of this one's opset and IR version, says so, with the remedy. Else it is empty.
std::string too_old_for(const Model& model, Workbench& workbench);

}  // namespace equigraph
