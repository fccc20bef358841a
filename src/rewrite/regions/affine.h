#pragma once

// Nodes that scale and shift each channel by constants: batch norm, and arithmetic with a constant.

#include <optional>

#include "rewrite/rule.h"

namespace equigraph {

/// The tensor that `node` scales and shifts along `axis`, if that is all that it does.
std::optional<ValueId> affine_input(const Graph& graph, const Node& node, int axis);

/// `x * scale + shift`, as vectors with one value a channel. Either may be `no_value`.
struct Affine {
  ValueId scale = no_value, shift = no_value;

  /// Applies it to a vector, which may be `no_value` for zeros.
  ValueId of(Builder& b, ValueId vector) const;
};

/// For a node that `affine_input` accepted.
Affine affine_over(Builder& b, const Node& node, const Dim& channels);
inline Affine affine_of(Builder& b, const Node& node, int axis) {
  return affine_over(b, node, b.type(node.output()).dim(axis));
}

}  // namespace equigraph
