#pragma once

#include <memory>

#include "ir/graph.h"
#include "runtime/runtime.h"

namespace equigraph {

enum class Weights : std::uint8_t {
  real,
  /// Large weights are noise of the right shape, and are never computed. Good for timing and lowering only.
  placeholder,
};

/// A model's file in a `Stage`, removed with the last copy of this. Open sessions do not need it.
using StagedModel = std::shared_ptr<const fs::path>;

/// A temporary folder through which graphs in memory reach the runtime. Nodes are named after their first outputs.
class Stage {
 public:
  const fs::path& folder() const { return folder_.path(); }
  StagedModel write(const Model& model, Weights weights = Weights::real);
  /// A new name in the folder. It and the same name with `.data` added are removed like a staged model.
  StagedModel reserve();

 private:
  /// Makes the file of noise at least this long.
  void grow_noise(std::int64_t bytes);

  ScratchFolder folder_;
  int count_ = 0;
  std::int64_t noise_bytes_ = 0;
};

}  // namespace equigraph
