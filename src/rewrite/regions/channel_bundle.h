#pragma once

// Tensors whose channels correspond, and rebuilding them with those channels cut up, padded or reordered.

#include <map>
#include <set>

#include "rewrite/rule.h"

namespace equigraph {

/// Whether it is a convolution with constant weights and one group.
bool is_dense_conv(const Graph& graph, NodeId id);
/// Whether each channel of the result comes from the same channel of the operands alone.
bool is_channelwise(const Graph& graph, NodeId id);

/// Such tensors, and the nodes that make, pass on and take in their channels.
struct Bundle {
  std::set<ValueId> values;
  std::set<NodeId> nodes;
  std::int64_t channels;
  std::set<NodeId> others{};  ///< The nodes beside these that make or read the values. `no_node` is the graph's edge.
};

using Passes = std::function<bool(const Graph& graph, NodeId id)>;

/// What is connected to `seed` through the nodes that `passes` accepts, up to dense convolutions.
std::optional<Bundle> bundle_at(const Graph& graph, ValueId seed, const Passes& passes = is_channelwise);

/// The channels of a new tensor: each is one of the old ones, or a `hole` that carries nothing.
using Piece = Ints;
inline constexpr std::int64_t hole = -1;
/// The channels from `start` to `end`, then holes.
Piece stretch(std::int64_t start, std::int64_t end, std::int64_t holes = 0);

/// Tensors of a bundle, each as its pieces.
using Pieces = std::map<ValueId, std::vector<ValueId>>;

struct ChannelArrangement {
  std::vector<Piece> pieces;  ///< Together they hold each channel once. Several must be stretches, in order.
  Pieces given{};             ///< Tensors from outside that are at hand in this form.
  /// For a bundle with grouped convolutions, in one piece: how many groups share a run of channels and its holes.
  std::int64_t groups_joined = 1;
};

/// Rebuilds the bundle, and has the rest of the graph read the results.
Pieces rearrange_channels(Builder& b, const Bundle& bundle, const ChannelArrangement& how);

}  // namespace equigraph
