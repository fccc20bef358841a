#pragma once

#include <string>
#include <unordered_set>

#include "ir/graph.h"

namespace equigraph {

/// Where the runtime knows more of shapes than its inference tells it, or less than a graph of ours says.
struct ShapeKnowledge {
  using Names = std::unordered_set<std::string>;

  Names stated;  ///< The values whose shapes the file states.
  /// The results of nodes that the file gives a target shape or bounds which it computes from dynamic extents. Our
  /// normal form has constants there, and so has every file that we write.
  Names shaped_at_run_time{};
};

/// For `ShapeKnowledge`, from a file's graph that was imported with `keep_spelling`, and from its bodies.
ShapeKnowledge::Names values_shaped_at_run_time(const Graph& spelled);

}  // namespace equigraph
