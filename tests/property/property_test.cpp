// Every rule, forced at every site of random models, keeps ONNX Runtime's answers.
//
// EQUIGRAPH_PROPERTY_EFFORT=N draws N times as many models, and EQUIGRAPH_PROPERTY_SEED=N other ones.

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "property/judge.h"
#include "simplify/simplify.h"
#include "support/testing.h"
#include "verify/trial.h"

namespace equigraph::testing {
namespace {

std::uint32_t setting(const char* name, std::uint32_t fallback) {
  const char* text = std::getenv(name);
  return text ? std::stoul(text) : fallback;
}

const std::uint32_t effort = setting("EQUIGRAPH_PROPERTY_EFFORT", 1);
const std::uint32_t first_seed = setting("EQUIGRAPH_PROPERTY_SEED", 0) * 10'000'000;

int draw_opset(Sketch& dice) { return dice.pick({7, 9, 10, 11, 12, 13, 14, 17, 17, 18, 19, 21, 23}); }

DataType draw_dtype(Sketch& dice) {
  using enum DataType;
  return dice.one_in(4) ? dice.pick({f64, f64, f16, i32, i64, i8, u8}) : f32;
}

std::vector<Match> matches_in(const Graph& graph, const RuleIndex& rules) {
  std::vector<Match> all;
  for (const NodeId root : graph.sorted()) std::ranges::move(rules.match(graph, root), std::back_inserter(all));
  return all;
}

/// Forces rules on drafts, and counts what was judged.
class Forcer {
 public:
  Forcer() {
    for (const Rule& rule : builtin_rules()) {
      all_.add(rule);
      if (rule.phase == Phase::portable || rule.phase == Phase::tuned) searched_.add(rule);
    }
  }

  /// Each site alone in the model as it came, then a walk through cleaned graphs, as the search makes one.
  void force(const Draft& draft, Sketch& dice) {
    constexpr int longest_walk = 3;
    constexpr std::size_t most_nodes = 40;
    const Judge judge(draft);
    if (!judge.can_judge()) return;
    ++models;
    Model model = draft.import();
    if (!judge.accepts("import", model, model) || !force_each(judge, model, all_)) return;
    Rewriter rewriter(model.graph);
    bool is_tuned = false;
    const auto step = [&](const std::string& name, const auto& edit) {
      const Model before = model;  // NOLINT(performance-unnecessary-copy-initialization): `edit` changes it.
      edit();
      return judge.accepts(name, before, model, is_tuned);
    };
    if (!step("clean-up", [&] { simplifier_.clean(rewriter); })) return;
    if (!rewriter.log().empty() && !force_each(judge, model, searched_)) return;
    for (int steps = 0; steps < longest_walk && model.graph.node_count() < most_nodes; ++steps) {
      const std::vector<Match> matches = matches_in(model.graph, searched_);
      if (matches.empty()) break;
      const Match& match = matches[dice.between(0, std::ssize(matches) - 1)];
      is_tuned |= match.rule->phase == Phase::tuned;
      const auto move = [&] {
        if (rewriter.apply(match) == Rewriter::Outcome::applied) simplifier_.clean_after_edit(rewriter);
      };
      if (!step(match.rule->name + " and clean-up", move)) return;
    }
    step("finish", [&] { simplifier_.finish(rewriter); });
  }

  int models = 0, sites = 0;
  std::map<const Rule*, std::uint32_t> fired;

 private:
  bool force_each(const Judge& judge, const Model& model, const RuleIndex& rules) {
    for (const Match& match : matches_in(model.graph, rules)) {
      Model after = model;
      if (Rewriter(after.graph).apply(match) != Rewriter::Outcome::applied) continue;
      ++sites;
      ++fired[match.rule];
      const std::string step = fmt::format("{} '{}'", match.rule->name, match.site.variant);
      if (!judge.accepts(step, model, after, match.rule->phase == Phase::tuned)) return false;
    }
    return true;
  }

  RuleIndex all_, searched_;
  Simplifier simplifier_{builtin_rules()};
};

void try_to_grow(Draft& draft, Sketch& dice, std::int64_t steps) {
  for (; steps > 0; --steps) {
    try {
      grow(draft, dice);
    } catch (const IllFormed&) {
      continue;
    }
  }
}

/// A member of the rule's family, on which it fires.
void draw_instance(const Rule& rule, Draw& draw, const RuleIndex& only) {
  draw.sample(rule);
  require(!matches_in(draw.graph(), only).empty(), "the rule does not match");
}

bool has_body(const Graph& graph) {
  return std::ranges::any_of(graph.sorted(), [&](NodeId id) { return graph[id].attributes.contains("body"); });
}

/// How many sites apply. Each must keep the runtime's answers.
int applied_alone(const Model& model, const RuleIndex& only) {
  int applied = 0;
  for (const Match& match : matches_in(model.graph, only)) {
    Model after = model;
    if (Rewriter(after.graph).apply(match) != Rewriter::Outcome::applied) continue;
    EXPECT_TRUE(same_answers(model, after));
    ++applied;
  }
  return applied;
}

TEST(Property, RulesKeepTheAnswersOfRandomModels) {
  const std::uint32_t draws = 250 * effort;
  Forcer forcer;
  for (std::uint32_t seed = first_seed; seed < first_seed + draws; ++seed) {
    SCOPED_TRACE(seed);
    Graph unused;
    Sketch dice(unused, seed);
    Draft draft(dice, draw_opset(dice));
    Ints dims = dice.between(1, 4, dice.pick({0, 1, 2, 2, 3, 3, 4, 4, 4, 4}));
    if (!dims.empty() && dice.one_in(16)) dims[dice.between(0, std::ssize(dims) - 1)] = 0;
    draft.input(draw_dtype(dice), dims);
    try_to_grow(draft, dice, dice.between(2, 8));
    try {
      draft.close();
    } catch (const IllFormed&) {
      continue;
    }
    forcer.force(draft, dice);
  }
  fmt::println("{} sites of {} rules in {} models", forcer.sites, forcer.fired.size(), forcer.models);
  EXPECT_GT(forcer.models, draws / 2);
}

TEST(Property, RulesKeepTheAnswersOfTheirFamiliesInAnyCompany) {
  Forcer forcer;
  std::vector<std::string> never_fired;
  std::uint32_t seed = first_seed;
  for (const Rule& rule : builtin_rules()) {
    RuleIndex only;
    only.add(rule);
    const std::uint32_t goal = forcer.fired[&rule] + (rule.pattern ? 1 : 6) * effort;
    for (std::uint32_t draws = 0; draws < 3000 * effort && forcer.fired[&rule] < goal; ++draws) {
      SCOPED_TRACE(++seed);
      Graph unused;
      Sketch dice(unused, ~seed);
      const DataType dtype = draw_dtype(dice);
      Draw draw(seed, dtype, Draw::Values::generic, {}, draw_opset(dice));
      Draft draft(dice, draw.graph().opset());
      try {
        draw_instance(rule, draw, only);
        if (dtype == DataType::f32 && has_body(draw.graph())) {  // A draft cannot hold one, so it has no company.
          forcer.fired[&rule] += applied_alone({draw.graph()}, only);
          continue;
        }
        draft.copy(draw.graph());
        try_to_grow(draft, dice, draft.values().empty() ? 0 : dice.pick({0, 0, 1, 2}));
        draft.close();
      } catch (const IllFormed&) {
        continue;
      }
      if (!matches_in(draft.import().graph, only).empty()) forcer.force(draft, dice);
    }
    if (forcer.fired[&rule] == 0) never_fired.push_back(rule.name);
  }
  fmt::println("{} sites in {} models", forcer.sites, forcer.models);
  EXPECT_EQ(never_fired, std::vector<std::string>{});
}

}  // namespace
}  // namespace equigraph::testing
