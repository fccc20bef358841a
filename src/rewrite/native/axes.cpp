#include "rewrite/native/axes.h"

#include <algorithm>
#include <numeric>

#include "ops/numeric.h"
#include "ops/op.h"
#include "ops/shape_arithmetic.h"
#include "rewrite/native/computed.h"
#include "rewrite/native/layers.h"

namespace equigraph {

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

std::optional<std::vector<int>> operand_axes(const Graph& graph, NodeId id, int axis) {
  const Node& node = graph[id];
  if ((!node.op && !is_reshape(graph, id)) || node.outputs.size() != 1) return std::nullopt;
  const Type &result = graph[node.output()].type, &first = graph[node.input()].type;
  std::vector<int> axes(node.inputs.size(), whole);
  const auto broadcasts = [&](std::size_t slot) {
    const Type& operand = graph[node.inputs[slot]].type;
    const int own = axis + operand.rank() - result.rank();
    if (own >= 0 && operand.dim(own) != 1) axes[slot] = own;
    return axes[slot] == whole || operand.dim(own) == result.dim(axis);
  };
  const auto from_first = [&](bool holds, std::int64_t own) {
    axes[0] = static_cast<int>(own);
    return holds ? std::optional(axes) : std::nullopt;
  };
  if (is_reshape(graph, id)) {
    for (int own = 0; own < first.rank(); ++own) {
      const bool same_start =
          product(std::span(first.shape).first(own)) == product(std::span(result.shape).first(axis));
      if (same_start && first.dim(own) == result.dim(axis)) return from_first(true, own);
    }
  } else if (node.op->kind == OpKind::elementwise) {
    if (std::ranges::all_of(iota(std::ssize(axes)), broadcasts)) return axes;
  } else if (node.is("MatMul") && first.rank() > 1 && graph[node.inputs[1]].type.rank() > 1) {
    if ((axis == result.rank() - 1 || broadcasts(0)) && (axis == result.rank() - 2 || broadcasts(1))) return axes;
  } else if (node.is("Transpose")) {
    return from_first(true, node.attributes.ints("perm")[axis]);
  } else if (node.is("Softmax")) {
    return from_first(axis != node.attributes.integer("axis"), axis);
  } else if (node.is("LayerNormalization")) {
    return from_first(axis < node.attributes.integer("axis"), axis);
  } else if (node.op_type.starts_with("Reduce") || node.is("Slice")) {
    return from_first(first.rank() == result.rank() && std::ranges::count(node.attributes.ints("axes"), axis) == 0,
                      axis);
  } else if (node.is("Concat") && axis != node.attributes.integer("axis")) {
    return std::vector(axes.size(), axis);
  }
  return std::nullopt;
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
