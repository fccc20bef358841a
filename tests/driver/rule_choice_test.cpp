#include "driver/rule_choice.h"

#include <algorithm>

#include "support/rewriting.h"
#include "support/testing.h"
#include "target/cpu/cpu_target.h"
#include "target/static/static_target.h"

namespace equigraph::testing {
namespace {

/// The runtime fuses it only if it knows that the two terms have one shape.
Model residual(const std::string& other_rows) {
  return parse("(float[n,4,8] x, float[" + other_rows + R"(,4,8] z, float[8] w) => (float[] y) {
    s = Add(x, z)  y = LayerNormalization(s, w, w) })");
}

TEST(RuleChoice, OnlyAPortableResultForTheCpuIsFencedAndOnlyWhereTheOriginalIsNotFused) {
  const auto cpu = make_cpu_target(runtime(), stage(), 1, 0);
  const auto fences = [](const Model& model, const Target& target, bool is_portable) {
    OptimizeOptions options;
    options.portable = is_portable;
    const Rules rules = rules_for(builtin_rules(), model.graph, *stage().write(model), target, options);
    return std::ranges::count(rules, "fence-residual", &Rule::name) > 0;
  };
  EXPECT_TRUE(fences(residual("m"), *cpu, true));
  EXPECT_FALSE(fences(residual("n"), *cpu, true));
  EXPECT_FALSE(fences(residual("m"), *cpu, false));
  EXPECT_FALSE(fences(residual("m"), *make_static_target(), true));
}

TEST(RuleChoice, AFenceOrASumKeepsTheRuntimeFromItsSkipNormalization) {
  const auto cpu = make_cpu_target(runtime(), stage(), 1, 0);
  const auto is_fused = [&](const Model& model) {
    return std::ranges::count(cpu->lower(model), "SkipLayerNormalization", &Kernel::op_type) > 0;
  };
  const Model model = residual("n");
  EXPECT_TRUE(is_fused(model));
  EXPECT_FALSE(is_fused(finished(model)));
  EXPECT_FALSE(is_fused(rewritten(model, "residual-as-sum").value()));
}

}  // namespace
}  // namespace equigraph::testing
