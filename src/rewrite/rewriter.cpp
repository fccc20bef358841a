#include "rewrite/rewriter.h"

#include <algorithm>

#include "ops/op.h"
#include "rewrite/conditioning.h"
#include "rewrite/empty_tensors.h"
#include "rewrite/lineage.h"

namespace equigraph {
namespace {

/// Whether the data may leave the node's input empty, and some runtimes then fail on it.
bool refuses_empty_input(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (has_trait(node, Trait::refuses_empty)) return may_come_empty(graph[node.input()].type);
  if (!node.is("MatMul")) return false;
  // They cannot repeat one operand of a product no times, unless it is a matrix on the right.
  const auto batch_of = [&](ValueId value) {
    const Type& type = graph[value].type;
    return Type{type.dtype, {type.shape.begin(), type.shape.end() - std::min(type.rank(), 2)}};
  };
  const Type left = batch_of(node.input()), right = batch_of(node.input(1));
  return right.rank() > 0 && left != right && (may_come_empty(left) || may_come_empty(right));
}

/// Whether an edit adds a vendor's operator of a kind that was not at its site.
bool brings_in_vendor(const Graph& graph, const Graph::Changes& changes, const std::vector<NodeId>& site) {
  return std::ranges::any_of(changes.added, [&](NodeId added) {
    const Op* op = graph[added].op;
    const auto is_same = [&](NodeId id) { return graph[id].op == op; };
    return op && !op->domain().empty() && std::ranges::none_of(site, is_same) &&
           std::ranges::none_of(changes.removed, is_same);
  });
}

}  // namespace

std::map<std::string, int> count_by_name(std::span<const Applied> edits) {
  std::map<std::string, int> counts;
  for (const Applied& edit : edits) {
    ++counts[edit.name];
    for (const std::string& name : edit.within) ++counts[name];
  }
  return counts;
}

bool is_dead(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return node.alive && is_pure(node) && std::ranges::all_of(node.outputs, [&](ValueId output) {
           return output == no_value || graph[output].uses.empty();
         });
}

Rewriter::Outcome Rewriter::apply(const std::string& name, const Site& site, std::set<std::string> within) {
  if (forbidden_.contains(name)) return Outcome::declined;
  const Mark start = mark();
  const std::int64_t weight_before = stored_bytes();
  const auto undo = [&](Outcome outcome) { return rollback(start), outcome; };
  const Node& root = graph_[site.nodes.at(0)];
  const auto named = std::ranges::find_if(root.outputs, [](ValueId output) { return output != no_value; });
  try {
    Builder builder(graph_, named == root.outputs.end() ? root.op_type : graph_[*named].name);
    site.apply(builder);
  } catch (const IllFormed&) {
    return undo(Outcome::declined);
  }
  const Graph::Changes raw = graph_.changes_since(start.checkpoint);
  if (has_cycle(raw)) return undo(Outcome::declined);
  std::vector<NodeId> suspects = site.nodes;
  suspects.insert(suspects.end(), raw.added.begin(), raw.added.end());
  for (const auto& [from, to] : raw.replaced) suspects.push_back(graph_[from].producer);
  for (const NodeId id : raw.removed) {
    for (const ValueId input : graph_[id].inputs) {
      if (input != no_value) suspects.push_back(graph_[input].producer);
    }
  }
  remove_dead(std::move(suspects));
  note_large_weights(raw.added);
  if (room() < 0 && stored_bytes() > weight_before) return undo(Outcome::too_large);
  Graph::Changes changes = graph_.changes_since(start.checkpoint);
  if (changes.removed.empty() && changes.replaced.empty()) return undo(Outcome::declined);
  inherit_envelopes(graph_, changes, site.nodes);
  log_.push_back({name, std::move(changes), std::move(within)});
  return Outcome::applied;
}

Rewriter::Outcome Rewriter::apply(const Match& match) {
  const bool reorders = match.rule->domain == Domain::reals;
  if (reorders && feeds_step_function(graph_, match.site.nodes)) return Outcome::inaccurate;
  const Mark start = mark();
  if (const Outcome outcome = apply(match.rule->name, match.site); outcome != Outcome::applied) return outcome;
  const Graph::Changes& changes = log_.back().changes;
  if (!match.rule->writes_contrib && brings_in_vendor(graph_, changes, match.site.nodes))
    return rollback(start), Outcome::declined;
  const auto refuses = [&](NodeId id) { return refuses_empty_input(graph_, id); };
  if (std::ranges::any_of(changes.added, refuses) && std::ranges::none_of(changes.removed, refuses))
    return rollback(start), Outcome::declined;
  if (reorders && !is_well_conditioned(graph_, changes)) return rollback(start), Outcome::inaccurate;
  return Outcome::applied;
}

void Rewriter::rollback(const Mark& mark) {
  graph_.rollback(mark.checkpoint);
  log_.resize(mark.log_size);
  while (!derived_.empty() && derived_.back().second >= mark.log_size) derived_.pop_back();
}

void Rewriter::note_large_weights(const std::vector<NodeId>& added) {
  constexpr std::int64_t large = 64 << 10;
  for (const NodeId id : added) {
    for (const ValueId input : graph_[id].inputs) {
      if (input == no_value || !graph_[input].constant || graph_[input].producer != no_node) continue;
      if (graph_[input].constant->depth > 0 && graph_[input].type.bytes() > large &&
          std::ranges::find(derived_, input, &std::pair<ValueId, std::size_t>::first) == derived_.end())
        derived_.emplace_back(input, log_.size());
    }
  }
}

std::int64_t Rewriter::stored_bytes() const {
  std::int64_t bytes = graph_.weight_bytes();
  std::unordered_map<std::uint64_t, const Constant*> first;
  for (const auto& [id, edit] : derived_) {
    if (graph_[id].uses.empty()) continue;
    const Constant& weight = *graph_[id].constant;
    const auto [entry, is_first] = first.try_emplace(weight.hash, &weight);
    if (!is_first && identical(*entry->second, weight)) bytes -= weight.type.bytes();
  }
  return bytes;
}

void Rewriter::remove_dead(std::vector<NodeId> suspects) {
  while (!suspects.empty()) {
    const NodeId id = suspects.back();
    suspects.pop_back();
    if (id == no_node || !is_dead(graph_, id)) continue;
    graph_.remove_node(id);
    for (const ValueId input : graph_[id].inputs) {
      if (input != no_value) suspects.push_back(graph_[input].producer);
    }
  }
}

// Merging nodes makes a cycle if one of them fed another. That takes several replaced values, and a new node that
// joins several.
bool Rewriter::has_cycle(const Graph::Changes& changes) const {
  if (changes.replaced.size() < 2) return false;
  return std::ranges::any_of(changes.added, [&](NodeId id) {
    const auto& inputs = graph_[id].inputs;
    return std::ranges::count_if(inputs, [&](ValueId input) { return input != no_value && !graph_[input].constant; }) >
               1 &&
           std::ranges::any_of(inputs,
                               [&](ValueId input) { return input != no_value && graph_.depends_on(input, {&id, 1}); });
  });
}

}  // namespace equigraph
