#include <algorithm>
#include <set>

#include "simplify/simplify.h"
#include "support/testing.h"
#include "verify/trial.h"

namespace equigraph::testing {
namespace {

/// The graph after a site and the clean-ups, without the names of its values.
std::multiset<std::string> outcome(Graph graph, const Match* match) {
  static const Simplifier simplifier(builtin_rules());
  Rewriter rewriter(graph);
  if (match) rewriter.apply(match->rule->name, match->site);
  simplifier.clean(rewriter);
  std::multiset<std::string> nodes;
  for (const NodeId id : graph.sorted())
    nodes.insert(graph[id].op_type + to_text(graph[id].attributes) + graph[graph[id].output()].type.text());
  return nodes;
}

/// Whether, on each of many instances, a hand-written rule or the clean-ups alone give what this rule gives.
bool repeats(const Rule& rule, const RuleIndex& written) {
  constexpr int wanted = 40;
  RuleIndex only;
  only.add(rule);
  int instances = 0;
  for (std::uint32_t seed = 0; seed < 20000 && instances < wanted; ++seed) {
    Draw draw(seed, DataType::f32, Draw::Values::generic);
    try {
      draw.sample(rule);
    } catch (const IllFormed&) {
      continue;
    }
    const Graph& graph = draw.graph();
    const std::vector<Match> own = only.match(graph, graph[graph.outputs()[0].value].producer);
    if (own.empty()) continue;
    const auto result = outcome(graph, own.data());
    bool is_repeated = outcome(graph, nullptr) == result;
    for (const NodeId root : graph.sorted()) {
      for (const Match& match : written.match(graph, root))
        is_repeated = is_repeated || outcome(graph, &match) == result;
    }
    if (!is_repeated) return false;
    ++instances;
  }
  return instances == wanted;
}

TEST(GeneratedRules, AreRetiredIfAHandWrittenOneDoesTheSame) {
  RuleIndex written;
  for (const Rule& rule : builtin_rules()) {
    if (!rule.name.starts_with("gen-")) written.add(rule);
  }
  for (const Rule& rule : builtin_rules()) {
    if (!rule.name.starts_with("gen-")) continue;
    EXPECT_EQ(rule.phase == Phase::retired, repeats(rule, written)) << rule.name;
  }
}

}  // namespace
}  // namespace equigraph::testing
