// Work at the low resolution: transposed convolutions as plain ones, and what can be done before an upsampling.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/native/affine.h"
#include "rewrite/native/computed.h"
#include "rewrite/native/conv_rows.h"
#include "rewrite/native/image_rules.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

bool has_fixed_weights(const Graph& graph, const Node& node) {
  return node.op && std::ranges::all_of(std::span(node.inputs).subspan(1),
                                        [&](ValueId input) { return graph[input].constant != nullptr; });
}

bool is_plain(const Node& node) {
  return node.attributes.integer("group") == 1 && product(node.attributes.ints("dilations")) == 1;
}

void match_fold_into_transposed(const Graph& graph, NodeId root, Sites& sites) {
  const auto x = graph[root].op ? affine_input(graph, graph[root], 1) : std::nullopt;
  const Node* node = x ? graph.producer(*x, "ConvTranspose") : nullptr;
  if (!node || graph.sole_reader(*x) != root || !has_fixed_weights(graph, *node) ||
      !is_cheap_to_change(graph, node->input(1)))
    return;
  const NodeId source = graph[*x].producer;
  sites.push_back(
      {{root, source}, [=](Builder& b) {
         const Node& conv = b.graph()[source];
         const Affine affine = affine_of(b, b.graph()[root], 1);
         ValueId weight = conv.input(1);
         if (const Shape shape = b.shape(weight); affine.scale != no_value) {
           const std::int64_t groups = conv.attributes.integer("group");
           const Shape blocks{groups, shape[0].floor_divide(groups), shape[1], product(std::span(shape).subspan(2))};
           weight =
               b.reshape(b.mul(b.reshape(weight, blocks), b.reshape(affine.scale, {groups, 1, shape[1], 1})), shape);
         }
         b.replace(b.graph()[root].output(), b.like(conv, {conv.input(), weight, affine.of(b, conv.input(2))}));
       }});
}

ValueId sample_transposed(Sketch& s) {
  const std::int64_t groups = s.one_in(6) ? 2 : 1, filters = s.between(1, 2);
  const auto count = s.pick<std::size_t>({1, 2});
  Ints dims = s.between(1, 3, count), weight = s.between(1, count == 1 ? 6 : 4, count);
  dims.insert(dims.begin(), {s.between(1, 2), groups * s.between(1, 2)});
  weight.insert(weight.begin(), {dims[1], filters});
  const ValueId x = s.data(dims), w = s.weight(weight), bias = s.one_in(3) ? no_value : s.weight({groups * filters});
  return s.op("ConvTranspose", {x, w, bias},
              {{"group", groups},
               {"strides", s.one_in(6) ? s.between(1, 3, count) : Ints(count, s.between(2, 3))},
               {"dilations", Ints(count, s.one_in(8) ? 2 : 1)},
               {"pads", s.between(0, s.between(0, 2), 2 * count)},
               {"output_padding", s.between(0, s.between(0, 1), count)}});
}

void sample_fold_into_transposed(Sketch& s) {
  const ValueId y = sample_transposed(s);
  s.output(s.one_in(3) ? sample_batch_norm(s, y) : sample_arithmetic(s, s.pick({"Mul", "Div", "Add", "Sub"}), y, 1));
}

/// A transposed convolution of one group, with one stride for all axes, as a plain one that computes each place in a
/// stride as a filter of its own.
struct Phases {
  /// `pads` and `extra` are ConvTranspose's `pads` and `output_padding`.
  Phases(Builder& b, ValueId transposed, std::int64_t stride, const Ints& pads, const Ints& extra) {
    const Ints kernel = kernel_of(b.graph(), transposed);
    const std::size_t count = kernel.size();
    Shape split{b.type(transposed).dim(0), b.type(transposed).dim(1)};
    Ints zeros(2 * count + 4), order(2 * count + 2);
    window.resize(2 * count);
    crop.resize(2 * count);
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t reach = (kernel[i] + stride - 1) / stride;
      zeros[count + 4 + i] = reach * stride - kernel[i];
      order[count + 2 + i] = std::ssize(split);
      order[i] = std::ssize(split) + 1;
      split.insert(split.end(), {reach, stride});
      taps.push_back(reach);
      // Whole strides are cut off by padding less. What is left is cropped.
      for (const auto& [end, cut] :
           {std::pair{i, pads[i]}, {count + i, pads[count + i] + zeros[count + 4 + i] - extra[i]}}) {
        const std::int64_t strides = cut < 0 ? -1 : std::min(cut / stride, reach - 1);
        window[end] = reach - 1 - strides;
        crop[end] = cut - strides * stride;
      }
    }
    order[count] = 1;
    order[count + 1] = 0;
    const std::int64_t all_taps = product(taps);
    Ints reversed = iota(all_taps);
    std::ranges::reverse(reversed);
    filters = (product(split).floor_divide(all_taps * split[0].size())).size();
    const ValueId by_phase = b.transpose(b.reshape(b.pad(transposed, zeros), split), order);
    weight = b.gather(b.reshape(by_phase, {filters, split[0], all_taps}), 2, reversed);
  }

  /// The bias, which may be `no_value`, for each phase.
  ValueId repeated(Builder& b, ValueId bias) const {
    if (bias == no_value) return bias;
    return b.concat(std::vector(filters / b.type(bias).dim(0).size(), bias), 0);
  }

  ValueId weight;  ///< As [phase and filter, channel, tap].
  std::int64_t filters;
  Ints taps, window, crop;  ///< The plain convolution's kernel and pads, and what to crop from its shuffled result.
};

/// Along one axis, with the channels last, the shuffle is a reshape.
ValueId as_rows(Builder& b, ValueId x, const Phases& phases, ValueId bias, std::int64_t stride, const Shape& shape) {
  const ValueId rows = windows_as_rows(b, x, {phases.taps[0], 1, 1, phases.window[0], phases.window[1]});
  const ValueId matrix = b.reshape(b.transpose(phases.weight, {2, 1, 0}), {b.type(rows).dim(2), phases.filters});
  const ValueId y = cut_rows(b, b.add(b.op("MatMul", {rows, matrix}), phases.repeated(b, bias)), stride);
  return b.transpose(cropped(b, y, {0, phases.crop[0], 0}, {0, phases.crop[1], 0}, {shape[0], shape[2], shape[1]}),
                     {0, 2, 1});
}

/// `activation`, if any, is applied before the shuffle.
ValueId as_sub_pixels(Builder& b, ValueId x, const Phases& phases, ValueId bias, std::int64_t stride,
                      const Shape& shape, const Node* activation) {
  const ValueId weight =
      b.reshape(phases.weight, {phases.filters, b.type(phases.weight).dim(1), phases.taps[0], phases.taps[1]});
  ValueId y = b.op("Conv", {x, weight, phases.repeated(b, bias)}, {{"pads", phases.window}});
  if (activation) y = b.like(*activation, {y});
  const Ints& crop = phases.crop;
  return cropped(b, b.op("DepthToSpace", {y}, {{"blocksize", stride}}), {0, 0, crop[0], crop[1]},
                 {0, 0, crop[2], crop[3]}, shape);
}

/// A site at `root`, a convolution of either kind, that also takes in the activation after it.
template <class Build>
Site with_activation(const Graph& graph, std::vector<NodeId> nodes, Build build) {
  const NodeId next = graph.sole_reader(graph[nodes[0]].output());
  const bool is_activated = next != no_node && is_activation(graph, graph[next]);
  if (is_activated) nodes.push_back(next);
  const ValueId output = graph[is_activated ? next : nodes[0]].output();
  return {nodes, [=](Builder& b) { b.replace(output, build(b, is_activated ? &b.graph()[next] : nullptr)); }};
}

Phases phases_of(Builder& b, const Node& node) {
  return {b, node.input(1), node.attributes.ints("strides")[0], node.attributes.ints("pads"),
          node.attributes.ints("output_padding")};
}

void match_transposed(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!has_fixed_weights(graph, node) || !is_plain(node)) return;
  const Ints& strides = node.attributes.ints("strides");
  const std::int64_t stride = strides[0];
  if (strides.size() == 1) {
    sites.push_back({{root}, [=](Builder& b) {
                       const Node& conv = b.graph()[root];
                       b.replace(conv.output(), as_rows(b, conv.input(), phases_of(b, conv), conv.input(2), stride,
                                                        b.shape(conv.output())));
                     }});
  } else if (strides == Ints{stride, stride}) {
    sites.push_back(with_activation(graph, {root}, [=](Builder& b, const Node* activation) {
      const Node& conv = b.graph()[root];
      return as_sub_pixels(b, conv.input(), phases_of(b, conv), conv.input(2), stride, b.shape(conv.output()),
                           activation);
    }));
  }
}

void sample_transposed_as_conv(Sketch& s) {
  const ValueId y = sample_transposed(s);
  s.output(s.one_in(2) ? y : s.op(sample_activation(s), {y}));
}

/// How often a known Resize repeats along each axis.
Ints repeats_of(const Node& resize) {
  const auto& scales = *resize.attributes.get_if<std::vector<float>>("scales");
  return {scales.begin(), scales.end()};
}

/// Taps that read copies of one element are summed beforehand. That makes a transposed convolution of the small image.
void match_conv_of_resized(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  const Node* resize = conv ? graph.producer(conv->x, "Resize") : nullptr;
  if (!resize || graph[conv->x].type.rank() != 4 || !is_plain(graph[root]) || is_pointwise(graph, *conv)) return;
  const std::int64_t stride = repeats_of(*resize)[2];
  if (stride == 1 || repeats_of(*resize) != Ints{1, 1, stride, stride} ||
      product(graph[root].attributes.ints("strides")) != 1)
    return;
  const Ints kernel = kernel_of(graph, conv->weight);
  Ints pads = graph[root].attributes.ints("pads");
  for (std::size_t i = 0; i < pads.size(); ++i) pads[i] = kernel[i % 2] - 1 - pads[i];
  if (std::ranges::min(pads) < 0) return;
  const auto build = [=, layer = *conv, x = resize->input()](Builder& b, const Node* activation) {
    const auto summing = [&](std::int64_t taps) {
      std::vector<float> table;
      for (std::int64_t i = 0; i < taps + stride - 1; ++i) {
        for (std::int64_t place = i - taps + 1; place <= i; ++place)
          table.push_back(0 <= place && place < stride ? 1 : 0);
      }
      return b.constant(Tensor::of(DataType::f32, {taps + stride - 1, taps}, table));
    };
    const ValueId rows = b.op("MatMul", {summing(kernel[0]), b.transpose(layer.weight, {1, 0, 2, 3})});
    const ValueId weight = b.op("MatMul", {rows, b.transpose(summing(kernel[1]), {1, 0})});
    return as_sub_pixels(b, x, {b, weight, stride, pads, {0, 0}}, layer.bias, stride, b.shape(layer.output),
                         activation);
  };
  sites.push_back(with_activation(graph, {root, graph[conv->x].producer}, build));
}

ValueId sample_resize(Sketch& s, ValueId x) {
  const auto stride = static_cast<float>(s.between(2, 3));
  std::vector scales{1.0F, 1.0F, stride, stride};
  if (s.one_in(6)) scales[s.between(0, 3)] = 2;
  if (s.one_in(3)) return s.op("Resize", {x}, {{"scales", scales}});
  return s.op("Resize", {x},
              {{"scales", scales}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
}

void sample_conv_of_resized(Sketch& s) {
  const ValueId x = sample_resize(s, s.data({s.between(1, 2), s.between(1, 2), s.between(1, 3), s.between(1, 3)}));
  const ValueId y = s.one_in(6) ? sample_conv(s, x, 2)
                                : sample_conv(s, x, s.between(1, 2), s.between(1, 4, 2),
                                              {{"pads", s.between(0, s.between(0, 2), 4)}});
  s.output(s.one_in(2) ? y : s.op("Relu", {y}));
}

/// Whether the node computes each place of its result from that place of one image, in the same way at all places.
/// Gives that image.
std::optional<ValueId> pointwise_input(const Graph& graph, NodeId id) {
  if (id == no_node || !graph[id].op) return std::nullopt;
  const auto layer = layer_at(graph, id);
  if (is_activation(graph, graph[id]) || (layer && is_pointwise(graph, *layer))) return graph[id].input();
  return affine_input(graph, graph[id], 1);
}

/// The pointwise nodes that follow `value`, each the sole reader of the one before.
std::vector<NodeId> pointwise_after(const Graph& graph, ValueId value) {
  constexpr std::size_t longest = 8;
  std::vector<NodeId> chain;
  for (; chain.size() < longest && pointwise_input(graph, graph.sole_reader(value)) == value;
       value = graph[chain.back()].output())
    chain.push_back(graph.sole_reader(value));
  return chain;
}

void match_before_resize(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op || graph[graph[root].input()].type.rank() < 3 || repeats_of(graph[root])[1] != 1) return;
  const std::vector<NodeId> chain = pointwise_after(graph, graph[root].output());
  if (chain.empty()) return;
  sites.push_back({rooted(root, chain), [=](Builder& b) {
                     const Node& resize = b.graph()[root];
                     ValueId large = resize.output(), small = resize.input();
                     for (const NodeId id : chain) {
                       std::vector<ValueId> inputs = b.graph()[id].inputs;
                       std::ranges::replace(inputs, large, small);
                       small = b.like(b.graph()[id], inputs);
                       large = b.graph()[id].output();
                     }
                     b.replace(large, b.like(resize, {small}));
                   }});
}

void sample_before_resize(Sketch& s) {
  ValueId x = sample_resize(s, s.data({s.between(1, 2), s.between(1, 2), s.between(1, 2), s.between(1, 2)}));
  for (std::int64_t steps = s.between(1, 3); steps > 0; --steps) {
    switch (s.between(0, 4)) {
      case 0: x = s.op(sample_activation(s), {x}); break;
      case 1: x = sample_arithmetic(s, s.pick({"Mul", "Add"}), x, 1); break;
      case 2: x = s.one_in(2) ? sample_conv(s, x, 2) : sample_batch_norm(s, x); break;
      default: x = sample_conv(s, x, 2, {1, 1}, {});
    }
  }
  s.output(x);
}

bool is_plain_shuffle(const Node* node) {
  return node && node->is("DepthToSpace") && node->attributes.text("mode") == "DCR";
}

/// A pointwise convolution between two shuffles is a block-diagonal one before a single shuffle. That does more
/// arithmetic, but moves far fewer channels if the convolution narrows.
void match_merge_shuffles(const Graph& graph, NodeId root, Sites& sites) {
  if (!is_plain_shuffle(&graph[root])) return;
  std::vector<NodeId> nodes{root};
  ValueId y = graph[root].input();
  const NodeId between = graph[y].producer;
  const bool is_activated = between != no_node && is_activation(graph, graph[between]) && graph[y].uses.size() == 1;
  if (is_activated) y = graph[nodes.emplace_back(between)].input();
  const auto conv = layer_producing(graph, y);
  if (!conv || !is_pointwise(graph, *conv) || filter_of(graph, *conv).groups() != 1 || graph[y].uses.size() > 1) return;
  const Node* first = graph.producer(conv->x, "DepthToSpace");
  if (!is_plain_shuffle(first) || graph[conv->x].uses.size() > 1) return;
  nodes.insert(nodes.end(), {conv->nodes[0], graph[conv->x].producer});
  const std::int64_t outer = first->attributes.integer("blocksize"),
                     inner = graph[root].attributes.integer("blocksize");
  sites.push_back(
      {nodes, [=, layer = *conv, x = first->input()](Builder& b) {
         const std::int64_t phases = outer * outer, filters = b.type(layer.weight).dim(0).size();
         const auto for_all_phases = [&](ValueId weight) { return b.concat(std::vector(phases, weight), 0); };
         const Filter dense = regrouped(b, {for_all_phases(layer.weight), {{"group", phases}}}, 1);
         const ValueId places =
             b.reshape(b.constant(Tensor::ints(iota(phases * filters))), {outer, outer, inner, filters / inner});
         const ValueId order = b.reshape(b.transpose(places, {0, 2, 1, 3}), {phases * filters});
         ValueId all = b.op("Conv", {x, b.op("Gather", {dense.weight, order}),
                                     b.op("Gather", {for_all_phases(bias_vector(b, layer)), order})});
         if (is_activated) all = b.like(b.graph()[between], {all});
         b.replace(b.graph()[root].output(), b.op("DepthToSpace", {all}, {{"blocksize", outer * inner}}));
       }});
}

void sample_merge_shuffles(Sketch& s) {
  const std::int64_t outer = s.between(1, 3), inner = s.between(1, 2);
  const auto shuffled = [&](ValueId x, std::int64_t block) {
    return s.op("DepthToSpace", {x}, {{"blocksize", block}, {"mode", s.one_in(8) ? "CRD" : "DCR"}});
  };
  const ValueId x = s.data({s.between(1, 2), outer * outer * s.between(1, 2), s.between(1, 2), s.between(1, 2)});
  const ValueId y = sample_conv(s, shuffled(x, outer), inner * inner * s.between(1, 2), {s.one_in(8) ? 2 : 1, 1}, {});
  s.output(shuffled(s.one_in(2) ? y : s.op(sample_activation(s), {y}), inner));
}

}  // namespace

Rules upsampling_rules() {
  return {
      {"fold-into-transposed-conv",
       Phase::portable,
       Domain::reals,
       {"BatchNormalization", "Mul", "Div", "Add", "Sub"},
       match_fold_into_transposed,
       sample_fold_into_transposed},
      {"transposed-conv-by-phase",
       Phase::tuned,
       Domain::reals,
       {"ConvTranspose"},
       match_transposed,
       sample_transposed_as_conv},
      {"sub-pixel-conv", Phase::tuned, Domain::reals, {"Conv"}, match_conv_of_resized, sample_conv_of_resized},
      {"pointwise-before-resize", Phase::tuned, Domain::reals, {"Resize"}, match_before_resize, sample_before_resize},
      {"merge-pixel-shuffles",
       Phase::tuned,
       Domain::reals,
       {"DepthToSpace"},
       match_merge_shuffles,
       sample_merge_shuffles},
  };
}

}  // namespace equigraph
