#pragma once

// Following the small integer tensors with which a model computes its own shapes.

#include "ir/graph.h"

namespace equigraph {

/// The shape that Reshape gives, by ONNX's reading of 0 and -1. Throws `IllFormed`.
Shape reshaped(const Shape& from, Shape target, bool allow_zero);

/// A constant for Reshape that turns `from` into `to` at every size of their dynamic extents, if there is one.
std::optional<Ints> reshape_target(const Shape& from, const Shape& to);

/// The same for a Reshape node whose target is computed, and is known to hold `contents`.
std::optional<Ints> constant_target(const Graph& graph, const Node& node, const Shape& contents);

/// The elements of a node's one output, of type `type`, if they are a short list of int64 or int32 that follows from
/// its inputs' extents.
std::optional<Shape> infer_contents(const Graph& graph, const Node& node, const Type& type);

/// The shape of a foreign node's output where that follows from such a list: Reshape, Expand, Range and the like.
std::optional<Shape> infer_computed_shape(const Graph& graph, const Node& node);

}  // namespace equigraph
