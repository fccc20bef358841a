#include "search/move.h"

#include <algorithm>
#include <ranges>

#include "ops/op.h"

namespace equigraph {
namespace {

/// The name of a tensor that rules made, like `y/MatMul1/Transpose3`, without the numbers after its operators.
std::string unnumbered(std::string_view name) {
  std::string result;
  for (const auto part : std::views::split(name, '/')) {
    const std::string_view text(part.begin(), part.end()),
        bare = text.substr(0, text.find_last_not_of("0123456789_") + 1);
    result += std::string(!result.empty() && find_op(bare) ? bare : text) + "/";
  }
  return result;
}

std::optional<Match> site_at(const Graph& graph, const Step& step, NodeId root) {
  if (root == no_node || !graph[root].alive) return std::nullopt;
  RuleIndex only;
  only.add(*step.rule);
  for (Match& match : only.match(graph, root)) {
    if (match.site.variant == step.variant) return std::move(match);
  }
  return std::nullopt;
}

std::optional<Match> site_numbered_otherwise(const Graph& graph, const Step& step) {
  const std::string wanted = unnumbered(step.at);
  for (const NodeId id : graph.sorted()) {
    if (graph[id].outputs.empty() || graph[id].output() == no_value) continue;
    if (unnumbered(graph[graph[id].output()].name) != wanted) continue;
    if (auto match = site_at(graph, step, id)) return match;
  }
  return std::nullopt;
}

Rewriter::Outcome apply_step(Rewriter& rewriter, const Step& step) {
  const Graph& graph = rewriter.graph();
  const auto value = graph.find(step.at);
  auto match = site_at(graph, step, value ? graph[*value].producer : no_node);
  if (!match && step.is_saved) match = site_numbered_otherwise(graph, step);
  return match ? rewriter.apply(*match) : Rewriter::Outcome::declined;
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
