// Recutting the channels between convolutions: padding them to a multiple of a vector, or working through them a few at
// a time, so that what passes from layer to layer stays in the cache.

#include <algorithm>
#include <map>
#include <set>

#include "ops/op.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

bool is_dense_conv(const Graph& graph, NodeId id) {
  const auto layer = layer_at(graph, id);
  return layer && layer->is_conv && filter_of(graph, *layer).groups() == 1;
}

/// Whether each channel of the result comes from the same channel of the operands alone, and is finite if those are.
bool is_channelwise(const Graph& graph, NodeId id) {
  static const std::set<std::string, std::less<>> plain{
      "Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh",    "HardSigmoid", "HardSwish",        "Gelu",
      "Erf",  "Add",  "Sub",       "Mul",     "MaxPool", "AveragePool", "GlobalAveragePool"};
  if (id == no_node || !graph[id].op) return false;
  const Node& node = graph[id];
  const Type& result = graph[node.output()].type;
  if (result.rank() < 3) return false;
  if (node.is("Conv")) {
    const std::int64_t groups = node.attributes.integer("group");
    return layer_at(graph, id) && groups > 1 && result.dim(1) == groups && graph[node.input()].type.dim(1) == groups;
  }
  return plain.contains(node.op_type) && std::ranges::all_of(node.inputs, [&](ValueId input) {
           const Type& type = graph[input].type;
           return graph[input].constant ? is_per_channel(type, result, 1)
                                        : type.rank() == result.rank() && type.dim(1) == result.dim(1);
         });
}

/// Tensors whose channels correspond, and the nodes that make, pass on and take in those channels.
struct Bundle {
  std::set<ValueId> values;
  std::set<NodeId> nodes;
  std::int64_t channels;
  bool is_closed = true;  ///< Only convolutions make and take them.
};

std::optional<Bundle> bundle_at(const Graph& graph, ValueId seed) {
  constexpr std::size_t most_nodes = 200;
  if (!graph[seed].type.dim(1).is_static()) return std::nullopt;
  Bundle bundle{{seed}, {}, graph[seed].type.dim(1).size()};
  std::vector pending{seed};
  const auto visit = [&](NodeId id) {
    if (!is_channelwise(graph, id)) {
      is_dense_conv(graph, id) ? void(bundle.nodes.insert(id)) : void(bundle.is_closed = false);
    } else if (bundle.nodes.insert(id).second) {
      std::vector<ValueId> ends = graph[id].inputs;
      ends.push_back(graph[id].output());
      std::ranges::copy_if(ends, std::back_inserter(pending),
                           [&](ValueId end) { return !graph[end].constant && bundle.values.insert(end).second; });
    }
  };
  while (!pending.empty() && bundle.nodes.size() < most_nodes) {
    const Value& value = graph[pending.back()];
    pending.pop_back();
    visit(value.producer);
    for (const Use use : value.uses) visit(use.node);
  }
  return pending.empty() ? std::optional(bundle) : std::nullopt;
}

/// Some of the channels, then some that carry nothing.
struct Piece {
  std::int64_t start, end, padding = 0;
};

/// Rebuilds a bundle with its channels in pieces.
class Recutter {
 public:
  Recutter(Builder& b, const Bundle& bundle, std::vector<Piece> pieces)
      : b_(b), graph_(b.graph()), bundle_(bundle), pieces_(std::move(pieces)) {}

  void run() {
    for (const NodeId id : graph_.sorted(std::vector(bundle_.nodes.begin(), bundle_.nodes.end()))) {
      const Node& node = graph_[id];
      std::vector<ValueId> results;
      const bool is_inside = bundle_.values.contains(node.output());
      for (std::size_t i = 0; i < (is_inside ? pieces_.size() : 1); ++i) {
        results.push_back(is_dense_conv(graph_, id) ? dense(node, is_inside ? &pieces_[i] : nullptr)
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
        b_.replace_everywhere(value, b_.slice(b_.concat(made_[value], 1), 1, 0, bundle_.channels));
      }
    }
  }

 private:
  ValueId cut(ValueId constant, int axis, const Piece& piece) {
    if (constant == no_value) return constant;
    Ints pads(2 * b_.shape(constant).size());
    pads[b_.shape(constant).size() + axis] = piece.padding;
    return b_.pad(b_.slice(constant, axis, piece.start, piece.end), pads);
  }

  /// A tensor from outside is padded with copies of a channel, which the weights then ignore. Unlike zeros, those can
  /// be had from a Gather that is there anyway.
  ValueId piece_of(ValueId value, std::size_t i) {
    if (!made_.contains(value)) {
      for (const Piece& piece : pieces_) {
        Ints indices = iota(piece.end);
        indices.erase(indices.begin(), indices.begin() + piece.start);
        indices.resize(indices.size() + piece.padding, piece.start);
        made_[value].push_back(b_.gather(value, 1, indices));
      }
    }
    return made_[value][i];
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

  ValueId channelwise(const Node& node, std::size_t i) {
    const Piece& piece = pieces_[i];
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) {
      const int axis = node.is("Conv") ? 0 : b_.type(input).rank() + 1 - b_.type(node.output()).rank();
      if (!graph_[input].constant) {
        input = piece_of(input, i);
      } else if (product(b_.shape(input)) != 1) {
        input = cut(input, axis, piece);
      }
    }
    return b_.op(
        node.op_type, inputs,
        node.is("Conv") ? node.attributes.with("group", piece.end - piece.start + piece.padding) : node.attributes);
  }

  Builder& b_;
  const Graph& graph_;
  const Bundle& bundle_;
  std::vector<Piece> pieces_;
  std::map<ValueId, std::vector<ValueId>> made_;
};

/// Calls `offer(bundle, side)` for each bundle whose first dense convolution is the root.
template <class Offer>
void for_each_bundle(const Graph& graph, NodeId root, Offer offer) {
  if (!is_dense_conv(graph, root)) return;
  for (const ValueId seed : {graph[root].output(), graph[root].input()}) {
    const auto bundle = bundle_at(graph, seed);
    if (!bundle || *std::ranges::find_if(bundle->nodes, [&](NodeId id) { return is_dense_conv(graph, id); }) != root)
      continue;
    offer(*bundle, seed == graph[root].input() ? "input" : "output");
    if (bundle->values.contains(graph[root].input())) return;
  }
}

Site recutting(NodeId root, const Bundle& bundle, const std::vector<Piece>& pieces, std::string variant) {
  return {rooted(root, {bundle.nodes.begin(), bundle.nodes.end()}),
          [=](Builder& b) { Recutter(b, bundle, pieces).run(); }, std::move(variant)};
}

/// The widths of vector units differ, so each is offered.
void match_padding(const Graph& graph, NodeId root, Sites& sites) {
  for_each_bundle(graph, root, [&](const Bundle& bundle, const std::string& side) {
    std::int64_t offered = 0;
    for (const std::int64_t multiple : {8, 16}) {
      const std::int64_t padding = (multiple - bundle.channels % multiple) % multiple;
      if (padding > std::exchange(offered, padding) && padding < bundle.channels) {
        sites.push_back(
            recutting(root, bundle, {{0, bundle.channels, padding}}, side + " to " + std::to_string(multiple)));
      }
    }
  });
}

/// Only where a cheap layer, which waits on memory, stands between the convolutions.
void match_tiling(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::int64_t most_pieces = 8;
  for_each_bundle(graph, root, [&](const Bundle& bundle, const std::string& side) {
    const auto slides = [&](NodeId id) {
      return graph[id].attributes.contains("strides") && is_channelwise(graph, id);
    };
    if (!bundle.is_closed || std::ranges::none_of(bundle.nodes, slides)) return;
    for (const std::int64_t width : {16, 64}) {
      if (bundle.channels <= width || bundle.channels > most_pieces * width) continue;
      std::vector<Piece> pieces;
      for (std::int64_t start = 0; start < bundle.channels; start += width)
        pieces.push_back({start, std::min(start + width, bundle.channels)});
      sites.push_back(recutting(root, bundle, pieces, side + " by " + std::to_string(width)));
    }
  });
}

void sample_bundle(Sketch& s, std::int64_t channels) {
  Ints dims = s.between(1, 3, s.between(1, 2));
  const std::size_t count = dims.size();
  const Ints one(count, 1), two(count, 2);
  const auto pointwise = [&](ValueId x, std::int64_t filters) { return sample_conv(s, x, filters, one, {}); };
  dims.insert(dims.begin(), {s.between(1, 2), s.one_in(5) ? channels : 2});
  ValueId x = s.data(dims);
  if (dims[1] != channels)
    x = sample_conv(s, x, channels, s.between(1, 2, count),
                    {{"pads", s.between(0, 1, 2 * count)}, {"dilations", s.between(1, 2, count)}});
  for (std::int64_t steps = s.between(1, 3); steps > 0; --steps) {
    switch (s.between(0, 7)) {
      case 0: x = s.op(s.pick({"Relu", "Relu", "Softmax"}), {x}, {}); break;
      case 1: x = sample_arithmetic(s, s.pick({"Mul", "Add"}), x, 1); break;
      case 2: x = s.op("MaxPool", {x}, {{"kernel_shape", two}, {"pads", s.between(0, 1, 2 * count)}}); break;
      case 3: x = s.add(x, pointwise(s.op("Relu", {pointwise(x, 1)}), channels)); break;
      case 4: s.output(x); break;
      default:
        x = sample_conv(
            s, x, channels, two,
            {{"group", channels}, {"pads", s.between(0, 1, 2 * count)}, {"strides", s.between(1, 2, count)}});
    }
  }
  s.output(pointwise(x, 2));
}

}  // namespace

Rules channel_rules() {
  return {
      {"pad-channels",
       Phase::tuned,
       Domain::reals,
       {"Conv"},
       match_padding,
       [](Sketch& s) { sample_bundle(s, s.pick({5, 7, 9})); }},
      {"tile-channels",
       Phase::tuned,
       Domain::reals,
       {"Conv"},
       match_tiling,
       [](Sketch& s) { sample_bundle(s, s.pick({17, 18})); }},
  };
}

}  // namespace equigraph
