#include "rewrite/regions/axes.h"

#include <algorithm>
#include <numeric>

#include "ops/numeric.h"
#include "ops/shape_arithmetic.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"

namespace equigraph {
namespace {

/// Whether it is one of ONNX's functions of single elements that we do not define.
bool is_foreign_activation(const Graph& graph, const Node& node) {
  const auto is_typed = [&](ValueId value) { return value != no_value && graph[value].type.is_known(); };
  return has_trait(node, Trait::pointwise) && is_typed(node.output()) && std::ranges::all_of(node.inputs, is_typed);
}

}  // namespace

std::optional<Selection> selection_of(const Graph& graph, const Node& node, std::size_t part) {
  if (node.is("Split")) {
    const Ints& widths = node.attributes.ints("split");
    const std::int64_t start = std::reduce(widths.begin(), widths.begin() + static_cast<std::ptrdiff_t>(part));
    Ints indices = iota(widths[part]);
    for (std::int64_t& index : indices) index += start;
    return Selection{static_cast<int>(node.attributes.integer("axis")), indices};
  }
  if (node.is("Gather")) {
    const auto indices = graph[node.inputs[1]].type.rank() <= 1 ? known_ints(graph[node.inputs[1]]) : std::nullopt;
    return indices ? std::optional(Selection{static_cast<int>(node.attributes.integer("axis")), *indices})
                   : std::nullopt;
  }
  if (!node.is("Slice")) return std::nullopt;
  const Ints& axes = node.attributes.ints("axes");
  if (axes.size() != 1 || !graph[node.input()].type.dim(axes[0]).is_static()) return std::nullopt;
  Ints indices = iota(graph[node.output()].type.dim(axes[0]).size());
  for (std::int64_t& index : indices)
    index = node.attributes.ints("starts")[0] + index * node.attributes.ints("steps")[0];
  return Selection{static_cast<int>(axes[0]), indices};
}

OperandAxes operand_axes(const Graph& graph, NodeId id, int axis) {
  const Node& node = graph[id];
  if (node.outputs.size() != 1 || node.output() == no_value) return std::nullopt;
  const Type& result = graph[node.output()].type;
  if (axis == every_axis) {
    const bool can = node.op ? node.op->transposed && node.op->transposed(graph.call(id), iota(result.rank()))
                             : is_foreign_activation(graph, node);
    return can ? OperandAxes(std::vector(node.inputs.size(), every_axis)) : std::nullopt;
  }
  if (!is_reshape(graph, id))
    return node.op && node.op->carries ? node.op->carries(graph.call(id), axis) : std::nullopt;
  // The target of a reshape may be computed, so it is read off the shapes.
  const Type& first = graph[node.input()].type;
  std::vector<int> axes(node.inputs.size(), whole);
  for (axes[0] = 0; axes[0] < first.rank(); ++axes[0]) {
    const bool same_start =
        product(std::span(first.shape).first(axes[0])) == product(std::span(result.shape).first(axis));
    if (same_start && first.dim(axes[0]) == result.dim(axis)) return axes;
  }
  return std::nullopt;
}

ValueId with_extent(Builder& b, const Node& node, std::vector<ValueId> inputs, int axis, std::int64_t extent) {
  Attributes attributes = node.attributes;
  if (node.op->refit) node.op->refit(attributes, axis, extent);
  return b.op(node.op->name, std::move(inputs), std::move(attributes));
}

ValueId on_transposed(Builder& b, NodeId id, std::vector<ValueId> inputs, const Ints& perm) {
  const Node& node = b.graph()[id];
  if (node.op) return b.op(node.op->name, std::move(inputs), node.op->transposed(b.graph().call(id), perm).value());
  const Value& result = b.graph()[node.output()];
  Node copy = node;
  copy.inputs = std::move(inputs);
  copy.outputs = {b.editable().add_value({result.name, {result.type.dtype, permuted(result.type.shape, perm)}})};
  return b.graph()[b.editable().add_node(std::move(copy))].output();
}

bool is_layout(const Graph& graph, NodeId id) {
  return is_reshape(graph, id) || (id != no_node && graph[id].is("Transpose"));
}

std::optional<int> axis_after(const Graph& graph, NodeId id, int axis) {
  for (int after = 0; after < graph[graph[id].output()].type.rank(); ++after) {
    if (const auto axes = operand_axes(graph, id, after); axes && (*axes)[0] == axis) return after;
  }
  return std::nullopt;
}

ValueId relaid(Builder& b, NodeId id, ValueId x) {
  const Node& node = b.graph()[id];
  if (node.op) return b.like(node, {x});
  const Shape& to = b.shape(node.output());
  return b.shape(x) == to || reshape_target(b.shape(x), to) ? b.reshape(x, to) : on_other_operand(b, id, x);
}

}  // namespace equigraph
