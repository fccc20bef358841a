#include "driver/optimize.h"

#include <gmock/gmock.h>

#include "check/feed.h"
#include "driver/advice.h"
#include "driver/reporting.h"
#include "onnx/import.h"
#include "support/testing.h"
#include "target/static/static_target.h"
#include "target/timing.h"

namespace equigraph::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

/// What a `ScriptedTarget` does with whole models.
struct Script {
  /// The time of a model with so many nodes, on a feed with so many rows. It may throw `CannotRun`.
  std::function<double(int nodes, std::int64_t rows)> latency;
  bool loads_slowly = false;
  std::function<bool(const Graph&)> refuses_window = [](const Graph&) { return false; };
  /// How many times as long one timing of a load takes. They are counted from 0.
  std::function<double(int nodes, int timing)> delay = [](int, int) { return 1; };
  std::function<Outputs(const Feed&)> outputs{};  ///< If set, the target has kernels of its own, which give these.
  int windows = 0;                                ///< How many it was asked to lower.
};

/// Prices kernels by their estimates, and follows a script for the rest.
class ScriptedTarget : public Target {
 public:
  explicit ScriptedTarget(Script& script) : script_(script) {}

  const TargetIdentity& identity() const override { return identity_; }
  bool loads_slowly() const override { return script_.loads_slowly; }
  bool has_own_kernels() const override { return script_.outputs != nullptr; }
  std::vector<Kernel> lower(const Model& model) override {
    ++script_.windows;
    if (script_.refuses_window(model.graph)) throw CannotRun("no kernel");
    return estimates_->lower(model);
  }
  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& wanted) override {
    return estimates_->time(models, wanted);
  }
  std::optional<Profile> profile_on(std::span<const Model* const> models, const Feed& /*feed*/) override {
    return Profile{std::vector(models.size(), std::vector<Kernel>{{"it", "MatMul"}}), {{"it", Micros(1)}}};
  }
  std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) override {
    const auto nodes = static_cast<int>(import_onnx(model).graph.node_count());
    return std::make_unique<Loaded>(Micros(script_.latency(nodes, feed.at("x").dims()[0])),
                                    std::bind_front(script_.delay, nodes),
                                    script_.outputs ? script_.outputs(feed) : Outputs{});
  }

 private:
  struct Loaded : Executable {
    Loaded(Micros each, std::function<double(int)> factor, Outputs given)
        : latency(each), delay(std::move(factor)), outputs(std::move(given)) {}
    Outputs run() override { return outputs; }
    Micros time(int /*runs*/) override { return delay(calls++) * latency; }
    Micros latency;
    std::function<double(int)> delay;
    Outputs outputs;
    int calls = 0;
  };

  TargetIdentity identity_{.name = "scripted", .executor = "a script"};
  std::unique_ptr<Target> estimates_ = make_static_target();
  Script& script_;
};

/// The clean-ups leave three nodes of four, and a portable move leaves one.
const char* const summed_products = R"((float[n,8] x, float[8,8] w1, float[8,8] w2) => (float[n,8] y) {
    i = Identity(x)  a = MatMul(i, w1)  b = MatMul(i, w2)  y = Add(a, b) })";
/// The clean-ups leave three nodes of four, and a tuned move leaves one.
const char* const joined_products = R"((float[n,8] x, float[8,8] w1, float[8,8] w2) => (float[n,16] y) {
    i = Identity(x)  a = MatMul(i, w1)  b = MatMul(i, w2)  y = Concat<axis=1>(a, b) })";

class Selection : public ::testing::Test {
 protected:
  Selection() {
    options.time_budget = 1.5;
    options.cache = *cache;
    options.progress = [this](const std::string& line) { is_last |= line.starts_with("Checking and timing"); };
  }

  /// Returns how many nodes are written.
  std::size_t optimize(const char* model) {
    report = optimize_on(std::make_unique<ScriptedTarget>(script), *stage().write(parse(model)), *output, options);
    return import_onnx(*output).graph.node_count();
  }

  /// Fewer nodes always win the race. In the last timing, a model takes `finally[nodes - 1]`.
  std::size_t nodes_written(const char* model, const std::vector<double>& finally) {
    script.latency = [&](int nodes, std::int64_t) { return is_last ? finally.at(nodes - 1) : nodes; };
    const std::size_t nodes = optimize(model);
    EXPECT_DOUBLE_EQ(report.speedup.value().median, finally.back() / finally.at(nodes - 1));
    return nodes;
  }

  StagedModel output = stage().reserve(), cache = stage().reserve();
  OptimizeOptions options;
  Script script{[](int nodes, std::int64_t) { return nodes; }};
  bool is_last = false;
  Report report;
};

class PortableSelection : public Selection {
 protected:
  PortableSelection() { options.portable = true; }
};

TEST_F(PortableSelection, KeepsAResultThatIsWithinTheNoise) {
  EXPECT_EQ(nodes_written(summed_products, {101, 0, 90, 100}), 1);
}
TEST_F(PortableSelection, TakesOutTheMovesOfASlowerResult) {
  EXPECT_EQ(nodes_written(summed_products, {102, 0, 90, 100}), 3);
}
TEST_F(PortableSelection, TakesOutTheCleanUpsIfItIsStillSlower) {
  EXPECT_EQ(nodes_written(summed_products, {102, 0, 102, 100}), 4);
}
TEST_F(Selection, KeepsTunedMovesThatGain) { EXPECT_EQ(nodes_written(joined_products, {80, 0, 100, 100}), 1); }

TEST_F(Selection, TakesOutTunedMovesThatOnlyTieAndSaysWhereTheTimeIs) {
  EXPECT_EQ(nodes_written(joined_products, {100, 0, 100, 100}), 3);
  EXPECT_THAT(report.notes, Contains(HasSubstr("Most of the time is in MatMul (100%)")));
}

TEST_F(Selection, TakesOutTunedMovesWhoseGainIsWithinTheNoise) {
  int loads = 0;
  script.latency = [&](int nodes, std::int64_t) { return is_last && nodes == 1 ? (++loads % 3 == 0 ? 400 : 85) : 100; };
  EXPECT_EQ(optimize(joined_products), 3);
}

/// Of a model that takes 0.8 s, and longer by `delay`, over one that takes 1 s.
Interval slow_speedup(const std::function<double(int timing)>& delay, Seconds overtime = {}) {
  Script script{.latency = [](int nodes, std::int64_t) { return nodes == 1 ? 8e5 : 1e6; },
                .delay = [&](int nodes, int timing) { return nodes == 1 ? delay(timing) : 1; }};
  ScriptedTarget target(script);
  const Model lean = parse("(float[2,8] x) => (float[2,8] y) { y = Relu(x) }");
  return time_models(target, {*stage().write(parse(joined_products)), *stage().write(lean)},
                     std::array{draw_feed(lean.graph)}, Seconds{}, overtime)
      .speedup;
}

TEST(SlowModels, AreNotTimedInTheirFirstTwoRuns) {
  EXPECT_DOUBLE_EQ(slow_speedup([](int timing) { return timing < 2 ? 3 : 1; }).low, 1.25);
}

TEST(SlowModels, GetFurtherRoundsUntilTheirGainIsSure) {
  const auto noisy = [](int timing) { return timing % 2 == 0 ? 1.2 : 1; };
  EXPECT_LT(slow_speedup(noisy).low, 1);
  EXPECT_GT(slow_speedup(noisy, Seconds(30)).low, 1);
}

TEST_F(Selection, TakesOutMovesThatSlowAnotherWorkload) {
  options.axes = {{{"n", 1}}, {{"n", 64}}};
  script.latency = [&](int nodes, std::int64_t rows) { return nodes > 1 ? 100 : rows == 1 ? 50 : 106; };
  EXPECT_EQ(optimize(joined_products), 3);
  EXPECT_EQ(report.workloads.size(), 2);
}

TEST_F(Selection, TakesOutMovesThatAreSlowerAtASizeThatTheUserDidNotName) {
  options.time_budget = 4;
  script.latency = [&](int nodes, std::int64_t rows) { return nodes > 1 ? 100 : rows == 1 ? 50 : 200; };
  EXPECT_EQ(optimize(joined_products), 3);
  options.axes = {{{"n", 1}}};
  EXPECT_EQ(optimize(joined_products), 1);
}

TEST_F(Selection, TakesOutAPlansMovesWhereTheyAreSlower) {
  const StagedModel plan = stage().reserve();
  options.save_plan = *plan;
  ASSERT_EQ(nodes_written(joined_products, {80, 0, 100, 100}), 1);
  options.plan = std::exchange(options.save_plan, {});
  EXPECT_EQ(nodes_written(joined_products, {80, 0, 100, 100}), 1);
  EXPECT_EQ(nodes_written(joined_products, {300, 0, 100, 100}), 3);
  script.latency = [](int, std::int64_t) -> double { throw CannotRun("no provider"); };
  EXPECT_EQ(optimize(joined_products), 3);
}

TEST(Gates, TheLeastSpeedUpIsHeldAgainstTheLowerEndOfTheInterval) {
  OptimizeOptions options;
  options.min_speedup = 1.05;
  EXPECT_NE(unmet_gate({.speedup = Interval{1.1, 0.98, 1.2}}, true, options), "");
  EXPECT_EQ(unmet_gate({.speedup = Interval{1.1, 1.06, 1.2}}, true, options), "");
}

TEST_F(Selection, ADeviceThatComputesNothingVouchesForNothing) {
  script.outputs = [](const Feed& feed) {
    const std::int64_t rows = feed.at("x").dims()[0];
    return Outputs{{"y", {Tensor::of(DataType::f32, {rows, 16}, std::vector<float>(rows * 16))}}};
  };
  EXPECT_EQ(optimize(joined_products), 1);
  EXPECT_LT(report.max_error.value(), 1e-4);
  EXPECT_THAT(report.warnings, Contains(HasSubstr("the original itself is far off on a script")));
  options.require_check = true;
  EXPECT_THROW(optimize(joined_products), RequirementNotMet);
}

TEST_F(PortableSelection, DoesNotWriteAResultThatTheDeviceRefuses) {
  script.latency = [](int nodes, std::int64_t) { return nodes == 1 ? throw CannotRun("no kernel") : nodes; };
  EXPECT_EQ(optimize(summed_products), 3);
  EXPECT_TRUE(report.speedup);
  EXPECT_EQ(report.rejected.at(0).reason, "runtime");
}

TEST_F(PortableSelection, AMoveWhoseWindowTheDeviceRefusesDoesNotWin) {
  script.refuses_window = [](const Graph& window) { return window.node_count() == 1; };
  EXPECT_EQ(optimize(summed_products), 3);
}

TEST_F(Selection, KeepsNoTunedMoveIfNothingCanBeTimed) {
  script.latency = [](int, std::int64_t) -> double { throw CannotRun("no provider"); };
  EXPECT_EQ(optimize(joined_products), 3);
  EXPECT_FALSE(report.speedup);
  EXPECT_THAT(report.warnings, Contains(HasSubstr("nothing was timed as a whole")));
}

TEST_F(Selection, KeepsNoTunedMoveIfTheLastTimingFails) {
  script.latency = [&](int nodes, std::int64_t) { return is_last ? throw CannotRun("no memory") : nodes; };
  EXPECT_GE(optimize(joined_products), 3);
}

TEST_F(Selection, WhereLoadsAreSlowTriesWholeRulesAndSaysWhatTheBudgetBought) {
  script.loads_slowly = true;
  options.time_budget = 6;
  options.skip_rules = {"gen-*"};
  EXPECT_EQ(optimize(joined_products), 1);
  EXPECT_EQ(script.windows, 0);
  EXPECT_THAT(report.notes, Contains(HasSubstr("trials of a tuned rule at all its sites")));
}

TEST_F(Selection, WhereLoadsAreSlowStartsNoNewRoundOfThemAfterTheDeadline) {
  options.time_budget = 0;
  options.require_check = true;
  script.loads_slowly = true;
  script.latency = [](int nodes, std::int64_t) { return nodes < 4 ? 200 : 100; };
  EXPECT_EQ(optimize(joined_products), 4);
  EXPECT_EQ(report.max_error, 0);
  EXPECT_FALSE(report.speedup);
  EXPECT_THAT(report.rewrites, ::testing::IsEmpty());
  EXPECT_THAT(report.warnings, Contains(HasSubstr("copied as it came; raise --time-budget")));
}

TEST_F(Selection, WhereLoadsAreSlowStepsDownWhileThereIsTime) {
  options.time_budget = 6;
  options.skip_rules = {"gen-*"};
  script.loads_slowly = true;
  EXPECT_EQ(nodes_written(joined_products, {200, 0, 90, 100}), 3);
}

TEST(Advice, CallsAMachineBusyWhenTheIntervalIsWide) {
  EXPECT_THAT(busy_machine_warning({.speedup = Interval{1.17, 0.88, 1.72}}), HasSubstr("too busy"));
  EXPECT_EQ(busy_machine_warning({.speedup = Interval{1.17, 1.12, 1.22}}), "");
}

TEST(Advice, SaysWhatWeightsThatAreComputedAtLoadCostInMemory) {
  const Graph stored = parse("(float[1,512] x, float[512,512] w) => (float[] y) { y = MatMul(x, w) }").graph;
  const Graph computed = parse(R"((float[1,512] x, float[512,512] w) => (float[] y) {
    j = Concat<axis=1>(w, w, w, w)  y = MatMul(x, j) })")
                             .graph;
  EXPECT_THAT(load_memory_note(stored, computed), HasSubstr("3 MiB more memory"));
  EXPECT_EQ(load_memory_note(computed, computed), "");
}

TEST(Advice, NamesWhatStoppedTheSearchWithItsFlag) {
  const Report report{.rejected = {{"a", "size", 2}, {"b", "precision", 3}}, .stop_reason = "budget"};
  const std::string line = why_no_gain(report, Graph(), {}).at(0);
  for (const char* part : {"2 rewrites would make the file too large", "--max-size-growth", "--rtol", "--time-budget"})
    EXPECT_THAT(line, HasSubstr(part));
}

}  // namespace
}  // namespace equigraph::testing
