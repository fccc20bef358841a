#include "search/region.h"

#include <algorithm>
#include <set>
#include <utility>

#include "search/cutter.h"

namespace equigraph {
namespace {

/// One side of a move: its nodes, and the values that the rest of the graph reads.
struct Side {
  std::vector<NodeId> nodes;
  std::vector<ValueId> results{};

  std::set<ValueId> inputs(const Graph& graph) const {
    std::set<ValueId> values(results.begin(), results.end());
    const std::set<NodeId> own(nodes.begin(), nodes.end());
    for (const NodeId id : nodes) values.insert(graph[id].inputs.begin(), graph[id].inputs.end());
    std::erase_if(values,
                  [&](ValueId id) { return id == no_value || graph[id].constant || own.contains(graph[id].producer); });
    return values;
  }

  std::optional<Model> cut(const Graph& graph, std::set<NodeId> with, const Sizes& sizes) const try {
    with.insert(nodes.begin(), nodes.end());
    std::erase_if(with, [&](NodeId id) { return !graph[id].alive; });
    Cutter cutter(graph, sizes);
    for (const NodeId id : graph.sorted(std::vector(with.begin(), with.end()))) cutter.copy(id);
    for (const ValueId result : results) cutter.output(cutter.read(result));
    return std::move(cutter).finish();
  } catch (const IllFormed&) {
    return std::nullopt;
  }
};

/// The known nodes a few steps before these values, and all that make their masks and positions.
std::set<NodeId> near_ancestors(const Graph& graph, std::set<ValueId> values) {
  constexpr int depth = 6, depth_of_masks = 24;
  std::set<NodeId> found;
  for (int step = 0; step < depth_of_masks; ++step) {
    for (const ValueId id : std::exchange(values, {})) {
      if (id == no_value || graph[id].producer == no_node) continue;
      const Node& source = graph[graph[id].producer];
      const auto is_mask = [&](ValueId value) {
        return value != no_value && graph[value].type.is_known() && !is_float(graph[value].type.dtype);
      };
      const bool makes_mask = is_mask(id) && !graph[id].contents && source.domain.empty() && source.captures.empty() &&
                              std::ranges::all_of(source.inputs, is_mask);
      if ((makes_mask || (source.op && step < depth)) && found.insert(graph[id].producer).second)
        values.insert(source.inputs.begin(), source.inputs.end());
    }
  }
  return found;
}

/// The nodes that compute `values` from `sources`, as when a move reuses what an earlier one made of its input.
std::set<NodeId> nodes_between(const Graph& graph, std::set<ValueId> sources, std::set<ValueId> values) {
  constexpr int depth = 24;
  std::set<NodeId> above, between;
  for (int step = 0; step < depth; ++step) {
    for (const ValueId value : std::exchange(values, {})) {
      const NodeId id = value == no_value || sources.contains(value) ? no_node : graph[value].producer;
      if (id != no_node && graph[id].domain.empty() && graph[id].captures.empty() && above.insert(id).second)
        values.insert(graph[id].inputs.begin(), graph[id].inputs.end());
    }
  }
  for (const NodeId id : graph.sorted(std::vector(above.begin(), above.end()))) {
    if (std::ranges::none_of(graph[id].inputs, [&](ValueId input) { return sources.contains(input); })) continue;
    between.insert(id);
    sources.insert(graph[id].outputs.begin(), graph[id].outputs.end());
    sources.erase(no_value);
  }
  return between;
}

}  // namespace

std::optional<Regions> regions_of(Rewriter& rewriter, const Simplifier& simplifier, const Move& move,
                                  const Sizes& sizes, bool with_sources) {
  const Graph& graph = rewriter.graph();
  const Rewriter::Mark start = rewriter.mark();
  if (apply_move(rewriter, simplifier, move) != Rewriter::Outcome::applied) return std::nullopt;
  const Graph::Changes changes = graph.changes_since(start.checkpoint);
  Side before{changes.removed}, after{changes.added};
  for (const auto& [from, to] : changes.replaced) {
    before.results.push_back(from);
    after.results.push_back(to);
  }
  std::set<ValueId> inputs = after.inputs(graph);
  rewriter.rollback(start);

  // Where the sides read different values, the move relied on how those are related. Made-up values would not be, so
  // both sides then take in the nodes that relate them.
  std::set<NodeId> shared;
  if (std::set<ValueId> former = before.inputs(graph); with_sources || former != inputs) {
    shared = nodes_between(graph, former, inputs);
    inputs.merge(former);
    shared.merge(near_ancestors(graph, inputs));
  }
  auto first = before.cut(graph, shared, sizes);
  apply_move(rewriter, simplifier, move);
  auto second = after.cut(graph, shared, sizes);
  rewriter.rollback(start);
  return first && second ? std::optional(Regions{std::move(*first), std::move(*second)}) : std::nullopt;
}

}  // namespace equigraph
