#include "rewrite/regions/region.h"

#include <algorithm>
#include <deque>

#include "rewrite/regions/layers.h"

namespace equigraph {
namespace {

class RegionGrower {
 public:
  RegionGrower(const Graph& graph, const RegionPolicy& policy) : graph_(graph), policy_(policy) {}

  AxisRegion grow(ValueId seed, int axis) && {
    for (reach(seed, axis); !pending_.empty() && region_.is_complete; pending_.pop_front()) {
      const auto [value, own] = pending_.front();
      if (!cross(graph_[value].producer, own)) region_.border.insert(graph_[value].producer);
      if (policy_.reach == RegionPolicy::Reach::connected) cross_readers(value, own);
    }
    return std::move(region_);
  }

 private:
  void reach(ValueId value, int axis) {
    if (axis == whole || graph_[value].constant) return;
    region_.values.insert(value);
    const std::size_t needed = policy_.reach == RegionPolicy::Reach::upstream ? graph_[value].uses.size() : 1;
    if (++requests_[{value, axis}] == needed) pending_.emplace_back(value, axis);
  }

  bool cross(NodeId id, int axis) {
    if (crossed_.contains(id)) return true;
    auto axes = id == no_node ? std::nullopt : policy_.crosses(graph_, id, axis);
    if (!axes) return false;
    if (crossed_.size() == policy_.most_nodes) return region_.is_complete = false;
    crossed_.insert(id);
    for (std::size_t slot = 0; slot < axes->size(); ++slot) reach(graph_[id].inputs[slot], (*axes)[slot]);
    if (policy_.reach == RegionPolicy::Reach::connected) reach(graph_[id].output(), axis);
    region_.crossings.push_back({id, axis, std::move(*axes)});
    return true;
  }

  /// A reader is crossed along the same axis, which therefore keeps its place throughout a connected region.
  void cross_readers(ValueId value, int axis) {
    region_.is_complete &= graph_[value].uses.size() <= 4 * policy_.most_nodes;
    for (const Use use : graph_[value].uses) {
      if (region_.is_complete && !cross(use.node, axis)) region_.border.insert(use.node);
    }
  }

  const Graph& graph_;
  const RegionPolicy& policy_;
  AxisRegion region_;
  std::deque<std::pair<ValueId, int>> pending_;
  std::map<std::pair<ValueId, int>, std::size_t> requests_;
  std::set<NodeId> crossed_;
};

}  // namespace

std::vector<NodeId> AxisRegion::nodes() const {
  std::vector<NodeId> all(crossings.size());
  std::ranges::transform(crossings, all.begin(), &Crossing::node);
  return all;
}

AxisRegion grow_region(const Graph& graph, ValueId seed, int axis, const RegionPolicy& policy) {
  return RegionGrower(graph, policy).grow(seed, axis);
}

ValueId selected_through(Builder& b, ValueId seed, const Selection& selection, const std::vector<Crossing>& region) {
  std::map<std::pair<ValueId, int>, ValueId> made;
  const auto selected = [&](ValueId value, int axis) {
    if (axis == whole) return value;
    const auto [entry, is_new] = made.try_emplace({value, axis});
    return is_new ? entry->second = b.gather(value, axis, selection.indices) : entry->second;
  };
  for (auto each = region.rbegin(); each != region.rend(); ++each) {
    const Node& node = b.graph()[each->node];
    std::vector<ValueId> inputs = node.inputs;
    for (std::size_t slot = 0; slot < inputs.size(); ++slot)
      inputs[slot] = selected(inputs[slot], each->operand_axes[slot]);
    Shape shape = b.shape(node.output());
    shape[each->axis] = std::ssize(selection.indices);
    made[{node.output(), each->axis}] = is_reshape(b.graph(), each->node)
                                            ? b.reshape(inputs[0], shape)
                                            : with_extent(b, node, inputs, each->axis, std::ssize(selection.indices));
  }
  return selected(seed, selection.axis);
}

}  // namespace equigraph
