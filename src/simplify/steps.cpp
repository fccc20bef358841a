#include "simplify/steps.h"

#include <algorithm>

#include "ops/facts.h"
#include "ops/known_values.h"
#include "ops/numeric.h"
#include "support/hash.h"

namespace equigraph {
namespace {

bool same_value(const Graph& graph, ValueId a, ValueId b) {
  if (a == b || a == no_value || b == no_value) return a == b;
  return graph[a].constant && graph[b].constant && identical(*graph[a].constant, *graph[b].constant);
}

bool is_twin(const Graph& graph, const Node& a, const Node& b, bool any_extents) {
  const auto same_output = [&](ValueId x, ValueId y) {
    return x == no_value || y == no_value ? x == y : any_extents || graph[x].type == graph[y].type;
  };
  return a.op_type == b.op_type && a.op == b.op && a.domain == b.domain &&
         std::ranges::equal(a.inputs, b.inputs, [&](ValueId x, ValueId y) { return same_value(graph, x, y); }) &&
         a.attributes == b.attributes && std::ranges::equal(a.outputs, b.outputs, same_output);
}

}  // namespace

std::optional<Site> fold_constants(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  std::vector<ConstantPtr> constants;
  std::vector<Type> types;
  for (const ValueId output : node.outputs) {
    if (output == no_value) return std::nullopt;
    if (graph[output].constant) constants.push_back(graph[output].constant);
    types.push_back(graph[output].type);
  }
  if (constants.size() != types.size()) constants = foldable_outputs(graph, node, types);
  if (constants.empty()) return std::nullopt;
  return Site{{id}, [=](Builder& b) {
                for (std::size_t i = 0; i < constants.size(); ++i)
                  b.replace(b.graph()[id].outputs[i], b.constant(constants[i]));
              }};
}

std::vector<NodeId> Duplicates::candidates(const Graph& graph, NodeId id) {
  constexpr std::size_t many_readers = 256;
  const Node& node = graph[id];
  // A twin reads every computed input of this node. The one with the fewest readers is the quickest to look through.
  ValueId rarest = no_value;
  for (const ValueId input : node.inputs) {
    if (input == no_value || graph[input].constant) continue;
    if (rarest == no_value || graph[input].uses.size() < graph[rarest].uses.size()) rarest = input;
  }
  if (rarest == no_value) return {};
  if (graph[rarest].uses.size() <= many_readers) return graph.readers(rarest);
  Hash hash;
  hash.add(node.op_type).add(to_text(node.attributes));
  for (const ValueId input : node.inputs)
    hash.add(input != no_value && graph[input].constant ? graph[input].constant->hash
                                                        : static_cast<std::uint64_t>(input));
  std::vector<NodeId>& alike = crowded_[hash.value()];
  std::erase_if(alike, [&](NodeId other) { return other == id || !graph[other].alive; });
  alike.push_back(id);
  return alike;
}

std::optional<Site> Duplicates::merge(const Graph& graph, NodeId id) {
  if (!is_deterministic(graph[id])) return std::nullopt;
  const std::vector<NodeId> others = candidates(graph, id);
  const auto twin = std::ranges::find_if(
      others, [&](NodeId other) { return other != id && is_twin(graph, graph[id], graph[other], any_extents_); });
  if (twin == others.end()) return std::nullopt;
  const NodeId kept = std::min(id, *twin), dropped = std::max(id, *twin);
  return Site{{dropped}, [=](Builder& b) {
                const auto &from = b.graph()[dropped].outputs, &to = b.graph()[kept].outputs;
                for (std::size_t i = 0; i < from.size(); ++i) {
                  if (from[i] == no_value) continue;
                  for (const Use use : std::vector(b.graph()[from[i]].uses)) b.editable().redirect(use, to[i]);
                }
              }};
}

std::optional<Site> remove_dropout(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op_type != "Dropout" || !node.domain.empty() || graph.opset() < 7 || node.input() == no_value)
    return std::nullopt;
  const bool may_train = node.input(2) != no_value && uniform_value(graph[node.input(2)]) != 0;
  const bool mask_is_read =
      node.outputs.size() > 1 && node.outputs[1] != no_value && !graph[node.outputs[1]].uses.empty();
  if (may_train || mask_is_read || node.outputs.empty() || node.output() == no_value) return std::nullopt;
  return Site{{id}, [=](Builder& b) { b.replace(b.graph()[id].output(), b.graph()[id].input()); }};
}

std::optional<Site> cast_like_to_cast(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op_type != "CastLike" || !node.domain.empty() || node.input() == no_value || node.outputs.size() != 1 ||
      node.output() == no_value)
    return std::nullopt;
  const auto to = static_cast<std::int64_t>(graph[node.output()].type.dtype);
  return Site{{id}, [=](Builder& b) {
                b.replace(b.graph()[id].output(), b.op("Cast", {b.graph()[id].input()}, {{"to", to}}));
              }};
}

}  // namespace equigraph
