#pragma once

#include <fstream>
#include <functional>
#include <optional>
#include <string>

#include "ir/graph.h"

namespace equigraph {

/// Where a weight's bytes are, if not in the model's own file. `file` is relative to that.
struct ExternalPlace {
  std::string file;
  std::int64_t offset;
};

struct ExportOptions {
  /// Asked once for each weight. Those that it does not place are written inside the model.
  std::function<std::optional<ExternalPlace>(const Constant&)> place{};
  /// Names each node after its first output, so that a profile leads back to it.
  bool name_nodes_by_output = false;
  /// Gives each random operator that has none a seed, from its result's name. Two models then draw the same noise.
  bool seed_random_operators = false;
};

/// Writes the model in its own opset and IR version, with its interface and metadata as they came. Derived weights are
/// computed here. Throws `InputError` if the file cannot be written.
void export_onnx(const Model& model, const fs::path& file, const ExportOptions& options = {});

/// Makes a model that was exported with one file of external data look for it under this name, `shift` bytes in.
void rename_external_data(const fs::path& model, const std::string& name, std::int64_t shift = 0);

/// Whether the model came with external data, or is too large to do without.
bool needs_external_data(const Model& model);

/// Appends large weights to a file of external data, for `ExportOptions::place`.
class DataFile {
 public:
  explicit DataFile(const fs::path& file);
  std::optional<ExternalPlace> operator()(const Constant& weight);

 private:
  fs::path file_;
  std::ofstream stream_;
};

}  // namespace equigraph
