#pragma once

#include <map>
#include <string>
#include <unordered_set>

#include "ir/graph.h"
#include "onnx/annotations.h"

namespace equigraph {

/// What the runtime knows of a model's shapes, beside what its inference tells it. Several of its fusions depend on
/// that.
struct ShapeKnowledge {
  /// For a graph as we write it.
  static ShapeKnowledge of(const Graph& graph);
  /// For the file that the graph was imported from.
  static ShapeKnowledge of(const Graph& graph, const fs::path& file);

  /// The size of an extent, or the name that the file gives to the axes that it comes from. Else it is empty.
  std::string name_of(const Dim& extent) const;

  std::map<std::string, std::string> axis_names{};  ///< By our name for an input's axis.
  Annotations annotations{};
  /// The results of nodes whose target shape or bounds the file computes from dynamic extents. Our normal form has
  /// constants there.
  std::unordered_set<std::string> shaped_at_run_time{};
};

}  // namespace equigraph
