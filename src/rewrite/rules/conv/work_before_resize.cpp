// Work that follows a Resize by repetition, done at the low resolution.

#include <algorithm>
#include <numeric>

#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/affine.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/conv/conv_by_phase.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// How often a known Resize repeats along each axis.
Ints repeats_of(const Node& resize) {
  const auto& scales = *resize.attributes.get_if<std::vector<float>>("scales");
  return {scales.begin(), scales.end()};
}

/// The side of the square that a Resize has made of each place of an image, or 1 if `x` did not come about so.
std::int64_t square_side(const Graph& graph, ValueId x) {
  const Node* resize = graph.producer(x, "Resize");
  const Ints repeats = resize ? repeats_of(*resize) : Ints{};
  return repeats.size() == 4 && repeats == Ints{1, 1, repeats[2], repeats[2]} ? repeats[2] : 1;
}

/// The pads of the transposed convolution of the small image that stands for this convolution of the large one.
std::optional<Ints> transposed_pads(const Graph& graph, const Layer& conv) {
  const Attributes& attributes = graph[conv.nodes[0]].attributes;
  if (graph[conv.x].type.rank() != 4 || attributes.integer("group") != 1 ||
      product(attributes.ints("dilations")) * product(attributes.ints("strides")) != 1)
    return std::nullopt;
  const Ints kernel = kernel_of(graph, conv.weight);
  Ints pads = attributes.ints("pads");
  for (std::size_t i = 0; i < pads.size(); ++i) pads[i] = kernel[i % 2] - 1 - pads[i];
  return std::ranges::min(pads) < 0 ? std::nullopt : std::optional(pads);
}

/// Taps that read copies of one element are summed beforehand.
Phases summed_taps(Builder& b, ValueId weight, std::int64_t side, const Ints& pads) {
  const Ints kernel = kernel_of(b.graph(), weight);
  const auto summing = [&](std::int64_t taps) {
    std::vector<float> table;
    for (std::int64_t i = 0; i < taps + side - 1; ++i) {
      for (std::int64_t place = i - taps + 1; place <= i; ++place) table.push_back(0 <= place && place < side ? 1 : 0);
    }
    return b.constant(Tensor::of(DataType::f32, {taps + side - 1, taps}, table));
  };
  const ValueId rows = b.op("MatMul", {summing(kernel[0]), b.transpose(weight, {1, 0, 2, 3})});
  return {b, b.op("MatMul", {rows, b.transpose(summing(kernel[1]), {1, 0})}), side, pads, {0, 0}};
}

void match_conv_of_resized(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  const auto pads = conv ? transposed_pads(graph, *conv) : std::nullopt;
  const std::int64_t side = pads ? square_side(graph, conv->x) : 1;
  if (side == 1 || is_pointwise(graph, *conv)) return;
  const NodeId resize = graph[conv->x].producer;
  sites.push_back(with_activation(graph, {root, resize}, [=, layer = *conv](Builder& b, const Node* activation) {
    return as_sub_pixels(b, b.graph()[resize].input(), summed_taps(b, layer.weight, side, *pads), layer.bias, side,
                         b.shape(layer.output), activation);
  }));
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

/// Some of the parts of a concatenation, and the channels that they fill.
struct Parts {
  std::vector<ValueId> values;
  Ints channels;
};

ValueId resized_by(Builder& b, const Node& resize, ValueId x, std::int64_t side) {
  const auto scale = static_cast<float>(side);
  return side == 1 ? x : b.op("Resize", {x}, resize.attributes.with("scales", std::vector{1.0F, 1.0F, scale, scale}));
}

/// As where a U-Net or a feature pyramid joins its levels. The resized parts are joined and convolved while they are
/// smaller by `side`, which divides each one's own, and the convolution of the other parts is added.
void convolve_parts_apart(Builder& b, const Layer& conv, const Node& concat, std::int64_t side, const Ints& pads) {
  Parts small, large;
  const Node* resize = nullptr;
  std::int64_t channel = 0;
  for (const ValueId part : concat.inputs) {
    const std::int64_t own = square_side(b.graph(), part);
    if (own > 1) resize = b.graph().producer(part, "Resize");
    Parts& parts = own > 1 ? small : large;
    parts.values.push_back(own > 1 ? resized_by(b, *resize, resize->input(), own / side) : part);
    for (std::int64_t left = b.type(part).dim(1).size(); left > 0; --left) parts.channels.push_back(channel++);
  }
  const ValueId x = b.concat(small.values, 1), weight = b.gather(conv.weight, 1, small.channels);
  const ValueId y = is_pointwise(b.graph(), conv) ? resized_by(b, *resize, rebuild(b, conv, x, weight, conv.bias), side)
                                                  : as_sub_pixels(b, x, summed_taps(b, weight, side, pads), conv.bias,
                                                                  side, b.shape(conv.output), nullptr);
  if (large.values.empty()) return b.replace(conv.output, y);
  const ValueId rest = rebuild(b, conv, b.concat(large.values, 1), b.gather(conv.weight, 1, large.channels), no_value);
  b.replace(conv.output, sum_of_type(b, rest, y, b.type(conv.output)));
}

void match_conv_of_resized_parts(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  const auto pads = conv ? transposed_pads(graph, *conv) : std::nullopt;
  const Node* concat = pads ? graph.producer(conv->x, "Concat") : nullptr;
  if (!concat || concat->attributes.integer("axis") != 1 || graph.sole_reader(conv->x) != root ||
      !graph[conv->x].type.dim(1).is_static())
    return;
  std::int64_t side = 0;
  for (const ValueId part : concat->inputs) {
    if (const std::int64_t own = square_side(graph, part); own > 1) side = std::gcd(side, own);
  }
  const NodeId joint = graph[conv->x].producer;
  if (side < 2) return;
  sites.push_back({{root, joint},
                   [=, layer = *conv](Builder& b) { convolve_parts_apart(b, layer, b.graph()[joint], side, *pads); }});
}

void sample_conv_of_resized_parts(Sketch& s) {
  const std::int64_t height = s.pick({4, 4, 6}), width = height == 4 ? 4 : 6;
  std::vector<ValueId> parts;
  for (std::int64_t left = s.between(2, 3); left > 0; --left) {
    const std::int64_t side = s.pick<std::int64_t>({1, 2, height == 4 ? 4 : 3});
    const ValueId x = s.data({1, s.between(1, 2), height / side, width / side});
    const auto scale = static_cast<float>(side);
    parts.push_back(side == 1 ? x : s.op("Resize", {x}, {{"scales", std::vector{1.0F, 1.0F, scale, scale}}}));
  }
  const ValueId x = s.concat(parts, 1);
  s.output(s.one_in(3) ? sample_conv(s, x, 2, {1, 1}, {})
                       : sample_conv(s, x, 1, s.between(1, 3, 2), {{"pads", s.between(0, s.between(0, 2), 4)}}));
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

}  // namespace

Rules work_before_resize_rules() {
  return {
      make_rule("sub-pixel-conv", Phase::tuned, Domain::reals, {"Conv"}, match_conv_of_resized, sample_conv_of_resized,
                "Replaces an upsampling and the convolution after it with a convolution of the small image and a "
                "shuffle, so that the upsampled input is never made."),
      make_rule("convolve-resized-parts-apart", Phase::tuned, Domain::reals, {"Conv"}, match_conv_of_resized_parts,
                sample_conv_of_resized_parts,
                "Convolves the upsampled parts of a Concat while they are still small and adds the rest, which "
                "upsamples and copies less."),
      make_rule("pointwise-before-resize", Phase::tuned, Domain::reals, {"Resize"}, match_before_resize,
                sample_before_resize,
                "Runs the pointwise layers after an upsampling before it, where there are fewer pixels."),
  };
}

}  // namespace equigraph
