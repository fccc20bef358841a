#include "support/rewriting.h"

#include <algorithm>

#include "search/move.h"

namespace equigraph::testing {

Model cleaned(const Model& model) {
  Model result = model;
  Rewriter rewriter(result.graph);
  Simplifier(builtin_rules()).clean(rewriter);
  EXPECT_TRUE(same_answers(model, result));
  return result;
}

Model finished(const Model& model) {
  Model result = cleaned(model);
  Rewriter rewriter(result.graph);
  Simplifier(builtin_rules()).finish(rewriter);
  EXPECT_TRUE(same_answers(model, result));
  return result;
}

std::optional<Model> rewritten(const Model& model, const std::string& name, const std::string& variant) {
  const Rule& rule =
      builtin_rules().at(std::ranges::find(builtin_rules(), name, &Rule::name) - builtin_rules().begin());
  Model result = model;
  Rewriter rewriter(result.graph);
  for (const NodeId id : model.graph.sorted()) {
    const Move move{{{&rule, model.graph[model.graph[id].output()].name, variant}}};
    if (apply_move(rewriter, Simplifier(builtin_rules()), move) != Rewriter::Outcome::applied) continue;
    if (rule.phase == Phase::finish) Simplifier(builtin_rules()).finish(rewriter);
    EXPECT_TRUE(same_answers(model, result));
    return result;
  }
  return std::nullopt;
}

std::string ops_after(const std::string& rule, const Model& model, const std::string& variant) {
  const auto result = rewritten(model, rule, variant);
  return result ? op_types(result->graph) : "no site";
}

std::string ops_after_one_site(const Rule& rule, const Model& model) {
  Model after = model;
  RuleIndex index;
  index.add(rule);
  for (const NodeId root : after.graph.sorted()) {
    for (const Match& match : index.match(after.graph, root)) {
      if (Rewriter(after.graph).apply(match) != Rewriter::Outcome::applied) continue;
      EXPECT_TRUE(same_answers(model, after));
      return op_types(after.graph);
    }
  }
  return "no site";
}

}  // namespace equigraph::testing
