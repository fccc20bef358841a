#pragma once

// Building on extents that are equal only nominally (see `Dim::nominal`). A mask's batch axis and that of the tokens
// are such a pair, and after one layer so is nearly every extent of a model with dynamic axes.

#include "rewrite/computed_shapes.h"

namespace equigraph {

/// Extents that are nominally those of `shape`. Each dynamic one is read off an axis of `tensors`, or is a multiple or
/// a fraction of one, or the product of two. Throws `IllFormed` if one is none of these.
std::vector<Extent> extents_like(Builder& b, const Shape& shape, const std::vector<ValueId>& tensors);

/// `x` in a shape that is nominally `shape`.
ValueId reshape_nominally(Builder& b, ValueId x, const Shape& shape);

/// Puts `to` in the place of `from`, whose elements it has, in the same order. The caller vouches that it has as many
/// whenever the model runs.
void replace_nominally(Builder& b, ValueId from, ValueId to);

/// Nodes that only ask for the shape of `value` get it from `tensors`, so that they do not keep it alive.
void answer_shape_readers(Builder& b, ValueId value, const std::vector<ValueId>& tensors);

/// The node that reads the elements of `value`, if there is just one and the value is no output. Else `no_node`.
NodeId sole_element_reader(const Graph& graph, ValueId value);

}  // namespace equigraph
