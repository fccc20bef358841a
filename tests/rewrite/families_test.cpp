#include <algorithm>

#include "rewrite/rewriter.h"
#include "support/testing.h"
#include "verify/trial.h"

namespace equigraph::testing {
namespace {

const Rules& rules() {
  // The generated rules call no C++, and are made of operators that tests/ops/ compares with the runtime.
  static const Rules all = [] {
    Rules chosen = builtin_rules();
    std::erase_if(chosen, [](const Rule& rule) { return rule.name.starts_with("gen-"); });
    return chosen;
  }();
  return all;
}

class RuleFamily : public ::testing::TestWithParam<std::size_t> {};

// The verifier trusts our reading of each operator. This asks ONNX Runtime instead, in old and recent opsets.
TEST_P(RuleFamily, KeepsTheRuntimesAnswersOnItsFamily) {
  constexpr int wanted = 16;
  const Rule& rule = rules()[GetParam()];
  RuleIndex index;
  index.add(rule);
  int applied = 0;
  for (std::uint32_t seed = 0; seed < 20000 && applied < wanted; ++seed) {
    Draw draw(seed, DataType::f32, Draw::Values::rounding, {}, seed % 3 == 0 ? 11 : seed % 3 == 1 ? 18 : 23);
    try {
      draw.sample(rule);
    } catch (const IllFormed&) {
      continue;
    }
    const Model sample{draw.graph()};
    for (const NodeId root : sample.graph.sorted()) {
      for (const Match& match : index.match(sample.graph, root)) {
        Model rewritten = sample;
        if (Rewriter(rewritten.graph).apply(match) != Rewriter::Outcome::applied) continue;
        ASSERT_TRUE(same_answers(sample, rewritten)) << "seed " << seed;
        ++applied;
      }
    }
  }
  EXPECT_GE(applied, wanted);
}

INSTANTIATE_TEST_SUITE_P(Shipped, RuleFamily, ::testing::Range<std::size_t>(0, rules().size()),
                         [](const auto& each) { return as_test_name(rules()[each.param].name); });

}  // namespace
}  // namespace equigraph::testing
