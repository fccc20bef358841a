#include "search/search.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "check/move_check.h"
#include "rewrite/text/load.h"
#include "search/region.h"
#include "search/window.h"
#include "support/testing.h"
#include "target/statistics.h"

namespace equigraph::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

/// A device whose every kernel takes the time that a table gives its operator.
class TableTarget : public Target {
 public:
  explicit TableTarget(std::map<std::string, double> micros) : micros_(std::move(micros)) {}

  const TargetIdentity& identity() const override { return identity_; }
  std::vector<Kernel> lower(const Model& model) override {
    std::vector<Kernel> kernels;
    for (const NodeId id : model.graph.sorted()) kernels.push_back({model.graph[id].op_type, model.graph[id].op_type});
    ++calls;
    return kernels;
  }
  KernelTimes time(std::span<const Model* const>, const std::set<std::string>& wanted) override {
    KernelTimes times;
    for (const std::string& signature : wanted) {
      if (micros_.contains(signature)) times[signature] = Micros(micros_[signature]);
    }
    ++calls;
    return times;
  }
  std::unique_ptr<Executable> load(const fs::path&, const Feed&) override { throw CannotRun("a table runs nothing"); }

  int calls = 0;

 private:
  TargetIdentity identity_{"table", "", "", "", "a table"};
  std::map<std::string, double> micros_;
};

/// The clean-ups, and the named rules.
Rules rules_with(const std::vector<std::string>& names) {
  Rules rules = builtin_rules();
  std::erase_if(rules, [&](const Rule& rule) {
    return rule.phase != Phase::cleanup && std::ranges::count(names, rule.name) == 0;
  });
  return rules;
}

const Rules& merging_rules() {
  static const Rules rules = rules_with({"merge-parallel-products", "activation-before-split"});
  return rules;
}

void ignore(const std::string&) {}

SearchResult search_on(Model& model, TableTarget& target, const SearchOptions& options = {},
                       const fs::path& cache_file = {}) {
  KernelCache cache(cache_file, target.identity(), ignore);
  CostModel costs(target, cache);
  Rewriter rewriter(model.graph);
  return search(rewriter, merging_rules(), costs, options);
}

Model siblings() {
  return parse(R"((float[2,4] x, float[4,4] w, float[4,4] w2) => (float[2,8] y) {
    a = MatMul(x, w)  b = MatMul(x, w2)  p = Tanh(a)  q = Tanh(b)  y = Concat<axis=1>(p, q) })");
}

TableTarget where_split_takes(double micros) {
  return TableTarget({{"MatMul", 10}, {"Split", micros}, {"Tanh", 1}, {"Concat", 1}});
}

TEST(Search, GoesUphillWhenTwoStepsPayOnlyTogether) {
  Model model = siblings();
  TableTarget target = where_split_takes(12);
  const SearchResult result = search_on(model, target);
  EXPECT_EQ(op_types(model.graph), "MatMul Tanh");
  ASSERT_EQ(result.moves.size(), 1);
  EXPECT_EQ(result.moves[0].steps.size(), 2);
  EXPECT_EQ(result.moves[0].gain, Micros(12));
  EXPECT_EQ(result.stop, SearchResult::Stop::exhausted);
  EXPECT_TRUE(same_answers(siblings(), model));
}

TEST(Search, DoesNotClimbPastItsSlack) {
  Model model = siblings();
  TableTarget target = where_split_takes(100);
  EXPECT_THAT(search_on(model, target).rejected, ElementsAre(Pair(Pair("merge-parallel-products", Reason::slower), 1)));
  EXPECT_EQ(op_types(model.graph), op_types(siblings().graph));
}

TEST(Search, AKernelThatCannotBeTimedIsNotFree) {
  Model model = siblings();
  TableTarget target({{"MatMul", 10}, {"Tanh", 1}, {"Concat", 1}});
  EXPECT_TRUE(search_on(model, target).moves.empty());
}

TEST(Search, StopsAtItsDeadlineAndSaysSo) {
  Model model = siblings();
  TableTarget target = where_split_takes(1);
  const SearchResult result = search_on(model, target, {.deadline = now()});
  EXPECT_EQ(result.stop, SearchResult::Stop::budget);
  EXPECT_EQ(result.priced, 0);
}

TEST(Search, LeavesTunedRulesOutWhenPortable) {
  Model model = siblings();
  TableTarget target = where_split_takes(1);
  EXPECT_EQ(search_on(model, target, {.portable = true}).priced, 0);
}

TEST(Search, TakesBackAMoveWhoseRegionFailsItsCheck) {
  Model model = siblings();
  TableTarget target = where_split_takes(1);
  const auto result =
      search_on(model, target, {.check = [](const Model&, const Model&) { return Difference{1, 1, 3, "off"}; }});
  EXPECT_THAT(result.rejected, ElementsAre(Pair(Pair("merge-parallel-products", Reason::precision), 1)));
  EXPECT_EQ(to_text(model.graph), to_text(siblings().graph));
}

TEST(Search, AsksTheWholeModelAboutAMoveWhoseRegionSpreadsOutliers) {
  for (const bool is_contained : {false, true}) {
    Model model = siblings();
    TableTarget target = where_split_takes(1);
    const auto result = search_on(
        model, target,
        {.check = [](const Model&, const Model&) { return Difference{.cause = "NaN", .fault = Fault::spread}; },
         .contains_outliers = [&](const std::vector<Move>& moves) { return is_contained && !moves.empty(); }});
    EXPECT_EQ(result.moves.empty(), !is_contained);
    EXPECT_EQ(result.rejected.contains({"merge-parallel-products", Reason::outliers}), !is_contained);
  }
}

/// A device on which every graph is twice as fast as the one that was timed before it.
class FlatteringTarget : public TableTarget {
 public:
  FlatteringTarget() : TableTarget({}) {}

  std::vector<Kernel> lower(const Model& /*model*/) override { return {{std::to_string(++graphs_), "Any"}}; }
  KernelTimes time(std::span<const Model* const>, const std::set<std::string>& wanted) override {
    KernelTimes times;
    for (const std::string& signature : wanted) times[signature] = Micros(std::ldexp(1.0, 60 - std::stoi(signature)));
    return times;
  }

 private:
  int graphs_ = 0;
};

TEST(Search, NeverReturnsToAGraphThatItHasSeen) {
  const Rules rules = parse_rules(R"(version 2
    rule there: Neg(Tanh(x)) => Tanh(Neg(x))
    rule back: Tanh(Neg(x)) => Neg(Tanh(x)))",
                                  "circle.rules");
  Model model = parse("(float[2,4] x) => (float[2,4] y) { t = Tanh(x)  y = Neg(t) }");
  FlatteringTarget target;
  KernelCache cache({}, target.identity(), ignore);
  CostModel costs(target, cache);
  Rewriter rewriter(model.graph);
  EXPECT_EQ(search(rewriter, rules, costs, {}).moves.size(), 1);
}

TEST(Search, AsksTheDeviceNothingWithAWarmCache) {
  const ScratchFolder folder;
  TableTarget cold = where_split_takes(1), warm = where_split_takes(1);
  Model first = siblings(), second = siblings();
  search_on(first, cold, {}, folder.path() / "times");
  search_on(second, warm, {}, folder.path() / "times");
  EXPECT_GT(cold.calls, 0);
  EXPECT_EQ(warm.calls, 0);
  EXPECT_EQ(to_text(first.graph), to_text(second.graph));
}

TEST(Search, StartsWhereTheProfileShowsASlowNode) {
  const Rules rules = parse_rules("version 2 rule away: Neg(Neg(x)) => x", "own.rules");
  for (const std::string slow : {"y", "z"}) {
    Model model = parse(R"((float[2] p, float[2] q) => (float[2] a, float[2] b) {
      m = Neg(p)  y = Neg(m)  a = Tanh(y)  n = Neg(q)  z = Neg(n)  b = Tanh(z) })");
    TableTarget target({{"Neg", 1}, {"Tanh", 1}});
    KernelCache cache({}, target.identity(), ignore);
    CostModel costs(target, cache);
    Rewriter rewriter(model.graph);
    EXPECT_EQ(search(rewriter, rules, costs, {.profiled = {{slow, Micros(900)}}}).moves.at(0).steps[0].at, slow);
  }
}

/// A device on which a Split takes one time on one row, and another on more.
class SizedTarget : public TableTarget {
 public:
  SizedTarget(double on_one, double on_more)
      : TableTarget({{"MatMul", 10}, {"Split", on_one}, {"LongSplit", on_more}, {"Tanh", 1}, {"Concat", 1}}) {}

  std::vector<Kernel> lower(const Model& model) override {
    std::vector<Kernel> kernels = TableTarget::lower(model);
    const bool is_long = model.graph[model.graph.inputs().at(0).value].type.dim(0).sample() > 1;
    for (Kernel& kernel : kernels) {
      if (is_long && kernel.op_type == "Split") kernel.signature = "LongSplit";
    }
    return kernels;
  }
};

TEST(Search, KeepsAMoveThatGainsAtOneSizeAndLosesAtNone) {
  const auto is_kept = [](double on_one, double on_more) {
    Model model = parse(R"((float[n,4] x, float[4,4] w, float[4,4] w2) => (float[n,4] a, float[n,4] b) {
      a = MatMul(x, w)  b = MatMul(x, w2) })");
    SizedTarget target(on_one, on_more);
    return !search_on(model, target, {.workloads = {{{{"n", 1}}, Micros(20)}, {{{"n", 8}}, Micros(20)}}}).moves.empty();
  };
  EXPECT_TRUE(is_kept(1, 10));
  EXPECT_TRUE(is_kept(10.1, 1));
  EXPECT_FALSE(is_kept(1, 11));
  EXPECT_FALSE(is_kept(11, 1));
}

TEST(Window, EqualLayersHaveOneFingerprintWhateverTheirWeights) {
  const Graph graph = parse(R"((float[2,4] x, float[4,4] w, float[4,4] w2, float[4,5] w3) => (float[2,5] y) {
    a = MatMul(x, w)  b = MatMul(a, w2)  y = MatMul(b, w3) })")
                          .graph;
  const auto print = [&](std::size_t i) { return fingerprint(cut_window(graph, {graph.sorted()[i]}, {})->graph); };
  EXPECT_EQ(print(0), print(1));
  EXPECT_NE(print(1), print(2));
}

TEST(Window, ACheapConvolutionStandsInAtACutBetweenConvolutions) {
  const Graph graph = parse(R"((float[1,2,4,4] x, float[2,2,1,1] w) => (float[1,2,4,4] y) {
    a = Conv(x, w)  r = Relu(a)  y = Conv(r, w) })")
                          .graph;
  EXPECT_EQ(op_types(cut_window(graph, {graph.sorted()[1]}, {})->graph), "Conv Relu Conv");
}

TEST(Regions, AgreeWhenAMoveReusesASurvivingNodeOrRewiresOneThatItThenRemoves) {
  Model model = parse(R"((float[2,3,4] x) => (float[4,3,2] y, float[3,2,4] a, float[4,3,2] twin) {
    a = Transpose<perm=[1,0,2]>(x)  b = Transpose<perm=[2,0,1]>(a)  y = Relu(b)
    c = Transpose<perm=[2,1,0]>(x)  twin = Relu(c) })");
  const Rules rules = rules_with({});
  Rewriter rewriter(model.graph);
  const auto regions = regions_of(rewriter, Simplifier(rules),
                                  {{{&*std::ranges::find(rules, "merge-transposes", &Rule::name), "b", ""}}});
  ASSERT_TRUE(regions);
  EXPECT_EQ(compare_regions(runtime(), stage(), regions->before, regions->after, {}).value().cause, "");
  EXPECT_EQ(model.graph.node_count(), 5);
}

TEST(KernelCache, KeepsTargetsApart) {
  const ScratchFolder folder;
  const auto open = [&](const std::string& settings, bool streams_weights = false) {
    return KernelCache(folder.path() / "times", {"cpu", "chip", "runtime", settings, "", streams_weights}, ignore);
  };
  open("1 thread").store_time("it's \"quoted\"; --", {Micros(2.5), 2});
  EXPECT_EQ(open("1 thread").time("it's \"quoted\"; --")->time, Micros(2.5));
  EXPECT_FALSE(open("2 threads").time("it's \"quoted\"; --"));
  EXPECT_FALSE(open("1 thread", true).time("it's \"quoted\"; --"));
}

TEST(Statistics, FasterIsASureGainWithNoLoss) {
  const Interval sure{1.2, 1.1, 1.3}, tie{1, 0.9, 1.1};
  EXPECT_EQ(speed_of({sure, tie}, tie), Speed::faster);
  EXPECT_EQ(speed_of({{1.2, 0.9, 1.5}}, {1.2, 0.9, 1.5}), Speed::seems_faster);
  EXPECT_EQ(speed_of({{1.01, 1.005, 1.02}}, {1.01, 1.005, 1.02}), Speed::same);
  EXPECT_EQ(speed_of({sure, {0.9, 0.7, 1.1}}, tie), Speed::seems_slower);
  EXPECT_EQ(speed_of({sure, {0.98, 0.97, 0.99}}, sure), Speed::slower);
}

TEST(Statistics, TheIntervalIsStudentsOnLogarithms) {
  const Interval interval = ratio_interval({1.0, 2.0, 4.0});
  EXPECT_EQ(interval.median, 2);
  EXPECT_NEAR(interval.high, 11.19, 0.01);  // 2 * exp(4.303 * ln 2 / sqrt 3)
  EXPECT_NEAR(interval.low * interval.high, 4, 1e-9);
}

}  // namespace
}  // namespace equigraph::testing
