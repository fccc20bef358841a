// Convolutions with few filters, as ones with more filters and a longer stride.
//
// A kernel keeps one running sum for each filter. With few it waits for its operands, or fills its vectors with
// padding. So neighbouring places are computed as further filters, each of which has the taps at its own offset.

#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/conv/conv_by_phase.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// Computes `places` neighbours along the last axis at once. `activation` may be null.
ValueId widened(Builder& b, const Layer& conv, std::int64_t places, const Node* activation) {
  const Attributes& attributes = b.graph()[conv.nodes[0]].attributes;
  Ints pads = attributes.ints("pads"), strides = attributes.ints("strides"), dilations = attributes.ints("dilations");
  const int last = b.type(conv.x).rank() - 1;
  const std::int64_t stride = strides.back(), filters = b.type(conv.weight).dim(0).size();
  const std::int64_t margin = pads[last - 2] + pads.back() - b.type(conv.weight).dim(last).size() + stride;
  const Extent length{b.type(conv.output).dim(last),
                      over(b, plus(b, extent_of(b, conv.x, last).value, margin), stride)};

  std::vector<ValueId> shifted;
  for (std::int64_t place = 0; place < places; ++place) {
    Ints zeros(2 * last + 2);
    zeros[last] = place * stride;
    zeros.back() = (places - 1 - place) * stride;
    shifted.push_back(b.pad(conv.weight, zeros));
  }
  ValueId x = conv.x, weight = b.concat(shifted, 0);
  const ValueId bias = conv.bias == no_value ? no_value : b.concat(std::vector(places, conv.bias), 0);
  pads.back() += (places - 1) * stride;
  strides.back() *= places;

  const Attributes row{{"axes", Ints{2}}};
  const bool is_line = last == 2;
  if (is_line) {
    x = b.op("Unsqueeze", {x}, row);
    weight = b.op("Unsqueeze", {weight}, row);
    pads = {0, pads[0], 0, pads[1]};
    strides = {1, strides[0]};
    dilations = {1, 1};
  }
  ValueId y = b.op("Conv", {x, weight, bias}, {{"pads", pads}, {"strides", strides}, {"dilations", dilations}});
  // With the channels last, the places are already in order.
  y = b.transpose(activated(b, activation, y), {0, 2, 3, 1});
  y = reshape_batch(b, y, {extent_of(b, y, 1), times(b, extent_of(b, y, 2), places), fixed_extent(b, filters)});
  y = b.transpose(first_along(b, y, 2, length), {0, 3, 1, 2});
  return is_line ? b.op("Squeeze", {y}, row) : y;
}

void match_narrow_conv(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::int64_t fewest_filters = 8, most_filters = 32, most_places = 16, most_work = 4;
  const auto conv = layer_at(graph, root);
  if (!conv || graph[conv->x].type.rank() > 4 || graph[conv->x].type.dtype != DataType::f32) return;
  const Attributes& attributes = graph[root].attributes;
  const Type& weight = graph[conv->weight].type;
  const std::int64_t filters = weight.dim(0).size(), taps = weight.shape.back().size();
  const std::int64_t stride = attributes.ints("strides").back();
  if (attributes.integer("group") != 1 || attributes.ints("dilations").back() != 1 || taps <= stride + 1) return;
  for (std::int64_t places = 2; places <= most_places && places * filters <= most_filters; places *= 2) {
    if (places * filters < fewest_filters || taps + (places - 1) * stride > most_work * taps) continue;
    Site& site = sites.emplace_back(with_activation(
        graph, {root}, [=, layer = *conv](Builder& b, const Node* then) { return widened(b, layer, places, then); }));
    site.variant = "by " + std::to_string(places);
  }
}

void sample_narrow_conv(Sketch& s) {
  const auto count = s.pick<std::size_t>({1, 2});
  Ints dims = s.between(1, 3, count + 2), kernel = s.between(1, 2, count), dilations = s.between(1, 2, count);
  dims.back() = s.between(2, 9);
  kernel.back() = s.between(2, 5);
  if (!s.one_in(8)) dilations.back() = 1;
  const ValueId y = sample_conv(
      s, s.data(dims), s.between(1, 4), kernel,
      {{"pads", s.between(0, 2, 2 * count)}, {"strides", s.between(1, 2, count)}, {"dilations", dilations}});
  s.output(s.one_in(2) ? y : s.op(sample_activation(s), {y}));
}

}  // namespace

Rules widen_narrow_conv_rules() {
  return {make_rule("widen-narrow-conv", Phase::tuned, Domain::reals, {"Conv"}, match_narrow_conv, sample_narrow_conv,
                    "Gives a convolution with few filters more of them and a longer stride, so that it computes "
                    "neighbouring places at once and fills its vectors.")};
}

}  // namespace equigraph
