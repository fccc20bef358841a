#include "rewrite/regions/affine.h"

#include <algorithm>

#include "rewrite/regions/layers.h"

namespace equigraph {

std::optional<ValueId> affine_input(const Graph& graph, const Node& node, int axis) {
  if (node.is("BatchNormalization")) {
    const bool is_fixed = std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                                      [&](ValueId id) { return graph[id].constant != nullptr; });
    return axis == 1 && is_fixed ? std::optional(node.input()) : std::nullopt;
  }
  const bool commutes = node.is("Add") || node.is("Mul");
  const auto operands = commutes || node.is("Sub") || node.is("Div") ? with_constant(graph, node) : std::nullopt;
  if (!operands || (!commutes && operands->data != node.input())) return std::nullopt;
  if (!is_per_channel(graph[operands->constant].type, graph[operands->data].type, axis)) return std::nullopt;
  return operands->data;
}

ValueId Affine::of(Builder& b, ValueId vector) const {
  return b.add(vector == no_value || scale == no_value ? vector : b.mul(vector, scale), shift);
}

Affine affine_over(Builder& b, const Node& node, const Dim& channels) {
  if (node.is("BatchNormalization")) {
    // The scale is what the node makes of 1 without its shifts. That keeps epsilon, which no float16 can hold.
    const std::int64_t count = b.type(node.inputs[1]).dim(0).size();
    const ValueId ones = b.filled(1, node.input(), {1, count}), zeros = b.filled(0, node.input(), {count});
    const ValueId scale = b.reshape(b.like(node, {ones, node.inputs[1], zeros, zeros, node.inputs[4]}), {count});
    return {scale, b.op("Sub", {node.inputs[2], b.mul(node.inputs[3], scale)})};
  }
  const ValueId vector = per_channel_vector(b, with_constant(b.graph(), node)->constant, channels);
  if (node.is("Mul")) return {vector};
  if (node.is("Div")) return {b.op("Reciprocal", {vector})};
  return {no_value, node.is("Add") ? vector : b.op("Neg", {vector})};
}

}  // namespace equigraph
