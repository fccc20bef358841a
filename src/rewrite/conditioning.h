#pragma once

// A rule that is true over the reals can still ruin a model in floating point. These tests, which all such rules share,
// turn those edits away. They read the graph and its constants, and run nothing.

#include <set>
#include <span>

#include "ir/graph.h"

namespace equigraph {

/// Whether the nodes' arithmetic may be exact, as on whole numbers, and reaches a step function such as Floor, a
/// comparison or a Cast to integers. The last bit of a result can then change the answer by a whole step.
bool feeds_step_function(const Graph& graph, std::span<const NodeId> nodes);

/// All the nodes whose values reach a step function or a size, by however long a way.
std::set<NodeId> nodes_before_steps(const Graph& graph);

/// Whether an edit that was just made keeps the digits and the range of what it replaced:
///
/// - It moves no large offset. `(x - mean) w` is accurate for `x` near a large mean, and `x w - mean w` is not.
/// - It merges no offset into one so much larger that its own digits are lost.
/// - The constants that it computes, and the scales that it moves, are far from overflow and underflow.
/// - In float16, it computes no values that are much larger than the former ones.
bool is_well_conditioned(const Graph& graph, const Graph::Changes& changes);

}  // namespace equigraph
