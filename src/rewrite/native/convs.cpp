// A convolution and its neighbour: pools, other convolutions, concatenation; and its own group count.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/native/affine.h"
#include "rewrite/native/extents.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

/// Fewer, wider groups do more arithmetic, but suit vector units and tensor cores.
void match_groups(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  if (!conv || graph[conv->weight].type.dim(1) == 1) return;
  const std::int64_t groups = filter_of(graph, *conv).groups();
  for (const std::int64_t joined : {2, 4, 8}) {
    if (groups % joined != 0) continue;
    sites.push_back({{root},
                     [=, layer = *conv](Builder& b) {
                       const Filter filter = regrouped(b, filter_of(b.graph(), layer), groups / joined);
                       b.replace(layer.output, b.op("Conv", {layer.x, filter.weight, layer.bias}, filter.attributes));
                     },
                     "by " + std::to_string(joined)});
  }
}

void sample_groups_conv(Sketch& s) {
  const std::int64_t groups = s.pick({2, 2, 3, 4, 8});
  const ValueId x = sample_image(s, 2 * groups);
  const std::size_t count = s.shape(x).size() - 2;
  s.output(sample_conv(s, x, groups * s.between(1, 2), s.between(1, 2, count),
                       {{"group", groups},
                        {"strides", s.between(1, 2, count)},
                        {"dilations", s.between(1, 2, count)},
                        {"pads", s.between(0, 1, 2 * count)}}));
}

/// Whether the pool turns a constant into the same constant, so that a bias can cross it.
bool keeps_constants(const Node& pool) {
  return pool.is("GlobalAveragePool") || pool.attributes.integer("count_include_pad") == 0 ||
         std::ranges::max(pool.attributes.ints("pads")) == 0;
}

void match_pool_before_conv(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = graph[root].op ? layer_producing(graph, graph[root].input()) : std::nullopt;
  if (!conv || !is_pointwise(graph, *conv) || graph.sole_reader(conv->output) != root) return;
  if (conv->bias != no_value && !keeps_constants(graph[root])) return;
  sites.push_back({{root, conv->nodes[0]}, [=, layer = *conv](Builder& b) {
                     b.replace(b.graph()[root].output(),
                               rebuild(b, layer, b.like(b.graph()[root], {layer.x}), layer.weight, layer.bias));
                   }});
}

/// For a convolution that narrows. A pool that counts its padding is a depthwise convolution, which can add the bias.
void match_pool_after_conv(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  const Node* pool = conv && is_pointwise(graph, *conv) ? graph.producer(conv->x, "AveragePool") : nullptr;
  if (!pool || graph.sole_reader(conv->x) != root) return;
  const NodeId source = graph[conv->x].producer;
  sites.push_back(
      {{root, source}, [=, layer = *conv](Builder& b) {
         const Node& node = b.graph()[source];
         if (keeps_constants(node))
           return b.replace(layer.output, b.like(node, {rebuild(b, layer, node.input(), layer.weight, layer.bias)}));
         Ints dims = node.attributes.ints("kernel_shape");
         const ValueId weight = b.op("Div", {layer.weight, b.filled(static_cast<double>(product(dims)), layer.weight)});
         const std::int64_t channels = b.type(weight).dim(0).size();
         dims.insert(dims.begin(), {channels, 1});
         Attributes window{{"group", channels}};
         for (const char* name : {"pads", "strides", "dilations"}) window[name] = node.attributes.ints(name);
         const ValueId narrow = rebuild(b, layer, node.input(), weight, no_value);
         b.replace(layer.output, b.op("Conv", {narrow, b.filled(1, weight, dims), layer.bias}, window));
       }});
}

ValueId sample_pool(Sketch& s, ValueId x, const char* op = "AveragePool") {
  const std::size_t count = s.shape(x).size() - 2;
  Attributes attributes{{"kernel_shape", s.between(2, 3, count)},
                        {"strides", s.between(1, 2, count)},
                        {"pads", s.between(0, s.between(0, 1), 2 * count)}};
  if (std::string_view(op) == "AveragePool") attributes["count_include_pad"] = s.between(0, 1);
  return s.op(op, {x}, attributes);
}

ValueId sample_mostly_pointwise(Sketch& s, ValueId x) {
  if (s.one_in(6)) return sample_conv(s, x, 2);
  return sample_conv(s, x, 2, Ints(s.shape(x).size() - 2, 1),
                     {{"group", sample_groups(s, s.type(x).dim(1).size(), 2)}});
}

void sample_pool_before_conv(Sketch& s) {
  const ValueId y = sample_mostly_pointwise(s, sample_image(s, s.between(1, 3)));
  s.output(s.one_in(4) ? s.op("GlobalAveragePool", {y}) : sample_pool(s, y));
}

void sample_pool_after_conv(Sketch& s) {
  s.output(sample_mostly_pointwise(s, sample_pool(s, sample_image(s, s.between(1, 3)))));
}

/// A convolution and a pointwise one after it, with nothing between, are one.
void match_conv_chain(const Graph& graph, NodeId root, Sites& sites) {
  const auto second = layer_at(graph, root);
  const auto first = second && is_pointwise(graph, *second) ? layer_producing(graph, second->x) : std::nullopt;
  if (!first || !first->is_conv || graph.sole_reader(second->x) != root) return;
  if (filter_of(graph, *first).groups() != 1 || filter_of(graph, *second).groups() != 1) return;
  sites.push_back({{root, first->nodes[0]}, [inner = *first, outer = *second](Builder& b) {
                     Shape shape = b.shape(inner.weight);
                     const ValueId matrix = b.op("Flatten", {outer.weight});
                     const ValueId weight = b.op("MatMul", {matrix, b.op("Flatten", {inner.weight})});
                     const ValueId bias =
                         b.add(inner.bias == no_value ? no_value : b.op("MatMul", {matrix, inner.bias}), outer.bias);
                     shape[0] = b.type(matrix).dim(0);
                     b.replace(outer.output, rebuild(b, inner, inner.x, b.reshape(weight, shape), bias));
                   }});
}

void sample_conv_chain(Sketch& s) {
  s.output(sample_mostly_pointwise(s, sample_conv(s, sample_image(s, s.between(1, 2)), s.between(1, 3))));
}

/// A convolution of concatenated channels is a sum of convolutions, which copies nothing. A pool may stand between.
void match_conv_over_concat(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  if (!conv || filter_of(graph, *conv).groups() != 1 || graph.sole_reader(conv->x) != root) return;
  std::vector<NodeId> nodes{root};
  ValueId joined = conv->x;
  const bool is_pooled = graph.producer(joined, "MaxPool") || graph.producer(joined, "AveragePool");
  if (is_pooled) joined = graph[nodes.emplace_back(graph[joined].producer)].input();
  const Node* concat = graph.producer(joined, "Concat");
  if (!concat || concat->attributes.integer("axis") != 1 || graph[joined].uses.size() > 1 ||
      !graph[joined].type.dim(1).is_static())
    return;
  nodes.push_back(graph[joined].producer);
  sites.push_back({nodes, [=, layer = *conv, parts = concat->inputs](Builder& b) {
                     ValueId total = no_value;
                     std::int64_t start = 0;
                     for (const ValueId part : parts) {
                       const std::int64_t end = start + b.type(part).dim(1).size();
                       const ValueId x = is_pooled ? b.like(b.graph()[nodes[1]], {part}) : part;
                       total = b.add(total, rebuild(b, layer, x, b.slice(layer.weight, 1, start, end),
                                                    total == no_value ? layer.bias : no_value));
                       start = end;
                     }
                     b.replace(layer.output, total);
                   }});
}

void sample_conv_over_concat(Sketch& s) {
  const ValueId first = sample_image(s, s.between(1, 2));
  const std::int64_t axis = s.one_in(6) ? 2 : 1;
  Ints dims = sizes(s.shape(first));
  dims[axis] = s.between(1, 2);
  const ValueId x = s.concat({first, s.data(dims)}, axis);
  s.output(sample_conv(s, s.one_in(3) ? sample_pool(s, x, s.pick({"MaxPool", "AveragePool"})) : x, s.between(1, 3)));
}

/// Runtimes keep a depthwise convolution in their blocked layout, and fuse the activation after it.
void match_affine_as_conv(const Graph& graph, NodeId root, Sites& sites) {
  const auto x = graph[root].op ? affine_input(graph, graph[root], 1) : std::nullopt;
  if (!x || graph[*x].type.rank() != 4 || may_come_empty(graph[*x].type)) return;
  // A scale that is the same for all channels is not a layer.
  if (const auto operands = with_constant(graph, graph[root]); operands && graph[operands->constant].type.rank() < 3)
    return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Affine affine = affine_of(b, b.graph()[root], 1);
                     const std::int64_t channels = b.type(*x).dim(1).size();
                     const ValueId scale = affine.scale == no_value ? b.filled(1, *x, {channels}) : affine.scale;
                     b.replace(b.graph()[root].output(),
                               b.op("Conv", {*x, along_first_axis(b, scale, 4), affine.shift}, {{"group", channels}}));
                   }});
}

void sample_affine_as_conv(Sketch& s) {
  const ValueId x = sample_image(s, s.between(1, 3));
  s.output(s.one_in(2) ? sample_batch_norm(s, x) : sample_arithmetic(s, s.pick({"Mul", "Div", "Add", "Sub"}), x, 1));
}

/// A pointwise convolution is a product with the channels as rows.
void match_conv_as_product(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  if (!conv || !is_pointwise(graph, *conv) || filter_of(graph, *conv).groups() != 1) return;
  if (may_come_empty(graph[conv->x].type)) return;
  sites.push_back(
      {{root}, [layer = *conv](Builder& b) {
         const Shape& shape = b.shape(layer.x);
         const ValueId columns = b.reshape(layer.x, {shape[0], shape[1], product(std::span(shape).subspan(2))});
         const ValueId y = b.op("MatMul", {b.op("Flatten", {layer.weight}), columns});
         b.replace(layer.output,
                   b.reshape(b.add(y, layer.bias == no_value ? no_value : along_first_axis(b, layer.bias, 2)),
                             b.shape(layer.output)));
       }});
}

void sample_conv_as_product(Sketch& s) { s.output(sample_mostly_pointwise(s, sample_image(s, s.between(1, 3)))); }

/// A gate with one value a channel, repeated to the image's size. Runtimes keep their blocked layout through a product
/// of equal shapes, and leave it for one that broadcasts.
void match_gate(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  for (std::size_t side = 0; node.op && side < 2; ++side) {
    const ValueId x = node.inputs[side], gate = node.inputs[1 - side];
    const Shape& shape = graph[x].type.shape;
    if (shape.size() != 4 || graph[gate].constant || graph[gate].type.shape != Shape{shape[0], shape[1], 1, 1})
      continue;
    if (!is_static(std::span(shape).subspan(2)) || shape[2] * shape[3] == 1) continue;
    const Attributes repeating{
        {"scales", std::vector{1.0F, 1.0F, static_cast<float>(shape[2].size()), static_cast<float>(shape[3].size())}},
        {"coordinate_transformation_mode", "asymmetric"},
        {"nearest_mode", "floor"}};
    sites.push_back({{root}, [=](Builder& b) {
                       b.replace(b.graph()[root].output(), b.mul(x, b.op("Resize", {gate}, repeating)));
                     }});
  }
}

void sample_gate(Sketch& s) {
  const ValueId x = sample_image(s, s.between(1, 3));
  Ints dims = sizes(s.shape(x));
  for (std::size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = (axis > 1) != s.one_in(8) ? 1 : dims[axis];
  s.output(s.one_in(2) ? s.mul(x, s.data(dims)) : s.mul(s.data(dims), x));
}

/// The places along a static `axis` that the readers of `value` keep, from the first to the last, if all are Slices.
std::optional<std::pair<std::int64_t, std::int64_t>> span_read(const Graph& graph, ValueId value, int axis) {
  std::int64_t first = INT64_MAX, end = 0;
  for (const Use use : graph[value].uses) {
    if (use.node == no_node || !graph[use.node].is("Slice")) return std::nullopt;
    const Attributes& bounds = graph[use.node].attributes;
    const auto at = std::ranges::find(bounds.ints("axes"), axis) - bounds.ints("axes").begin();
    if (at == std::ssize(bounds.ints("axes")) || bounds.ints("steps")[at] < 0) return std::nullopt;
    if (bounds.ints("starts")[at] >= bounds.ints("ends")[at]) return std::nullopt;
    first = std::min(first, bounds.ints("starts")[at]);
    end = std::max(end, bounds.ints("ends")[at]);
  }
  return first < end ? std::optional(std::pair(first, end)) : std::nullopt;
}

/// Windows whose results are sliced off are not computed.
void match_crop_before_conv(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  for (int axis = 2; conv && axis < graph[conv->x].type.rank(); ++axis) {
    const Dim& extent = graph[conv->x].type.dim(axis);
    const auto kept = extent.is_static() ? span_read(graph, conv->output, axis) : std::nullopt;
    if (!kept || graph[conv->output].type.dim(axis) == kept->second - kept->first) continue;
    const Attributes& window = graph[root].attributes;
    Ints pads = window.ints("pads");
    const std::int64_t stride = window.ints("strides")[axis - 2], size = extent.size();
    const std::int64_t reach = (graph[conv->weight].type.dim(axis).size() - 1) * window.ints("dilations")[axis - 2] + 1;
    const std::int64_t from = kept->first * stride - pads[axis - 2];
    const std::int64_t to = (kept->second - 1) * stride + reach - pads[axis - 2];
    if (from >= size || to <= 0) continue;
    pads[axis - 2] = std::max<std::int64_t>(-from, 0);
    pads[pads.size() / 2 + axis - 2] = std::max<std::int64_t>(to - size, 0);
    const std::vector<NodeId> slices = graph.readers(conv->output);
    return sites.push_back(
        {rooted(root, slices), [=, layer = *conv, dropped = kept->first](Builder& b) {
           const ValueId x = b.slice(layer.x, axis, std::max<std::int64_t>(from, 0), std::min(to, size));
           const ValueId y = b.op("Conv", {x, layer.weight, layer.bias}, b.graph()[root].attributes.with("pads", pads));
           for (const NodeId id : slices) {
             Attributes bounds = b.graph()[id].attributes;
             const auto at = std::ranges::find(bounds.ints("axes"), axis) - bounds.ints("axes").begin();
             for (const char* name : {"starts", "ends"}) std::get<Ints>(bounds[name])[at] -= dropped;
             b.replace(b.graph()[id].output(), b.op("Slice", {y}, bounds));
           }
         }});
  }
}

void sample_crop_before_conv(Sketch& s) {
  const ValueId y = sample_conv(s, sample_image(s, s.between(1, 2)), 2);
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    s.output(s.op("Slice", {y},
                  {{"axes", Ints{s.one_in(6) ? 1 : 0, s.pick({2, -1})}},
                   {"starts", Ints{0, s.between(0, 2)}},
                   {"ends", Ints{1, s.pick({-1, 2, 9})}},
                   {"steps", Ints{1, s.pick({1, 1, 1, 2, -1})}}}));
  }
}

}  // namespace

Rules conv_rules() {
  return {
      {"merge-conv-chain", Phase::portable, Domain::reals, {"Conv"}, match_conv_chain, sample_conv_chain},
      {"pool-before-conv",
       Phase::portable,
       Domain::reals,
       {"AveragePool", "GlobalAveragePool"},
       match_pool_before_conv,
       sample_pool_before_conv},
      {"crop-before-conv", Phase::portable, Domain::reals, {"Conv"}, match_crop_before_conv, sample_crop_before_conv},
      {"pool-after-conv", Phase::tuned, Domain::reals, {"Conv"}, match_pool_after_conv, sample_pool_after_conv},
      {"merge-groups", Phase::tuned, Domain::reals, {"Conv"}, match_groups, sample_groups_conv},
      {"split-conv-over-concat",
       Phase::tuned,
       Domain::reals,
       {"Conv"},
       match_conv_over_concat,
       sample_conv_over_concat},
      {"affine-as-conv",
       Phase::tuned,
       Domain::reals,
       {"BatchNormalization", "Mul", "Div", "Add", "Sub"},
       match_affine_as_conv,
       sample_affine_as_conv},
      {"conv-as-product", Phase::tuned, Domain::reals, {"Conv"}, match_conv_as_product, sample_conv_as_product},
      {"repeat-gate", Phase::tuned, Domain::reals, {"Mul"}, match_gate, sample_gate},
  };
}

}  // namespace equigraph
