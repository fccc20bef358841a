#pragma once

// The propagator: it grows a region of nodes along one axis, from what the operators say about their axes. Padding
// channels, folding a shuffle, pushing a selection up and changing a layout are policies over it.

#include <map>
#include <set>

#include "rewrite/regions/axes.h"

namespace equigraph {

/// A node of a region: the axis of its result that the region follows, and where that axis lies in each operand.
struct Crossing {
  NodeId node;
  int axis;
  std::vector<int> operand_axes;
};

struct AxisRegion {
  std::vector<Crossing> crossings;  ///< In the order in which they were reached.
  std::set<ValueId> values;         ///< The tensors that were reached. None is a constant.
  std::set<NodeId> border;          ///< The other nodes that were met. `no_node` stands for the graph's edge.
  bool is_complete = true;          ///< False if it stopped at `most_nodes`.

  std::vector<NodeId> nodes() const;
};

struct RegionPolicy {
  enum class Reach : std::uint8_t {
    upstream,   ///< A node joins once the region wants its result along one axis at every use. The seed has one use.
    connected,  ///< Every node that computes or reads one of the region's tensors joins.
  };
  Reach reach;
  std::size_t most_nodes;
  /// Like `operand_axes`, which a policy may restrict. An operand that is `whole` is not followed.
  std::function<OperandAxes(const Graph& graph, NodeId id, int axis)> crosses = operand_axes;
};

/// `axis` may be `every_axis`.
AxisRegion grow_region(const Graph& graph, ValueId seed, int axis, const RegionPolicy& policy);

/// The selected places of `seed`, from a copy of its upstream region that computes no others.
ValueId selected_through(Builder& b, ValueId seed, const Selection& selection, const std::vector<Crossing>& region);

}  // namespace equigraph
