#include "rewrite/regions/channel_bundle.h"

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/region.h"

namespace equigraph {
namespace {

/// Whether an operand has the channels of the node's result.
bool holds_channels(const Graph& graph, const Node& node, ValueId operand) {
  const Type &type = graph[operand].type, &result = graph[node.output()].type;
  return type.rank() == result.rank() && type.dim(1) == result.dim(1);
}

class ChannelRearranger {
 public:
  ChannelRearranger(Builder& b, const Bundle& bundle, const ChannelArrangement& how)
      : b_(b), graph_(b.graph()), bundle_(bundle), pieces_(how.pieces), joined_(how.groups_joined), made_(how.given) {}

  Pieces run() && {
    for (const NodeId id : graph_.sorted(std::vector(bundle_.nodes.begin(), bundle_.nodes.end()))) {
      const Node& node = graph_[id];
      std::vector<ValueId> results;
      const bool is_inside = bundle_.values.contains(node.output());
      for (std::size_t i = 0; i < (is_inside ? pieces_.size() : 1); ++i) {
        results.push_back(is_dense_conv(graph_, id) ? dense(node, is_inside ? &pieces_[i] : nullptr)
                          : node.is("Conv") && !is_channelwise(graph_, id) ? grouped(node)
                                                                           : channelwise(node, i));
      }
      made_[node.output()] = results;
    }
    // A convolution that reads the bundle may feed one that writes it, so the new nodes are rewired as well.
    for (const NodeId id : bundle_.nodes) {
      const ValueId value = graph_[id].output();
      const auto is_outside = [&](Use use) { return !bundle_.nodes.contains(use.node); };
      if (!bundle_.values.contains(value)) {
        b_.replace_everywhere(value, made_[value][0]);
      } else if (std::ranges::any_of(graph_[value].uses, is_outside)) {
        b_.replace_everywhere(value, as_it_was(made_[value]));
      }
    }
    return std::move(made_);
  }

 private:
  static std::int64_t filled(const Piece& piece) { return std::ssize(piece) - std::ranges::count(piece, hole); }
  static bool is_stretch(const Piece& piece) {
    return piece == stretch(piece[0], piece[0] + filled(piece), std::ssize(piece) - filled(piece));
  }

  ValueId padded(ValueId constant, int axis, std::int64_t zeros) {
    Ints pads(2 * b_.shape(constant).size());
    pads[b_.shape(constant).size() + axis] = zeros;
    return b_.pad(constant, pads);
  }

  ValueId cut(ValueId constant, int axis, const Piece& piece) {
    if (constant == no_value) return constant;
    if (!is_stretch(piece)) return b_.gather(padded(constant, axis, 1), axis, piece);  // A hole reads the last place.
    return padded(b_.slice(constant, axis, piece[0], piece[0] + filled(piece)), axis,
                  std::ssize(piece) - filled(piece));
  }

  ValueId as_it_was(const std::vector<ValueId>& parts) {
    const Piece& piece = pieces_[0];
    if (is_stretch(piece)) return b_.slice(b_.concat(parts, 1), 1, 0, bundle_.channels);
    Ints places = iota(bundle_.channels);
    for (std::int64_t& place : places) place = std::ranges::find(piece, place) - piece.begin();
    return b_.gather(parts[0], 1, places);
  }

  /// A tensor from outside is padded with copies of a channel, which the weights then ignore. Unlike zeros, those can
  /// be had from a Gather that is there anyway.
  ValueId piece_of(ValueId value, std::size_t i) {
    if (made_.contains(value)) return made_[value][i];
    Ints widths, indices = pieces_[0];
    for (const Piece& piece : pieces_) widths.push_back(std::ssize(piece));
    std::ranges::replace(indices, hole, pieces_[0][0]);
    return (made_[value] =
                pieces_.size() > 1 ? b_.split(value, 1, widths) : std::vector{b_.gather(value, 1, indices)})[i];
  }

  ValueId dense(const Node& conv, const Piece* filters) {
    const ValueId weight = filters ? cut(conv.input(1), 0, *filters) : conv.input(1);
    const ValueId bias = filters ? cut(conv.input(2), 0, *filters) : conv.input(2);
    if (!bundle_.values.contains(conv.input())) return b_.like(conv, {conv.input(), weight, bias});
    ValueId total = no_value;
    for (std::size_t i = 0; i < pieces_.size(); ++i) {
      total = b_.add(total,
                     b_.like(conv, {piece_of(conv.input(), i), cut(weight, 1, pieces_[i]), i == 0 ? bias : no_value}));
    }
    return total;
  }

  ValueId grouped(const Node& conv) {
    const std::int64_t width = b_.type(conv.input(1)).dim(1).size(), run = joined_ * width;
    const std::int64_t runs = (bundle_.channels + run - 1) / run;
    const ValueId whole_runs = padded(conv.input(1), 0, runs * run - bundle_.channels);
    const Filter filter = regrouped(b_, {whole_runs, conv.attributes.with("group", runs * joined_)}, runs);
    const ValueId weight = padded(cut(filter.weight, 0, pieces_[0]), 1, std::ssize(pieces_[0]) / runs - run);
    return b_.op("Conv", {piece_of(conv.input(), 0), weight, cut(conv.input(2), 0, pieces_[0])}, filter.attributes);
  }

  ValueId channelwise(const Node& node, std::size_t i) {
    const Piece& piece = pieces_[i];
    std::vector<ValueId> inputs = node.inputs;
    const std::vector<int> axes = operand_axes(graph_, graph_[node.output()].producer, 1).value();
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
      ValueId& input = inputs[slot];
      if (bundle_.values.contains(input)) {
        input = piece_of(input, i);
      } else if (axes[slot] != whole) {
        input = cut(input, axes[slot], piece);
      }
    }
    return with_extent(b_, node, inputs, 1, std::ssize(piece));
  }

  Builder& b_;
  const Graph& graph_;
  const Bundle& bundle_;
  const std::vector<Piece>& pieces_;
  std::int64_t joined_;
  Pieces made_;
};

}  // namespace

bool is_dense_conv(const Graph& graph, NodeId id) {
  const auto layer = layer_at(graph, id);
  return layer && layer->is_conv && filter_of(graph, *layer).groups() == 1;
}

bool is_channelwise(const Graph& graph, NodeId id) {
  if (id == no_node || !graph[id].op || is_reshape(graph, id) || is_dense_conv(graph, id)) return false;
  const Node& node = graph[id];
  const auto axes = graph[node.output()].type.rank() < 3 ? std::nullopt : operand_axes(graph, id, 1);
  bool reads_channels = false;
  for (std::size_t slot = 0; axes && slot < axes->size(); ++slot) {
    if (graph[node.inputs[slot]].constant) continue;
    const bool holds = holds_channels(graph, node, node.inputs[slot]);
    // An only channel counts as broadcast.
    const bool is_only_channel = node.op->kind == OpKind::elementwise && graph[node.output()].type.dim(1) == 1;
    if ((*axes)[slot] != (holds && !is_only_channel ? 1 : whole)) return false;
    reads_channels |= holds;
  }
  return reads_channels;
}

std::optional<Bundle> bundle_at(const Graph& graph, ValueId seed, const Passes& passes) {
  constexpr std::size_t most_nodes = 200;
  if (!graph[seed].type.dim(1).is_static() || graph[seed].type.dim(1) == 0) return std::nullopt;
  const auto crosses = [&](const Graph&, NodeId id, int) -> OperandAxes {
    if (!passes(graph, id)) return std::nullopt;
    std::vector<int> axes;
    for (const ValueId input : graph[id].inputs) axes.push_back(holds_channels(graph, graph[id], input) ? 1 : whole);
    return axes;
  };
  AxisRegion region = grow_region(graph, seed, 1, {RegionPolicy::Reach::connected, most_nodes, crosses});
  if (!region.is_complete) return std::nullopt;
  Bundle bundle{std::move(region.values), {}, graph[seed].type.dim(1).size()};
  for (const Crossing& crossing : region.crossings) bundle.nodes.insert(crossing.node);
  for (const NodeId id : region.border) (is_dense_conv(graph, id) ? bundle.nodes : bundle.others).insert(id);
  return bundle;
}

Piece stretch(std::int64_t start, std::int64_t end, std::int64_t holes) {
  Piece piece = iota(end);
  piece.erase(piece.begin(), piece.begin() + start);
  piece.resize(piece.size() + holes, hole);
  return piece;
}

Pieces rearrange_channels(Builder& b, const Bundle& bundle, const ChannelArrangement& how) {
  return ChannelRearranger(b, bundle, how).run();
}

}  // namespace equigraph
