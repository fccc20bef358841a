// Attention a few heads and queries at a time, so that the scores stay in the cache between its three steps.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/axes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// From the product that makes the scores to the one that takes them, each the sole reader of the one before.
std::vector<NodeId> attention_around(const Graph& graph, NodeId softmax) {
  constexpr std::size_t longest = 6;
  const auto is_step = [&](NodeId id) { return graph[id].op && graph[id].op->kind == OpKind::elementwise; };
  const Type& scores = graph[graph[softmax].output()].type;
  // A mask may still broadcast their dynamic extents.
  const auto is_scores = [&](const Type& type) {
    return std::ranges::equal(type.shape, scores.shape,
                              [](const Dim& a, const Dim& b) { return a == b || (!a.is_static() && !b.is_static()); });
  };
  const NodeId last = graph.sole_reader(graph[softmax].output());
  if (last == no_node || !graph[last].is("MatMul") || graph[last].input() != graph[softmax].output()) return {};
  std::vector chain{softmax, last};
  while (chain.size() < longest && !graph[chain[0]].is("MatMul")) {
    const std::vector<ValueId>& inputs = graph[chain[0]].inputs;
    const auto before = std::ranges::find_if(inputs, [&](ValueId input) {
      const NodeId id = graph[input].producer;
      return id != no_node && graph[input].uses.size() == 1 && is_scores(graph[input].type) &&
             (graph[id].is("MatMul") || is_step(id));
    });
    if (before == inputs.end()) return {};
    chain.insert(chain.begin(), graph[*before].producer);
  }
  return graph[chain[0]].is("MatMul") ? chain : std::vector<NodeId>{};
}

/// The parts into which an axis of the scores is cut.
struct Cut {
  int axis;
  Ints parts;
};

/// `operands` has those of each node, with `no_value` for the result of the node before.
ValueId in_tiles(Builder& b, const std::vector<NodeId>& chain, const std::vector<std::vector<ValueId>>& operands,
                 std::span<const Cut> cuts) {
  if (cuts.empty()) {
    ValueId y = no_value;
    for (std::size_t i = 0; i < chain.size(); ++i) {
      std::vector<ValueId> inputs = operands[i];
      std::ranges::replace(inputs, no_value, y);
      y = b.like(b.graph()[chain[i]], inputs);
    }
    return y;
  }
  const auto& [axis, parts] = cuts[0];
  std::vector tiles(parts.size(), operands);
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const auto axes = operand_axes(b.graph(), chain[i], axis);
    if (!axes) throw IllFormed("a step mixes the tiles");
    for (std::size_t slot = 0; slot < operands[i].size(); ++slot) {
      if (operands[i][slot] == no_value || (*axes)[slot] == whole) continue;
      const std::vector<ValueId> pieces = b.split(operands[i][slot], (*axes)[slot], parts);
      for (std::size_t tile = 0; tile < parts.size(); ++tile) tiles[tile][i][slot] = pieces[tile];
    }
  }
  std::vector<ValueId> results(tiles.size());
  std::ranges::transform(tiles, results.begin(), [&](auto& tile) { return in_tiles(b, chain, tile, cuts.subspan(1)); });
  return b.concat(results, axis);
}

void match_attention_tiles(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::int64_t most_heads = 32, query_parts = 4;
  const Type& scores = graph[graph[root].output()].type;
  const std::vector<NodeId> chain =
      graph[root].op && scores.rank() >= 3 ? attention_around(graph, root) : std::vector<NodeId>{};
  if (chain.empty() || graph[graph[chain.back()].output()].type.rank() != scores.rank()) return;
  const Dim &heads = scores.dim(-3), &queries = scores.dim(-2);
  // One query, as in a decoder's step, has few scores.
  if (!heads.is_static() || heads.size() > most_heads || queries == 1) return;
  std::vector<std::vector<ValueId>> operands;
  for (const NodeId id : chain) {
    std::vector<ValueId> inputs = graph[id].inputs;
    if (!operands.empty()) std::ranges::replace(inputs, graph[chain[operands.size() - 1]].output(), no_value);
    operands.push_back(inputs);
  }
  std::vector<Cut> cuts{{scores.rank() - 3, Ints(heads.size(), 1)}};
  const auto offer = [&](const char* variant) {
    sites.push_back(
        {rooted(root, chain),
         [=](Builder& b) { b.replace(b.graph()[chain.back()].output(), in_tiles(b, chain, operands, cuts)); },
         variant});
  };
  if (heads.size() > 1) offer("by head");
  if (!queries.is_static() || queries.size() < query_parts) return;
  Ints parts;
  for (std::int64_t part = 0; part < query_parts; ++part) parts.push_back((queries.size() + part) / query_parts);
  cuts.push_back({scores.rank() - 2, parts});
  offer("by head and query");
}

void sample_attention_tiles(Sketch& s) {
  const std::int64_t heads = s.between(1, 3), queries = s.between(2, 5), keys = s.between(1, 3);
  const auto perhaps = [&](std::int64_t extent) { return s.one_in(3) ? 1 : extent; };
  ValueId scores = s.op("MatMul", {s.data({s.between(1, 2), heads, queries, 2}), s.data({perhaps(heads), 2, keys})});
  scores = s.mul(scores, s.filled(1.0 / 64, scores));
  if (s.one_in(2)) scores = s.add(s.data({perhaps(heads), perhaps(queries), keys}), scores);
  const ValueId shares = s.op("Softmax", {scores}, {{"axis", s.one_in(6) ? s.between(1, 2) : 3}});
  s.output(s.op("MatMul", {shares, s.data({perhaps(heads), keys, 2})}));
}

}  // namespace

Rules tile_attention_rules() {
  return {make_rule("tile-attention", Phase::tuned, Domain::reals, {"Softmax"}, match_attention_tiles,
                    sample_attention_tiles,
                    "Computes an attention a few heads and queries at a time, so that its scores stay in the cache.")};
}

}  // namespace equigraph
