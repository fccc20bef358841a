#include "search/move.h"

#include <algorithm>

#include "support/testing.h"

namespace equigraph::testing {
namespace {

/// Whether `square-as-product` applies by this name, in a graph whose square is called `y/Pow2`.
bool applies_at(const std::string& name, bool is_saved) {
  Model model = parse(R"((float[3] x) => (float[] y) {
    two = Constant<value_float=2.0>()  "y/Pow2" = Pow(x, two)  y = Relu("y/Pow2") })");
  const Rule& rule = *std::ranges::find(builtin_rules(), "square-as-product", &Rule::name);
  Rewriter rewriter(model.graph);
  return apply_move(rewriter, Simplifier(builtin_rules()), {{{&rule, name, "", is_saved}}}) ==
         Rewriter::Outcome::applied;
}

TEST(SavedStep, FindsATensorThatRulesNowNumberOtherwise) {
  EXPECT_TRUE(applies_at("y/Pow2", false));
  EXPECT_FALSE(applies_at("y/Pow7", false));
  EXPECT_TRUE(applies_at("y/Pow7", true));
  EXPECT_FALSE(applies_at("z/Pow2", true));
  EXPECT_FALSE(applies_at("y/Mul2", true));
}

}  // namespace
}  // namespace equigraph::testing
