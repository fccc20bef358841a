#pragma once

// ONNX Runtime takes axes of one name to be equal, and gives a tensor the buffer of an earlier one whose shape reads
// the same. It then refuses inputs in which they differ, as the queries and the context of cross-attention do. Which
// tensors meet in a buffer depends on every node, so a rewritten model could fail where the original ran.

#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace equigraph {

/// Other names for the inner tensors' axes, where inputs give one name to axes that the model never brings together.
/// Axes that meet in a node keep one name, which the runtime's fusions need.
class Namesakes {
 public:
  Namesakes() = default;
  /// With `are_all_apart`, those that meet get other names too.
  Namesakes(const Graph& graph, bool are_all_apart);

  /// A name for each axis of a tensor, which is empty where the runtime's own will do. No entries if that is so for
  /// all.
  std::vector<std::string> names_for(const Type& type) const;

 private:
  std::map<std::string, std::string> names_;  ///< By the extent of an input's axis.
};

}  // namespace equigraph
