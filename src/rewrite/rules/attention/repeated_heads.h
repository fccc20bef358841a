#pragma once

// Heads of an attention that share their keys and values.

#include <optional>

#include "ops/builder.h"

namespace equigraph {

/// The right operand of a product, [batch, heads, rows, columns], where each head is a copy of one of fewer.
struct RepeatedHeads {
  ValueId groups;             ///< As [batch, group, 1, rows, columns].
  ValueId repeated;           ///< As [batch, head, rows, columns].
  std::vector<NodeId> steps;  ///< The scalings and transposes from there to the product, the last first.
};

std::optional<RepeatedHeads> repeated_heads(const Graph& graph, ValueId x);

/// The heads before they are copied, as [batch, group, rows, columns]. Nodes that only ask for the shape of the copies
/// get it from these instead.
ValueId without_copies(Builder& b, const RepeatedHeads& heads);

}  // namespace equigraph
