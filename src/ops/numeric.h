#pragma once

// Computing with ordinary numbers, as a runtime would.

#include "ir/graph.h"
#include "ops/algebra.h"

namespace equigraph {

/// The elements of a constant. A derived one is computed on every call, and not kept. Halves are computed in float32,
/// and rounded once, at the end.
Tensor evaluate(const Constant& constant);

/// The same with all floats computed, and given, in a type at least as wide as `least`. Only a Cast rounds to less.
Tensor evaluate_unrounded(const Constant& constant, DataType least);

/// The value of a constant all of whose elements are equal, if it is small enough to look at.
std::optional<double> uniform_value(const Value& value);

/// The elements of a constant of integers, of any rank.
std::optional<Ints> known_ints(const Value& value);

/// The outputs of a graph of known nodes and plain loops, with static shapes. It is slow, and meant for small graphs.
std::vector<Tensor> evaluate(const Graph& graph, const Feed& feed);

/// The outputs of such a graph in any algebra. `inputs` are in the graph's order, and are followed by what it captures.
/// Derived constants are computed in that algebra too, from their stored leaves.
std::vector<Array> evaluate(Algebra& algebra, const Graph& graph, std::span<const Array> inputs);

}  // namespace equigraph
