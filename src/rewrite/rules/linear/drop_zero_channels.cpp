// Weights that are zero along a whole channel. Training and pruning leave such, and so do filter banks that skip the
// lowest or the highest frequencies.

#include <algorithm>
#include <iterator>
#include <map>

#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/region.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The places along `axis` at which a weight of float32 is surely all zero. It reads little of a dense weight, and
/// computes no derived one. So it also misses the zeros with which other rules pad.
Ints zero_places(const Constant& weight, int axis) {
  if (weight.type.dtype != DataType::f32 || weight.type.bytes() == 0) return {};
  if (!weight.tensor) {
    const std::string_view op = weight.call.op->name;
    const Constant& source = *weight.operands[0];
    if (op == "Transpose") return zero_places(source, static_cast<int>(weight.call.attributes.ints("perm")[axis]));
    return (op == "Mul" || op == "Div") && source.type == weight.type ? zero_places(source, axis) : Ints{};
  }
  const std::span<const float> elements = weight.tensor->view<float>();
  const std::int64_t extent = weight.type.dim(axis).size();
  const std::int64_t run = product(std::span(weight.type.shape).subspan(axis + 1)).size();
  Ints places = iota(extent);
  for (std::int64_t start = 0; start < std::ssize(elements) && !places.empty(); start += extent * run) {
    std::erase_if(places, [&](std::int64_t place) {
      return std::ranges::any_of(elements.subspan(start + place * run, run), [](float each) { return each != 0; });
    });
  }
  return places;
}

/// A weight that is mostly zero at some places along `axis`.
ValueId sample_holed(Sketch& s, const Ints& dims, std::size_t axis) {
  const Ints is_kept = s.between(0, 1, dims[axis]);
  const std::int64_t run = product(Ints(dims.begin() + static_cast<std::ptrdiff_t>(axis) + 1, dims.end()));
  Ints elements = s.between(-3, 3, product(dims));
  for (std::int64_t i = 0; i < std::ssize(elements); ++i)
    elements[i] *= s.one_in(40) ? 1 : is_kept[i / run % dims[axis]];
  const ValueId weight = s.constant(Tensor::of(DataType::f32, dims, std::move(elements)));
  return s.one_in(3) ? s.op(s.pick({"Mul", "Div", "Add"}), {weight, s.weight({dims.back()})}) : weight;
}

/// A layer of one group, with the axes on which its input and its weight have the input's channels.
struct ChannelReader {
  Layer layer;
  int axis, weight_axis;
  std::int64_t channels;
};
std::optional<ChannelReader> channel_reader_at(const Graph& graph, NodeId id) {
  const auto layer = layer_at(graph, id);
  if (!layer || (layer->is_conv && filter_of(graph, *layer).groups() != 1)) return std::nullopt;
  if (!is_cheap_to_change(graph, layer->weight)) return std::nullopt;
  const int weight_axis = layer->is_conv ? 1 : 0;
  return ChannelReader{*layer, layer->is_conv ? 1 : graph[layer->x].type.rank() - 1, weight_axis,
                       graph[layer->weight].type.dim(weight_axis).size()};
}

struct ChannelChoice {
  Ints kept, dropped;
};
/// Nothing if none or all would go. Kernels take channels in blocks, so a count that filled its blocks still does.
std::optional<ChannelChoice> without(Ints dead, std::int64_t channels) {
  const std::size_t block = channels % 16 == 0 ? 16 : channels % 8 == 0 ? 8 : 1;
  dead.resize(dead.size() / block * block);
  if (dead.empty() || std::ssize(dead) == channels) return std::nullopt;
  ChannelChoice choice{{}, std::move(dead)};
  std::ranges::set_difference(iota(channels), choice.dropped, std::back_inserter(choice.kept));
  return choice;
}

/// The layer on the `kept` channels alone, which are all that `region` then computes.
void narrow(Builder& b, const ChannelReader& reader, const Ints& kept, const std::vector<Crossing>& region,
            ValueId bias) {
  const Layer& layer = reader.layer;
  const ValueId x = selected_through(b, layer.x, {reader.axis, kept}, region);
  b.replace(layer.output, rebuild(b, layer, x, b.gather(layer.weight, reader.weight_axis, kept), bias));
}

constexpr std::size_t most_nodes_for_dead_channels = 64;

/// Whether the region computes every tensor that has its axis, so that no channel flows in from outside.
bool starts_at_layers(const AxisRegion& region) { return region.values.size() == region.crossings.size(); }

void match_unread_channels(const Graph& graph, NodeId root, Sites& sites) {
  const auto reader = channel_reader_at(graph, root);
  if (!reader) return;
  const auto choice =
      without(zero_places(*graph[reader->layer.weight].constant, reader->weight_axis), reader->channels);
  if (!choice) return;
  const AxisRegion region =
      grow_region(graph, reader->layer.x, reader->axis, {RegionPolicy::Reach::upstream, most_nodes_for_dead_channels});
  // Only channels that layers compute are dropped. A NaN in their input still shows in the others.
  if (!starts_at_layers(region)) return;
  std::vector<NodeId> nodes = region.nodes();
  std::ranges::copy(reader->layer.nodes, std::back_inserter(nodes));
  sites.push_back({rooted(root, nodes),
                   [=](Builder& b) { narrow(b, *reader, choice->kept, region.crossings, reader->layer.bias); }});
}

/// Elementwise operators, and the layers before them along their filters.
OperandAxes crosses_to_filters(const Graph& graph, NodeId id, int axis) {
  const Node& node = graph[id];
  if (node.op && node.op->kind == OpKind::elementwise) return operand_axes(graph, id, axis);
  const auto source = channel_reader_at(graph, id);
  const OperandAxes axes = source ? operand_axes(graph, id, axis) : std::nullopt;
  return axes && (*axes)[0] == whole ? axes : std::nullopt;
}

/// What the region gives for `x` where its layers have no weights, as a vector along the channels.
ValueId resting_values(Builder& b, const ChannelReader& reader, const std::vector<Crossing>& region) {
  const ValueId x = reader.layer.x;
  std::map<ValueId, ValueId> made;
  for (auto each = region.rbegin(); each != region.rend(); ++each) {
    const Node& node = b.graph()[each->node];
    if (node.op->kind == OpKind::linear) {
      const ValueId bias = node.input(2) == no_value ? b.filled(0, x, {reader.channels}) : node.input(2);
      made[node.output()] = along_first_axis(b, bias, b.type(x).rank() - reader.axis);
      continue;
    }
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = made.contains(input) ? made[input] : input;
    made[node.output()] = b.like(node, inputs);
  }
  require(b.graph()[made.at(x)].constant && is_per_channel(b.type(made.at(x)), b.type(x), reader.axis),
          "the channels are not constant");
  return per_channel_vector(b, made.at(x), reader.channels);
}

/// A filter of zeros gives its bias everywhere. What the next layer makes of that joins that layer's own bias.
void match_constant_channels(const Graph& graph, NodeId root, Sites& sites) {
  const auto reader = channel_reader_at(graph, root);
  if (!reader || (reader->layer.is_conv && std::ranges::max(graph[root].attributes.ints("pads")) > 0)) return;
  const AxisRegion region =
      grow_region(graph, reader->layer.x, reader->axis,
                  {RegionPolicy::Reach::upstream, most_nodes_for_dead_channels, crosses_to_filters});
  if (!starts_at_layers(region)) return;
  Ints dead = iota(reader->channels);
  for (const Crossing& each : region.crossings) {
    if (graph[each.node].op->kind != OpKind::linear) continue;
    const Ints zeros = zero_places(*graph[graph[each.node].input(1)].constant, each.operand_axes[1]);
    std::erase_if(dead, [&](std::int64_t place) { return !std::ranges::binary_search(zeros, place); });
  }
  const auto choice = without(dead, reader->channels);
  if (!choice) return;
  std::vector<NodeId> nodes = region.nodes();
  std::ranges::copy(reader->layer.nodes, std::back_inserter(nodes));
  sites.push_back({rooted(root, nodes), [=](Builder& b) {
                     const Layer& layer = reader->layer;
                     const ValueId values = b.gather(resting_values(b, *reader, region.crossings), 0, choice->dropped);
                     ValueId weight = b.gather(layer.weight, reader->weight_axis, choice->dropped);
                     if (layer.is_conv) {
                       const Ints axes = iota(b.type(weight).rank());
                       const Attributes taps{{"axes", Ints(axes.begin() + 2, axes.end())}, {"keepdims", 0}};
                       weight = b.transpose(b.op("ReduceSum", {weight}, taps), {1, 0});
                     }
                     narrow(b, *reader, choice->kept, region.crossings,
                            b.add(b.op("MatMul", {values, weight}), layer.bias));
                   }});
}

/// Two layers with a few steps between them. The first has filters of zeros, or else the second ignores channels.
void sample_dead_channels(Sketch& s, bool in_first) {
  const bool is_conv = s.one_in(2);
  const std::int64_t hidden = s.pick({2, 3, 5});
  const auto layer = [&](ValueId x, std::int64_t from, std::int64_t to, bool is_holed) {
    const Ints dims = is_conv ? Ints{to, from, s.between(1, 2)} : Ints{from, to};
    const ValueId weight = is_holed ? sample_holed(s, dims, is_conv == in_first ? 0 : 1) : s.weight(dims);
    const ValueId bias = s.one_in(3) ? no_value : s.weight({to});
    return is_conv ? s.op("Conv", {x, weight, bias}, {{"pads", s.between(0, s.one_in(4) ? 1 : 0, 2)}})
                   : s.add(s.op("MatMul", {x, weight}), bias);
  };
  const ValueId x = is_conv ? s.data({s.between(1, 2), 2, s.between(2, 4)}) : sample_rows(s, 2);
  ValueId y = layer(x, 2, hidden, in_first);
  for (std::int64_t steps = s.between(0, 3); steps > 0; --steps) {
    switch (s.between(0, 5)) {
      case 0: y = s.mul(y, s.op("Abs", {y})); break;
      case 1: y = sample_arithmetic(s, s.pick({"Add", "Mul"}), y, is_conv ? 1 : s.type(y).rank() - 1); break;
      case 2: y = s.mul(y, s.one_in(2) ? layer(x, 2, hidden, in_first) : s.data({1})); break;
      case 3: y = sample_along_axis(s, y); break;
      default: y = s.op(sample_activation(s), {y});
    }
  }
  if (s.one_in(10)) s.output(y);
  if (s.one_in(6)) y = s.add(y, s.data(sizes(s.shape(y))));
  s.output(layer(y, hidden, s.between(1, 2), !in_first));
}

}  // namespace

Rules drop_zero_channels_rules() {
  return {make_rule(
              "drop-unread-channels", Phase::portable, Domain::reals, {"Conv", "MatMul"}, match_unread_channels,
              [](Sketch& s) { sample_dead_channels(s, false); },
              "Stops computing the channels for which the next layer's weights are all zero, so that the layers on "
              "both sides shrink."),
          make_rule(
              "drop-constant-channels", Phase::portable, Domain::reals, {"Conv", "MatMul"}, match_constant_channels,
              [](Sketch& s) { sample_dead_channels(s, true); },
              "Removes the filters whose weights are all zero and moves their constant results into the next layer's "
              "bias, so that both layers shrink.")};
}

}  // namespace equigraph
