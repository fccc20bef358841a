#include "target/static/move_estimate.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "ops/op.h"
#include "target/estimate.h"
#include "target/static/charges.h"

namespace equigraph {
namespace {

/// The runtime's longest pattern spans this many nodes, and none reads a value that has more readers than that.
constexpr int longest_pattern = 8;
constexpr std::size_t most_readers_in_a_pattern = 8;

/// Whether the value may be arithmetic on shapes. Where that is computed depends on all that it comes from.
bool may_be_on_host(const Value& value) { return value.contents || value.constant || value.type.rank() <= 1; }

/// The untouched nodes that can share a pattern with those that changed. No pattern reaches across a layer.
std::set<NodeId> surroundings_of(const Graph& graph, const Graph::Changes& changes) {
  std::set<NodeId> seen(changes.added.begin(), changes.added.end());
  std::deque<std::pair<NodeId, int>> frontier;
  const auto reach = [&](NodeId id, int depth) {
    if (id != no_node && graph[id].alive && seen.insert(id).second) frontier.emplace_back(id, depth);
  };
  const auto reach_around = [&](const Node& node, int depth) {
    const bool is_far = depth > longest_pattern || (depth > 2 && node.op && node.op->kind == OpKind::linear);
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *values) {
        if (id == no_value || (graph[id].constant && graph[id].producer == no_node)) continue;
        const Value& value = graph[id];
        if (may_be_on_host(value) && value.producer != no_node && !node.op_type.starts_with("Shape"))
          reach(value.producer, longest_pattern);
        if (is_far) continue;
        reach(value.producer, depth);
        if (value.uses.size() > most_readers_in_a_pattern) continue;
        for (const Use use : value.uses) reach(use.node, depth);
      }
    }
  };
  for (const NodeId id : changes.rewired) reach(id, 1);
  for (const auto* nodes : {&changes.added, &changes.removed}) {
    for (const NodeId id : *nodes) reach_around(graph[id], 1);
  }
  for (; !frontier.empty(); frontier.pop_front())
    reach_around(graph[frontier.front().first], frontier.front().second + 1);
  for (const NodeId id : changes.added) seen.erase(id);
  return seen;
}

EstimatedChange net_change(const std::vector<Charge>& before, const std::vector<Charge>& after) {
  constexpr double narrow_loss = 1.05, ticks_per_micro = 1e6;
  std::map<std::pair<std::string_view, std::int64_t>, int> surplus;
  Traffic growth;
  for (const auto& [charges, sign] : {std::pair{&before, -1}, {&after, 1}}) {
    for (const Charge& charge : *charges) {
      surplus[{charge.type, std::llround(charge.time.count() * ticks_per_micro)}] += sign;
      growth.launches += sign * charge.traffic.launches;
      growth.transfers += sign * charge.traffic.transfers;
    }
  }
  EstimatedChange change;
  for (const auto& [kernel, count] : surplus)
    (count < 0 ? change.before : change.after) +=
        Micros(static_cast<double>(kernel.second) / ticks_per_micro) * std::abs(count);
  if (growth.launches > 0 || growth.transfers > 0) change.after = std::max(change.after, change.before * narrow_loss);
  return change;
}

double share_gained(const EstimatedChange& change) {
  return change.before == change.after ? 0 : (change.before - change.after) / std::max(change.before, change.after);
}

}  // namespace

MoveEstimate::MoveEstimate(const Graph& graph, std::vector<KnownProvider> providers)
    : providers_(std::move(providers)) {
  if (!providers_.empty()) shapes_ = ShapeKnowledge::of(graph);
}

EstimatedChange MoveEstimate::since(Rewriter& rewriter, const Rewriter::Mark& start, const Sizes& sizes) const {
  const Graph& graph = rewriter.graph();
  const Graph::Changes changes = graph.changes_since(start.checkpoint);
  if (providers_.empty()) {
    const EstimatedChange by_node{estimate(graph, changes.removed, sizes), estimate(graph, changes.added, sizes)};
    rewriter.rollback(start);
    return by_node;
  }
  const std::set<NodeId> surroundings = surroundings_of(graph, changes);
  const auto charges_with = [&](std::vector<NodeId> nodes) {
    nodes.insert(nodes.end(), surroundings.begin(), surroundings.end());
    std::ranges::sort(nodes);
    nodes = graph.sorted(nodes);
    std::vector<std::vector<Charge>> charges;
    charges.reserve(providers_.size());
    for (const KnownProvider provider : providers_)
      charges.push_back(charges_of(RuntimeGraph(graph, nodes, sizes, shapes_), provider));
    return charges;
  };
  const auto after = charges_with(changes.added);
  rewriter.rollback(start);
  const auto before = charges_with(changes.removed);
  std::vector<EstimatedChange> on_each(providers_.size());
  std::ranges::transform(before, after, on_each.begin(), net_change);
  return std::ranges::min(on_each, {}, share_gained);
}

Micros MoveEstimate::total(const Graph& graph, const Sizes& sizes) const {
  if (providers_.empty()) return estimate(graph, graph.sorted(), sizes);
  Micros sum{};
  for (const Charge& charge : charges_of(RuntimeGraph(graph, graph.sorted(), sizes, shapes_), providers_[0]))
    sum += charge.time;
  return sum;
}

}  // namespace equigraph
