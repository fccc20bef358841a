#include "rewrite/text/index.h"

#include <algorithm>

#include "rewrite/rule.h"
#include "rewrite/text/pattern.h"

namespace equigraph {

void PatternIndex::add(const Rule& rule) {
  constexpr int most_operators = 8;  // Each that commutes doubles the paths.
  rules_.push_back(&rule);
  insert(0, {rule.pattern->left[0].term}, most_operators);
}

std::vector<const Rule*> PatternIndex::candidates(const Graph& graph, NodeId root) const {
  std::vector<std::size_t> found;
  collect(graph, 0, {root}, found);
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  std::vector<const Rule*> rules(found.size());
  std::ranges::transform(found, rules.begin(), [&](std::size_t index) { return rules_[index]; });
  return rules;
}

void PatternIndex::insert(std::size_t branch, std::vector<std::size_t> pending_terms, int operators_left) {
  if (pending_terms.empty() || operators_left == 0) return branches_[branch].rules.push_back(rules_.size() - 1);
  const Term& term = rules_.back()->pattern->terms[pending_terms.back()];
  pending_terms.pop_back();
  const std::size_t next =
      branches_[branch].next.emplace(Key{term.op, term.operands.size()}, branches_.size()).first->second;
  if (next == branches_.size()) branches_.emplace_back();
  for (const Operand& operand : term.operands) pending_terms.push_back(operand.term);
  if (term.op) --operators_left;
  if (term.commutes()) {
    insert(next, pending_terms, operators_left);
    std::swap(pending_terms.back(), pending_terms.end()[-2]);
  }
  insert(next, std::move(pending_terms), operators_left);
}

void PatternIndex::collect(const Graph& graph, std::size_t branch, std::vector<NodeId> pending,
                           std::vector<std::size_t>& found) const {
  const auto& [next, rules] = branches_[branch];
  found.insert(found.end(), rules.begin(), rules.end());
  if (pending.empty()) return;
  const NodeId id = pending.back();
  pending.pop_back();
  if (const auto any = next.find({}); any != next.end()) collect(graph, any->second, pending, found);
  if (id == no_node || !graph[id].op) return;
  const auto same = next.find({graph[id].op, graph[id].inputs.size()});
  if (same == next.end()) return;
  for (const ValueId input : graph[id].inputs) pending.push_back(graph[input].producer);
  collect(graph, same->second, std::move(pending), found);
}

}  // namespace equigraph
