#pragma once

#include <vector>

#include "ir/graph.h"

namespace equigraph {

/// The types of the first outputs of one of ONNX Runtime's own operators, which ONNX cannot infer. Empty for any other
/// node. Throws `IllFormed` if the operands are not as the operator is usually given them.
std::vector<Type> vendor_types(const Graph& graph, const Node& node);

}  // namespace equigraph
