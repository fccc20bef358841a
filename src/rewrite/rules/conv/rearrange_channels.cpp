// Rearranging the channels between convolutions: padding them to a multiple of a vector, keeping apart what a Concat
// would join, or working through them a few at a time, so that what passes from layer to layer stays in the cache.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ir/precision.h"
#include "ops/op.h"
#include "rewrite/regions/channel_bundle.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// A hole in the channels is multiplied by zero in the end, so it must stay finite.
bool keeps_holes_finite(const Graph& graph, NodeId id) {
  return is_channelwise(graph, id) && !graph[id].op->makes_non_finite;
}

/// The bundles whose first dense convolution is the root, each with the side of the root that it is on.
std::vector<std::pair<Bundle, std::string>> bundles_at(const Graph& graph, NodeId root, const Passes& passes) {
  std::vector<std::pair<Bundle, std::string>> found;
  if (!is_dense_conv(graph, root)) return found;
  for (const auto& [seed, side] : {std::pair{graph[root].output(), "output"}, {graph[root].input(), "input"}}) {
    if (!found.empty() && found[0].first.values.contains(seed)) break;
    auto bundle = bundle_at(graph, seed, passes);
    if (bundle && *std::ranges::find_if(bundle->nodes, [&](NodeId id) { return is_dense_conv(graph, id); }) == root)
      found.emplace_back(std::move(*bundle), side);
  }
  return found;
}

Site rearranging(NodeId root, const Bundle& bundle, const ChannelArrangement& how, std::string variant = "") {
  return {rooted(root, {bundle.nodes.begin(), bundle.nodes.end()}),
          [=](Builder& b) { rearrange_channels(b, bundle, how); }, std::move(variant)};
}

/// The widths of vector units differ, so each is offered.
void match_padding(const Graph& graph, NodeId root, Sites& sites) {
  for (const auto& [bundle, side] : bundles_at(graph, root, keeps_holes_finite)) {
    std::int64_t offered = 0;
    for (const std::int64_t multiple : {8, 16}) {
      const std::int64_t padding = (multiple - bundle.channels % multiple) % multiple;
      // Tensor cores take halves in eights, which can pay even for the three channels of an image.
      const bool may_pay =
          padding < bundle.channels || (multiple == 8 && is_half(graph[graph[root].output()].type.dtype));
      if (padding > std::exchange(offered, padding) && may_pay) {
        sites.push_back(rearranging(root, bundle, {{stretch(0, bundle.channels, padding)}},
                                    fmt::format("{} to {}", side, multiple)));
      }
    }
  }
}

/// Only where a cheap layer, which waits on memory, stands between the convolutions.
void match_tiling(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::int64_t most_pieces = 8;
  for (const auto& [bundle, side] : bundles_at(graph, root, is_channelwise)) {
    const auto slides = [&](NodeId id) {
      return graph[id].attributes.contains("strides") && is_channelwise(graph, id);
    };
    if (!bundle.others.empty() || std::ranges::none_of(bundle.nodes, slides)) continue;
    for (const std::int64_t width : {16, 64}) {
      if (bundle.channels <= width || bundle.channels > most_pieces * width) continue;
      std::vector<Piece> pieces;
      for (std::int64_t start = 0; start < bundle.channels; start += width)
        pieces.push_back(stretch(start, std::min(start + width, bundle.channels)));
      sites.push_back(rearranging(root, bundle, {pieces}, fmt::format("{} by {}", side, width)));
    }
  }
}

/// Each group padded to a whole number of vectors, or as many narrow groups as fit in one joined.
void match_group_padding(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  if (!conv || is_dense_conv(graph, root) || is_channelwise(graph, root)) return;
  const Type& weight = graph[conv->weight].type;
  if (graph[conv->x].type.dim(1) != weight.dim(0)) return;
  const auto bundle = bundle_at(graph, conv->output,
                                [&](const Graph&, NodeId id) { return id == root || keeps_holes_finite(graph, id); });
  if (!bundle) return;
  const std::int64_t width = weight.dim(1).size();
  Piece offered = iota(bundle->channels);
  for (const std::int64_t multiple : {8, 16}) {
    const std::int64_t joined = std::max<std::int64_t>(multiple / width, 1), run = joined * width;
    Piece piece;
    for (std::int64_t start = 0; start < bundle->channels; start += run) {
      const std::int64_t end = std::min(start + run, bundle->channels);
      std::ranges::copy(stretch(start, end, (run + multiple - 1) / multiple * multiple - (end - start)),
                        std::back_inserter(piece));
    }
    if (piece.size() == std::exchange(offered, piece).size() || std::ranges::count(piece, hole) == 0) continue;
    sites.push_back(rearranging(root, *bundle, {{piece}, {}, joined}, fmt::format("to {}", multiple)));
  }
}

/// The widths of the parts, if the node is a Concat or a Split of channels. `id` may be `no_node`.
Ints seams_of(const Graph& graph, NodeId id) {
  if (id == no_node || !(graph[id].is("Concat") || graph[id].is("Split"))) return {};
  const Node& node = graph[id];
  const Type& type = graph[node.input()].type;
  if (node.attributes.integer("axis") != 1 || type.rank() < 3) return {};
  Ints widths;
  for (const ValueId part : node.is("Concat") ? node.inputs : node.outputs) {
    const Dim& width = graph[part].type.dim(1);
    if (!width.is_static() || width == 0) return {};
    widths.push_back(width.size());
  }
  return widths;
}

/// The parts of a Concat or a Split, kept apart up to the convolutions on either side, so that nothing is copied.
void match_seams(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::size_t most_pieces = 8;
  const Ints widths = seams_of(graph, root);
  if (widths.size() < 2 || widths.size() > most_pieces) return;
  const ValueId joined = graph[root].is("Concat") ? graph[root].output() : graph[root].input();
  ChannelArrangement how;
  for (std::int64_t start = 0; const std::int64_t width : widths) {
    how.pieces.push_back(stretch(start, start + width));
    start += width;
  }
  const auto bundle = bundle_at(graph, joined);
  if (!bundle || bundle->nodes.empty()) return;
  std::vector<NodeId> nodes;
  std::ranges::copy_if(bundle->others, std::back_inserter(nodes),
                       [&](NodeId id) { return seams_of(graph, id) == widths; });
  if (nodes[0] != root) return;
  nodes.insert(nodes.end(), bundle->nodes.begin(), bundle->nodes.end());
  sites.push_back({rooted(root, nodes), [=](Builder& b) { rearrange_channels(b, *bundle, how); }});
}

void sample_seams(Sketch& s) {
  const ValueId x = sample_image(s, 2);
  const Ints widths = s.between(1, 2, 2), one(s.shape(x).size() - 2, 1);
  const auto joined = [&] {
    if (s.one_in(3)) return sample_conv(s, x, widths[0] + widths[1], one, {});
    const std::size_t first = s.one_in(5) ? 1 : 0;
    return s.concat({sample_conv(s, x, widths[first], one, {}), sample_conv(s, x, widths[1 - first], one, {})}, 1);
  };
  ValueId y = s.one_in(2) ? joined() : s.add(joined(), joined());
  if (s.one_in(3)) y = sample_batch_norm(s, y);
  if (s.one_in(4)) y = s.mul(y, s.op("ReduceMean", {y}, {{"axes", s.between(0, 2, 1)}}));
  y = sample_channelwise(s, y);
  if (s.one_in(2)) return s.output(sample_conv(s, y, 2));
  for (const ValueId part : s.split(y, 1, widths)) s.output(part);
}

void sample_groups_bundle(Sketch& s) {
  const std::int64_t groups = s.between(2, 3), channels = groups * s.pick({2, 2, 3, 5, 9});
  ValueId x = s.data({1, s.one_in(4) ? channels : 1, s.between(1, 2)});
  if (s.type(x).dim(1) == 1) x = sample_conv(s, x, channels, {1}, {});
  x = sample_conv(s, x, s.one_in(8) ? groups : channels, s.between(1, 2, 1),
                  {{"group", groups}, {"pads", s.between(0, 1, 2)}});
  s.output(sample_conv(s, sample_channelwise(s, x), 2, {1}, {}));
}

void sample_bundle(Sketch& s, std::int64_t channels) {
  Ints dims = s.between(1, 3, s.between(1, 2));
  const std::size_t count = dims.size();
  dims.insert(dims.begin(), {s.between(1, 2), s.one_in(5) ? channels : 2});
  ValueId x = s.data(dims);
  if (dims[1] != channels)
    x = sample_conv(s, x, channels, s.between(1, 2, count),
                    {{"pads", s.between(0, 1, 2 * count)}, {"dilations", s.between(1, 2, count)}});
  s.output(sample_conv(s, sample_channelwise(s, x), 2, Ints(count, 1), {}));
}

}  // namespace

Rules rearrange_channels_rules() {
  return {
      make_rule(
          "pad-channels", Phase::tuned, Domain::reals, {"Conv"}, match_padding,
          [](Sketch& s) { sample_bundle(s, s.pick({5, 7, 9})); },
          "Pads the channels between convolutions to a multiple of a vector's width, which the runtime's fastest "
          "kernels need."),
      make_rule(
          "tile-channels", Phase::tuned, Domain::reals, {"Conv"}, match_tiling,
          [](Sketch& s) { sample_bundle(s, s.pick({17, 18})); },
          "Runs the layers between convolutions on a few channels at a time, so that their results stay in the cache."),
      make_rule("pad-groups", Phase::tuned, Domain::reals, {"Conv"}, match_group_padding, sample_groups_bundle,
                "Pads or joins the groups of a convolution until they fill whole vectors, which the runtime's fastest "
                "kernels need."),
      make_rule("keep-channels-apart", Phase::tuned, Domain::reals, {"Concat", "Split"}, match_seams, sample_seams,
                "Keeps the parts of a Concat or a Split of channels apart up to the convolutions around it, so that "
                "nothing is copied."),
  };
}

}  // namespace equigraph
