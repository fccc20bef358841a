#include "search/window.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "ops/op.h"
#include "search/cutter.h"
#include "target/estimate.h"

namespace equigraph {
namespace {

constexpr int context_depth = 5;
constexpr std::size_t most_context = 40, most_readers = 4;

bool is_linear(const Node& node) { return node.op && node.op->kind == OpKind::linear; }

/// Foreign nodes may need inputs that we cannot make up. Computed reshapes only need the sample sizes.
bool can_be_context(const Graph& graph, const Node& node) {
  if (node.op_type == "Reshape" && !node.op && node.inputs.size() == 2)
    return graph[node.inputs[1]].contents.has_value();
  constexpr std::int64_t slow_to_load = 32 << 20;  // As an output layer is. It would take longer than all the rest.
  if (is_linear(node) && graph[node.input(1)].constant && graph[node.input(1)].type.bytes() > slow_to_load)
    return false;
  return node.op && (!node.is("Gather") || graph[node.inputs[1]].constant);
}

/// A large convolution whose channels fill any vector takes long to time, and a stand-in keeps the same layout.
bool is_worth_replacing(const Graph& graph, NodeId id, const Sizes& sizes) {
  constexpr Micros large{25};
  constexpr std::int64_t any_vector = 32;
  if (!graph[id].is("Conv")) return false;
  const Type& weight = graph[graph[id].inputs[1]].type;
  return weight.dim(0).size() % any_vector == 0 && weight.dim(1).size() % any_vector == 0 &&
         estimate(graph, id, sizes) > large;
}

/// Whether walking from `node`, past cheap operators on images, soon comes to a convolution.
bool leads_to_conv(const Graph& graph, NodeId id, bool upstream) {
  for (int walked = 0; walked < 4 * context_depth && id != no_node; ++walked) {
    const Node& node = graph[id];
    if (node.is("Conv")) return true;
    if (!node.op || is_linear(node) || node.op->kind == OpKind::reshape || node.is("Transpose")) return false;
    const auto& uses = graph[node.output()].uses;
    id = upstream ? graph[node.input()].producer : uses.empty() ? no_node : uses[0].node;
  }
  return false;
}

}  // namespace

std::vector<NodeId> context_of(const Graph& graph, const Graph::Changes& changes, const Framing& framing) {
  struct Reach {
    NodeId node;
    int depth;
    bool downstream;
  };
  std::deque<Reach> frontier;
  const auto go_up = [&](const Node& node, int depth) {
    for (const ValueId input : node.inputs) {
      if (input != no_value && !graph[input].contents) frontier.push_back({graph[input].producer, depth, false});
    }
  };
  for (const NodeId id : changes.rewired) frontier.push_back({id, 1, true});
  for (const auto* nodes : {&changes.added, &changes.removed}) {
    for (const NodeId id : *nodes) go_up(graph[id], 1);
  }
  const std::set<NodeId> added(changes.added.begin(), changes.added.end());
  std::set<NodeId> context;
  for (; !frontier.empty(); frontier.pop_front()) {
    const auto [id, depth, downstream] = frontier.front();
    if (id == no_node || added.contains(id) || !graph[id].alive || !can_be_context(graph, graph[id])) continue;
    if (framing.uses_stand_ins && is_worth_replacing(graph, id, framing.sizes)) continue;
    if ((depth > 1 && context.size() >= most_context) || !context.insert(id).second) continue;
    if (is_linear(graph[id]) || depth == context_depth) continue;
    // A runtime fuses a normalization only if it is whole, so the steps on its one number for each row are not counted.
    const Type& result = graph[graph[id].output()].type;
    const bool is_per_row = depth > 1 && result.rank() > 1 && result.dim(-1) == 1;
    go_up(graph[id], is_per_row ? depth : depth + 1);
    for (const ValueId output : graph[id].outputs) {
      if (!downstream || graph[output].uses.size() > most_readers) continue;
      for (const NodeId reader : graph.readers(output)) frontier.push_back({reader, depth + 1, true});
    }
  }
  return {context.begin(), context.end()};
}

std::optional<Model> cut_window(const Graph& graph, const std::vector<NodeId>& core, const std::vector<NodeId>& context,
                                const Framing& framing) try {
  std::set<NodeId> inside(core.begin(), core.end());
  inside.insert(context.begin(), context.end());
  const auto may_have_stand_in = [&](NodeId id) {
    return framing.uses_stand_ins && !(is_linear(graph[id]) && std::ranges::binary_search(context, id));
  };
  const std::vector<NodeId> order = graph.sorted(std::vector(inside.begin(), inside.end()));
  Cutter cutter(graph, framing.sizes);
  for (const NodeId id : order) {
    for (const ValueId input : graph[id].inputs) {
      if (input != no_value)
        cutter.read(input, may_have_stand_in(id) && leads_to_conv(graph, graph[input].producer, true));
    }
    cutter.copy(id);
  }
  for (const NodeId id : order) {
    for (const ValueId output : graph[id].outputs) {
      if (output == no_value) continue;
      const auto outside =
          std::ranges::find_if(graph[output].uses, [&](Use use) { return !inside.contains(use.node); });
      if (outside == graph[output].uses.end()) continue;
      const bool feeds_conv = may_have_stand_in(id) && leads_to_conv(graph, outside->node, false);
      cutter.output(feeds_conv ? cutter.stand_in(cutter.read(output)) : cutter.read(output));
    }
  }
  return std::move(cutter).finish();
} catch (const IllFormed&) {
  return std::nullopt;
}

Windows windows_since(Rewriter& rewriter, const Rewriter::Mark& start, const Framing& framing) {
  const Graph& graph = rewriter.graph();
  const Graph::Changes changes = graph.changes_since(start.checkpoint);
  const std::vector<NodeId> context = context_of(graph, changes, framing);
  Windows windows{{},
                  cut_window(graph, changes.added, context, framing),
                  {estimate(graph, changes.removed, framing.sizes), estimate(graph, changes.added, framing.sizes)}};
  rewriter.rollback(start);
  windows.before = cut_window(graph, changes.removed, context, framing);
  return windows;
}

}  // namespace equigraph
