#include "simplify/simplify.h"

#include <array>
#include <deque>
#include <map>
#include <unordered_set>

#include "simplify/computed_constants.h"
#include "simplify/extents.h"
#include "simplify/foreign.h"
#include "simplify/steps.h"
#include "simplify/tied_weights.h"
#include "support/interrupt.h"

namespace equigraph {
namespace {

/// What a rule cannot do for foreign nodes. Each step goes by the name of its rule, and is skipped together with it.
constexpr std::array foreign_halves{std::pair{"sum-to-add", untyped_sum_to_add},
                                    std::pair{"remove-no-op", remove_foreign_copy}};

/// The nodes at which a clean-up may have become possible through these changes.
std::vector<NodeId> disturbed_by(const Graph& graph, const Graph::Changes& changes) {
  constexpr std::size_t few = 8;  // The many readers of a mask gain nothing when it loses one.
  std::vector<NodeId> nodes = changes.added;
  nodes.insert(nodes.end(), changes.rewired.begin(), changes.rewired.end());
  const auto add_readers = [&](const std::vector<ValueId>& values) {
    for (const ValueId value : values) {
      if (value == no_value || graph[value].uses.size() > few) continue;
      for (const NodeId reader : graph.readers(value)) nodes.push_back(reader);
    }
  };
  for (const NodeId removed : changes.removed) add_readers(graph[removed].inputs);
  for (std::size_t i = 0, count = nodes.size(); i < count; ++i) add_readers(graph[nodes[i]].outputs);
  return nodes;
}

using OperatorCounts = std::map<std::string, int>;

OperatorCounts operators_in(const Graph& graph, OperatorCounts counts = {}) {
  for (const NodeId id : graph.sorted()) {
    ++counts[graph[id].op_type];
    for (const auto& [name, attribute] : graph[id].attributes) {
      if (const auto* body = std::get_if<Body>(&attribute)) counts = operators_in(**body, std::move(counts));
    }
  }
  return counts;
}

bool take(Rewriter& rewriter, const char* name, const std::optional<Site>& site) {
  return site && rewriter.apply(name, *site) == Rewriter::Outcome::applied;
}

bool apply_first(Rewriter& rewriter, const RuleIndex& rules, NodeId id) {
  for (const Match& match : rules.match(rewriter.graph(), id)) {
    if (rewriter.apply(match) == Rewriter::Outcome::applied) return true;
  }
  return false;
}

}  // namespace

Simplifier::Simplifier(const Rules& rules) {
  for (const Rule& rule : rules) {
    if (rule.phase == Phase::cleanup) cleanup_.add(rule);
    if (rule.phase == Phase::finish) finish_.add(rule);
  }
  std::ranges::copy_if(foreign_halves, std::back_inserter(foreign_halves_),
                       [&](const auto& half) { return std::ranges::count(rules, half.first, &Rule::name) > 0; });
}

void Simplifier::clean(Rewriter& rewriter) const {
  const Graph& graph = rewriter.graph();
  run(rewriter, graph.sorted());
  for (const NodeId id : graph.sorted()) {
    if (!graph[id].alive) continue;
    std::set<std::string> within;
    const auto site = edit_bodies(graph, id, [&](Graph& body) {
      const std::set<std::string> names = shrink(body, rewriter.room() / 2, rewriter.forbidden());  // An If has two.
      within.insert(names.begin(), names.end());
      return !names.empty();
    });
    if (site && rewriter.apply("simplify-subgraph", *site, within) == Rewriter::Outcome::applied)
      clean_after_edit(rewriter);
  }
}

std::set<std::string> Simplifier::shrink(Graph& graph, std::int64_t room,
                                         const std::set<std::string>& forbidden) const {
  const OperatorCounts before = operators_in(graph);
  Rewriter rewriter(graph, graph.weight_bytes() + room);
  rewriter.forbid(forbidden);
  clean(rewriter);
  finish(rewriter);
  std::set<std::string> names;
  if (operators_in(graph) == before) return names;
  for (const auto& [name, count] : count_by_name(rewriter.log())) names.insert(name);
  return names;
}

void Simplifier::clean_after_edit(Rewriter& rewriter) const {
  run(rewriter, disturbed_by(rewriter.graph(), rewriter.log().back().changes));
}

void Simplifier::finish(Rewriter& rewriter) const {
  share_extents(rewriter);
  run(rewriter, rewriter.graph().sorted(), true);
  for (const NodeId id : rewriter.graph().sorted()) {
    if (rewriter.graph()[id].alive) apply_first(rewriter, finish_, id);
  }
  keep_weights_tied(rewriter);
}

void Simplifier::run(Rewriter& rewriter, const std::vector<NodeId>& start, bool merges_any_extents) const {
  Duplicates duplicates(merges_any_extents);
  std::deque<NodeId> worklist;
  std::unordered_set<NodeId> waiting;
  const auto enqueue = [&](const std::vector<NodeId>& nodes) {
    for (const NodeId id : nodes) {
      if (waiting.insert(id).second) worklist.push_back(id);
    }
  };
  enqueue(start);
  // A user's clean-up rules may undo each other. Any prefix of the edits is a correct graph.
  std::size_t edits_left = 1000 + 20 * rewriter.graph().node_count();
  for (; !worklist.empty() && edits_left > 0; worklist.pop_front()) {
    check_interrupt();
    const NodeId id = worklist.front();
    waiting.erase(id);
    if (!rewriter.graph()[id].alive) continue;
    if (!simplify_node(rewriter, id, duplicates)) continue;
    --edits_left;
    enqueue(disturbed_by(rewriter.graph(), rewriter.log().back().changes));
  }
}

bool Simplifier::simplify_node(Rewriter& rewriter, NodeId id, Duplicates& duplicates) const {
  const Graph& graph = rewriter.graph();
  if (is_dead(graph, id)) return take(rewriter, "remove-dead-code", Site{{id}, [](Builder&) {}});
  return take(rewriter, "fold-constants", fold_constants(graph, id)) ||
         take(rewriter, "inline-branch", inline_branch(graph, id)) ||
         take(rewriter, "remove-dropout", remove_dropout(graph, id)) ||
         take(rewriter, "cast-like-to-cast", cast_like_to_cast(graph, id)) ||
         take(rewriter, "scalar-range-operands", scalar_range_operands(graph, id)) ||
         take(rewriter, "unpack-sequence", unpack_sequence(graph, id)) ||
         take(rewriter, "remove-whole-scatter", remove_whole_scatter(graph, id)) ||
         take(rewriter, "remove-blank-mask", remove_blank_mask(graph, id)) ||
         take(rewriter, "look-up-ahead", look_up_ahead(graph, id)) ||
         take(rewriter, "cut-mask-once", cut_mask_once(graph, id)) ||
         std::ranges::any_of(foreign_halves_,
                             [&](const auto& half) { return take(rewriter, half.first, half.second(graph, id)); }) ||
         apply_first(rewriter, cleanup_, id) || take(rewriter, "merge-duplicates", duplicates.merge(graph, id));
}

}  // namespace equigraph
