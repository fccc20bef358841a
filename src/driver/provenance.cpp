#include "driver/provenance.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace equigraph {
namespace {

using EditOf = std::unordered_map<NodeId, const Applied*>;

/// Follows nodes through the edits that made or unmade them, to those that no edit did. A region is kept to a size that
/// can be shown, which also bounds the work on a long chain of edits.
std::set<NodeId> trace(std::vector<NodeId> pending, const EditOf& edits, std::vector<NodeId> Graph::Changes::* onward) {
  constexpr std::size_t most_edits = 200;
  std::set<NodeId> ends;
  std::set<const Applied*> followed;
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    const auto edit = edits.find(id);
    if (edit == edits.end()) {
      ends.insert(id);
    } else if (followed.size() < most_edits && followed.insert(edit->second).second) {
      const auto& next = edit->second->changes.*onward;
      pending.insert(pending.end(), next.begin(), next.end());
    }
  }
  return ends;
}

/// As in the file, where a value that is an output has the output's name.
std::vector<std::string> names_of(const Graph& graph, const std::set<NodeId>& nodes) {
  std::vector<std::string> names;
  for (const NodeId id : nodes) {
    if (graph[id].outputs.empty() || graph[id].output() == no_value) continue;
    const Value& value = graph[graph[id].output()];
    const auto port = std::ranges::find(value.uses, no_node, &Use::node);
    names.push_back(port == value.uses.end() ? value.name : graph.outputs()[port->slot].name);
  }
  return names;
}

}  // namespace

std::vector<Rewrite> rewrites_of(const Graph& original, const RewrittenModel& rewritten, bool measured) {
  const Graph& result = rewritten.model.graph;
  EditOf maker, remover;
  for (const Applied& edit : rewritten.log) {
    for (const NodeId id : edit.changes.added) maker[id] = &edit;
    for (const NodeId id : edit.changes.removed) remover[id] = &edit;
  }
  std::vector<Rewrite> rewrites;
  const auto entry_for = [&](const std::string& rule) -> Rewrite& {
    const auto found = std::ranges::find(rewrites, rule, &Rewrite::rule);
    return found != rewrites.end() ? *found : rewrites.emplace_back(Rewrite{rule});
  };
  for (std::size_t i = 0; i < rewritten.log.size(); ++i) {
    const Applied& edit = rewritten.log[i];
    const auto before = trace(edit.changes.removed, maker, &Graph::Changes::removed);
    const auto after = trace(edit.changes.added, remover, &Graph::Changes::added);
    // A Gemm that was taken apart and joined again is no news.
    const bool is_round_trip = before.size() == 1 && after.size() == 1 && original[*before.begin()].is("Gemm") &&
                               result[*after.begin()].is("Gemm");
    if (is_round_trip && !std::ranges::binary_search(rewritten.starts, i)) continue;
    entry_for(edit.name).sites.push_back({names_of(original, before), names_of(result, after)});
  }
  for (const BodyEdit& edit : rewritten.body_edits) entry_for(edit.rule).sites.push_back({edit.before, edit.after});
  for (const Move& move : rewritten.moves) {
    auto& saved = entry_for(move.rule()->name).saved_ms;
    if (measured) saved = saved.value_or(0) + move.gain.count() / 1000;
  }
  return rewrites;
}

}  // namespace equigraph
