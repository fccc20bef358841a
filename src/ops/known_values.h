#pragma once

// What can be told of a node's outputs before the model runs.

#include "ir/graph.h"

namespace equigraph {

/// How much larger than its operands a folded constant may be.
inline constexpr std::int64_t folding_slack_bytes = 256 << 10;

/// The constants that a call gives on constant operands. Throws `IllFormed` if it is undefined on them.
std::vector<ConstantPtr> derive_constants(const Call& call, const std::vector<ConstantPtr>& operands);

/// The outputs of a node with these types, as constants, if its inputs determine them and storing them is not much
/// larger than computing them. Otherwise empty.
std::vector<ConstantPtr> foldable_outputs(const Graph& graph, const Node& node, const std::vector<Type>& types);

/// Adds values with these names and types for the outputs of a node that is about to be added, and marks those whose
/// elements are known. An empty name omits an output.
std::vector<ValueId> add_outputs(Graph& graph, const Node& node, const std::vector<std::string>& names,
                                 const std::vector<Type>& types);

}  // namespace equigraph
