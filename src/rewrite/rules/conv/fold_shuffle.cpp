// A shuffle of channels, folded into the weights of the convolutions after it or before it.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/axes.h"
#include "rewrite/regions/channel_bundle.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

struct Shuffle {
  std::vector<NodeId> nodes;  ///< From the last to the first.
  Ints sources;               ///< For each channel of the result.
};

/// A Gather of every channel once; or groups of channels as an axis, swapped with the channels of a group.
std::optional<Shuffle> shuffle_at(const Graph& graph, NodeId root) {
  const Type& type = graph[graph[root].output()].type;
  if (!type.is_known() || type.rank() < 3 || !type.dim(1).is_static()) return std::nullopt;
  Ints sources = iota(type.dim(1).size());
  if (graph[root].is("Gather")) {
    const auto selection = selection_of(graph, graph[root]);
    const bool permutes = selection && selection->axis == 1 && graph[graph[root].input()].type == type &&
                          std::ranges::is_permutation(selection->indices, sources);
    return permutes ? std::optional(Shuffle{{root}, selection->indices}) : std::nullopt;
  }
  const Node* swap = is_reshape(graph, root) ? graph.producer(graph[root].input(), "Transpose") : nullptr;
  if (!swap || graph[swap->input()].type.rank() < 3) return std::nullopt;
  const NodeId first = graph[swap->input()].producer;
  const Shape& groups = graph[swap->input()].type.shape;
  Ints perm = iota(std::ssize(groups));
  std::swap(perm[1], perm[2]);
  if (!is_reshape(graph, first) || graph[graph[first].input()].type != type || swap->attributes.ints("perm") != perm ||
      groups[0] != type.dim(0) || groups[1] * groups[2] != type.dim(1) || graph[swap->input()].uses.size() > 1 ||
      graph[swap->output()].uses.size() > 1)
    return std::nullopt;
  for (std::int64_t& channel : sources)
    channel = channel % groups[1].size() * groups[2].size() + channel / groups[1].size();
  return Shuffle{{root, graph[swap->output()].producer, first}, sources};
}

void match_shuffle(const Graph& graph, NodeId root, Sites& sites) {
  const auto shuffle = shuffle_at(graph, root);
  if (!shuffle) return;
  const ValueId x = graph[shuffle->nodes.back()].input(), y = graph[root].output();
  const auto offer = [&](const Bundle& bundle, std::function<void(Builder&)> apply, const char* variant) {
    std::vector<NodeId> nodes = shuffle->nodes;
    nodes.insert(nodes.end(), bundle.nodes.begin(), bundle.nodes.end());
    sites.push_back({rooted(root, nodes), std::move(apply), variant});
  };
  if (const auto after = bundle_at(graph, y); after && after->others == std::set{root} && !after->values.contains(x)) {
    offer(
        *after, [=](Builder& b) { rearrange_channels(b, *after, {{inverse(shuffle->sources)}, {{y, {x}}}}); }, "after");
  }
  if (const auto before = bundle_at(graph, x);
      before && before->others == std::set{shuffle->nodes.back()} && !before->values.contains(y)) {
    offer(
        *before,
        [=](Builder& b) { b.replace_everywhere(y, rearrange_channels(b, *before, {{shuffle->sources}}).at(x)[0]); },
        "before");
  }
}

void sample_shuffle(Sketch& s) {
  const Ints groups = s.between(2, 3, 2);
  const std::int64_t channels = product(groups), length = s.between(1, 2);
  ValueId x = s.data({s.between(1, 2), s.one_in(3) ? channels : 1, length});
  if (s.type(x).dim(1) == 1) x = sample_channelwise(s, sample_conv(s, x, channels, {1}, {}));
  const Shape shape = s.shape(x);
  if (s.one_in(2)) {
    x = s.gather(x, 1, s.one_in(5) ? s.between(0, channels - 1, channels) : s.permutation(channels));
  } else {
    x = s.reshape(x, {shape[0], groups[0], groups[1], shape[2]});
    x = s.reshape(s.transpose(x, s.one_in(5) ? s.permutation(4) : Ints{0, 2, 1, 3}), shape);
  }
  s.output(sample_conv(s, s.one_in(2) ? x : sample_channelwise(s, x), 2));
}

}  // namespace

Rules fold_shuffle_rules() {
  return {make_rule("fold-shuffle", Phase::portable, Domain::reals, {"Reshape", "Gather"}, match_shuffle,
                    sample_shuffle,
                    "Folds a shuffle of channels into the weights of the convolutions before or after it, so that no "
                    "data is moved.")};
}

}  // namespace equigraph
