#pragma once

#include <map>
#include <set>
#include <string>

#include "target/known_provider.h"
#include "target/static/shape_knowledge.h"

namespace equigraph {

/// What ONNX Runtime's CUDA provider would do in one run of a model. These are estimated counts, and not times.
struct LaunchCount {
  int launches = 0, transfers = 0;
  int constant_outputs = 0;                  ///< Each is one of the transfers.
  std::map<std::string, int> by_operator{};  ///< The launches, by the type of the runtime's node.
  std::set<std::string> without_kernel{};    ///< The operators that fall to the CPU because it has no kernel for them.
  std::string capture_obstacle{};            ///< Why the run cannot be captured as a CUDA graph. Empty if it can.

  /// An output that folds to a constant trades its launches for a transfer, which is not held against it.
  bool exceeds(const LaunchCount& other) const {
    return launches > other.launches || transfers - constant_outputs > other.transfers - other.constant_outputs;
  }
};

/// What a count depends on beside the graph.
struct Circumstances {
  KnownProvider provider = KnownProvider::cuda;
  Sizes sizes{};
  /// Which way an If goes, by the name of its first output. Of any other, the branch with more launches is counted.
  std::map<std::string, bool> conditions{};
  const ShapeKnowledge* shapes = nullptr;  ///< For a file that we did not write.
};

LaunchCount count_launches(const Graph& graph, const Circumstances& circumstances = {});

}  // namespace equigraph
