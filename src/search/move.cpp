#include "search/move.h"

#include <algorithm>

namespace equigraph {
namespace {

Rewriter::Outcome apply_step(Rewriter& rewriter, const Step& step) {
  const Graph& graph = rewriter.graph();
  const auto value = graph.find(step.at);
  const NodeId root = value ? graph[*value].producer : no_node;
  if (root == no_node || !graph[root].alive) return Rewriter::Outcome::declined;
  RuleIndex only;
  only.add(*step.rule);
  for (const Match& match : only.match(graph, root)) {
    if (match.site.variant == step.variant) return rewriter.apply(match);
  }
  return Rewriter::Outcome::declined;
}

}  // namespace

bool Move::is_portable() const {
  return std::ranges::all_of(steps, [](const Step& step) { return step.rule->phase == Phase::portable; });
}

bool Move::reorders() const {
  return std::ranges::any_of(steps, [](const Step& step) { return step.rule->domain == Domain::reals; });
}

Step step_of(const Graph& graph, const Match& match) {
  return {match.rule, graph[graph[match.site.nodes[0]].output()].name, match.site.variant};
}

Rewriter::Outcome apply_move(Rewriter& rewriter, const Simplifier& simplifier, const Move& move) {
  const Rewriter::Mark start = rewriter.mark();
  for (const Step& step : move.steps) {
    if (const auto outcome = apply_step(rewriter, step); outcome != Rewriter::Outcome::applied) {
      rewriter.rollback(start);
      return outcome;
    }
    simplifier.clean_after_edit(rewriter);
  }
  return Rewriter::Outcome::applied;
}

}  // namespace equigraph
