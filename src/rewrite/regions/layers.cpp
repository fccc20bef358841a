#include "rewrite/regions/layers.h"

#include <algorithm>
#include <numeric>

#include "ops/op.h"

namespace equigraph {

std::optional<WithConstant> with_constant(const Graph& graph, const Node& node) {
  if (!node.op || node.inputs.size() != 2 || !graph[node.inputs[0]].constant == !graph[node.inputs[1]].constant)
    return std::nullopt;
  const int side = graph[node.inputs[1]].constant ? 1 : 0;
  return WithConstant{node.inputs[1 - side], node.inputs[side]};
}

bool is_per_channel(const Type& constant, const Type& data, int axis) {
  if (constant.rank() > data.rank() || axis < 0 || axis >= data.rank() || !data.dim(axis).is_static()) return false;
  for (int back = 1; back <= constant.rank(); ++back) {
    if (constant.dim(-back) != 1 && (data.rank() - back != axis || constant.dim(-back) != data.dim(axis))) return false;
  }
  return true;
}

ValueId per_channel_vector(Builder& b, ValueId constant, const Dim& channels) {
  const ValueId flat = b.reshape(constant, {product(b.shape(constant))});
  return b.type(flat).dim(0) == channels ? flat : b.op("Expand", {flat}, {{"shape", Ints{channels.size()}}});
}

ValueId along_first_axis(Builder& b, ValueId vector, int rank) {
  Shape shape(rank, 1);
  shape[0] = b.type(vector).dim(0);
  return b.reshape(vector, shape);
}

std::optional<Layer> layer_at(const Graph& graph, NodeId id) {
  if (id == no_node) return std::nullopt;
  const Node& node = graph[id];
  if (!(node.is("Conv") || node.is("MatMul")) || graph[node.input()].constant) return std::nullopt;
  Layer layer{{id}, node.input(), node.input(1), node.input(2), node.output(), node.is("Conv")};
  if (!graph[layer.weight].constant || (layer.bias != no_value && !graph[layer.bias].constant)) return std::nullopt;
  if (layer.is_conv) return layer;
  if (graph[layer.weight].type.rank() != 2 || graph[layer.weight].type.bytes() == 0) return std::nullopt;
  const NodeId next = graph.sole_reader(layer.output);
  if (next == no_node || !graph[next].is("Add")) return layer;
  const auto sum = with_constant(graph, graph[next]);
  const Type& result = graph[layer.output].type;
  if (sum && is_per_channel(graph[sum->constant].type, result, result.rank() - 1)) {
    layer.nodes.push_back(next);
    layer.bias = sum->constant;
    layer.output = graph[next].output();
  }
  return layer;
}

std::optional<Layer> layer_producing(const Graph& graph, ValueId value) {
  const Node* sum = graph.producer(value, "Add");
  const auto operands = sum ? with_constant(graph, *sum) : std::nullopt;
  auto layer = layer_at(graph, graph[operands ? operands->data : value].producer);
  return layer && layer->output == value ? layer : std::nullopt;
}

std::vector<Layer> layers_reading(const Graph& graph, ValueId x) {
  std::vector<Layer> layers;
  for (const NodeId reader : graph.readers(x)) {
    if (auto layer = layer_at(graph, reader)) layers.push_back(std::move(*layer));
  }
  return layers;
}

bool is_cheap_to_change(const Graph& graph, ValueId weight) {
  constexpr std::int64_t small_bytes = 64 << 10;
  return graph[weight].uses.size() == 1 || graph[weight].type.bytes() <= small_bytes;
}

ValueId bias_vector(Builder& b, const Layer& layer) {
  const Dim width = b.type(layer.weight).dim(layer.is_conv ? 0 : 1);
  return layer.bias == no_value ? b.filled(0, layer.weight, {width.size()}) : per_channel_vector(b, layer.bias, width);
}

ValueId rebuild(Builder& b, const Layer& layer, ValueId x, ValueId weight, ValueId bias) {
  return layer.is_conv ? b.like(b.graph()[layer.nodes[0]], {x, weight, bias})
                       : b.add(b.op("MatMul", {x, weight}), bias);
}

Filter filter_of(const Graph& graph, const Layer& conv) { return {conv.weight, graph[conv.nodes[0]].attributes}; }

Ints kernel_of(const Graph& graph, ValueId weight) { return sizes(std::span(graph[weight].type.shape).subspan(2)); }

Filter regrouped(Builder& b, const Filter& filter, std::int64_t groups) {
  const std::int64_t joined = filter.groups() / groups;
  if (joined == 1) return filter;
  Shape shape = b.shape(filter.weight);
  const Dim depth = product(std::span(shape).subspan(1)), filters = shape[0].floor_divide(filter.groups());
  // Each of the joined groups gets a row of blocks, in which all but its own are zero. Padding a row by its own length
  // and a block, and cutting the rows again, shifts each row's block one place further.
  ValueId blocks = b.transpose(b.reshape(filter.weight, {groups, joined, filters, 1, depth}), {0, 2, 1, 3, 4});
  blocks =
      b.reshape(b.pad(blocks, {0, 0, 0, 0, 0, 0, 0, 0, joined, 0}), {groups, filters, joined * (joined + 1), depth});
  blocks = b.reshape(b.slice(blocks, 2, 0, joined * joined), {groups, filters, joined, depth * joined});
  shape[1] = shape[1] * joined;
  return {b.reshape(b.transpose(blocks, {0, 2, 1, 3}), shape), filter.attributes.with("group", groups)};
}

bool can_align(const Graph& graph, const Layer& a, const Layer& b) {
  const Attributes &first = graph[a.nodes[0]].attributes, &second = graph[b.nodes[0]].attributes;
  const Shape &a_shape = graph[a.output].type.shape, &b_shape = graph[b.output].type.shape;
  if (first.ints("strides") != second.ints("strides") ||
      !std::equal(a_shape.begin() + 2, a_shape.end(), b_shape.begin() + 2))
    return false;
  const Ints a_kernel = kernel_of(graph, a.weight), b_kernel = kernel_of(graph, b.weight);
  for (std::size_t axis = 0; axis < a_kernel.size(); ++axis) {
    const std::int64_t a_gap = first.ints("dilations")[axis], b_gap = second.ints("dilations")[axis];
    if (a_kernel[axis] > 1 && b_kernel[axis] > 1 && a_gap != b_gap) return false;
    if ((first.ints("pads")[axis] - second.ints("pads")[axis]) % (a_kernel[axis] > 1 ? a_gap : b_gap) != 0)
      return false;
  }
  return true;
}

std::vector<Filter> aligned(Builder& b, std::vector<Filter> filters) {
  const std::size_t count = kernel_of(b.graph(), filters[0].weight).size(), rank = count + 2;
  Ints dilations(count, 1), pads(2 * count);
  std::vector<Ints> zeros(filters.size(), Ints(2 * rank));
  std::int64_t groups = 0;
  for (const Filter& filter : filters) groups = std::gcd(groups, filter.groups());
  for (std::size_t axis = 0; axis < count; ++axis) {
    // A kernel covers the input from `-lead` to `last`, counted from the place of its result.
    const auto lead = [&](const Filter& filter) { return filter.attributes.ints("pads")[axis]; };
    const auto size = [&](const Filter& filter) {
      return b.type(filter.weight).dim(static_cast<int>(axis) + 2).size();
    };
    const auto last = [&](const Filter& filter) {
      return (size(filter) - 1) * filter.attributes.ints("dilations")[axis] - lead(filter);
    };
    const Filter& largest = *std::ranges::max_element(filters, {}, size);
    const std::int64_t gap = dilations[axis] = size(largest) > 1 ? largest.attributes.ints("dilations")[axis] : 1;
    const std::int64_t most_lead = lead(*std::ranges::max_element(filters, {}, lead)),
                       most_last = last(*std::ranges::max_element(filters, {}, last));
    pads[axis] = most_lead;
    pads[count + axis] = filters[0].attributes.ints("pads")[count + axis] + most_last - last(filters[0]);
    for (std::size_t i = 0; i < filters.size(); ++i) {
      const bool has_gap = size(filters[i]) == 1 || filters[i].attributes.ints("dilations")[axis] == gap;
      require(has_gap && (most_lead - lead(filters[i])) % gap == 0, "the kernels' taps do not line up");
      zeros[i][axis + 2] = (most_lead - lead(filters[i])) / gap;
      zeros[i][rank + axis + 2] = (most_last - last(filters[i])) / gap;
    }
  }
  for (std::size_t i = 0; i < filters.size(); ++i) {
    const Filter padded{b.pad(filters[i].weight, zeros[i]),
                        filters[i].attributes.with("dilations", dilations).with("pads", pads)};
    filters[i] = regrouped(b, padded, groups);
  }
  return filters;
}

bool is_pointwise(const Graph& graph, const Layer& layer) {
  if (!layer.is_conv) return false;
  const Attributes& attributes = graph[layer.nodes[0]].attributes;
  return product(kernel_of(graph, layer.weight)) == 1 && product(attributes.ints("strides")) == 1 &&
         std::ranges::max(attributes.ints("pads")) == 0;
}

bool is_activation(const Graph& graph, const Node& node) {
  return node.op && node.op->kind == OpKind::elementwise && node.inputs.size() == 1 &&
         graph[node.input()].type == graph[node.output()].type;
}

bool is_reshape(const Graph& graph, NodeId id) {
  if (id == no_node) return false;
  const Node& node = graph[id];
  if (node.op) return node.op->kind == OpKind::reshape;
  return node.op_type == "Reshape" && node.domain.empty() && node.inputs.size() == 2 && node.outputs.size() == 1 &&
         node.input() != no_value && node.output() != no_value && graph[node.input()].type.is_known() &&
         graph[node.output()].type.is_known();
}

std::vector<NodeId> rooted(NodeId root, std::vector<NodeId> others) {
  std::ranges::sort(others);
  others.erase(std::ranges::unique(others).begin(), others.end());
  std::erase(others, root);
  others.insert(others.begin(), root);
  return others;
}

std::vector<NodeId> nodes_of(const std::vector<Layer>& layers) {
  std::vector<NodeId> nodes;
  for (const Layer& layer : layers) nodes.insert(nodes.end(), layer.nodes.begin(), layer.nodes.end());
  return nodes;
}

}  // namespace equigraph
