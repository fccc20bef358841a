#include "rewrite/lineage.h"

#include <algorithm>
#include <set>

namespace equigraph {
namespace {

/// The stored tensor that the node's largest constant mostly comes from. Null if it has none but single numbers, which
/// unrelated nodes share.
const Constant* main_weight(const Graph& graph, const Node& node) {
  std::vector<ConstantPtr> read;
  for (const ValueId input : node.inputs) {
    if (input != no_value && graph[input].constant) read.push_back(graph[input].constant);
  }
  const Constant* weight = nullptr;
  for (const auto* operands = &read; !operands->empty(); operands = &weight->operands)
    weight = std::ranges::max_element(*operands, {}, [](const ConstantPtr& each) { return each->type.bytes(); })->get();
  return weight && product(weight->type.shape) != 1 ? weight : nullptr;
}

struct Predecessor {
  const Node* node;
  const Constant* weight;
  std::set<NodeId> successors{};  ///< The nodes whose results took the place of its own.
  bool has_heir_of_its_type = false;
};

}  // namespace

void inherit_envelopes(Graph& graph, const Graph::Changes& changes, std::span<const NodeId> matched) {
  std::vector<NodeId> former = changes.removed;
  former.insert(former.end(), matched.begin(), matched.end());
  if (changes.added.empty() || std::ranges::all_of(former, [&](NodeId id) { return graph[id].envelope.empty(); }))
    return;
  std::vector<Predecessor> predecessors;
  for (const NodeId id : graph.sorted(former)) {
    if (graph[id].envelope.empty()) continue;
    Predecessor& each = predecessors.emplace_back(Predecessor{&graph[id], main_weight(graph, graph[id])});
    for (const auto& [from, to] : changes.replaced) {
      if (graph[from].producer == id) each.successors.insert(graph[to].producer);
    }
  }
  for (const NodeId id : changes.added) {
    const Node& node = graph[id];
    if (!node.envelope.empty()) continue;
    const Constant* weight = main_weight(graph, node);
    // Where nothing else decides, the nodes of one type pair up in their order.
    const auto likeness = [&](const Predecessor& each) {
      const bool has_its_type = each.node->op_type == node.op_type;
      return std::tuple(weight && each.weight == weight, has_its_type, each.successors.contains(id),
                        has_its_type && !each.has_heir_of_its_type, each.node == &graph[matched.front()]);
    };
    Predecessor& likest = *std::ranges::max_element(predecessors, {}, likeness);
    likest.has_heir_of_its_type |= likest.node->op_type == node.op_type;
    graph.set_envelope(id, likest.node->envelope);
  }
}

}  // namespace equigraph
