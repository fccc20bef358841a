#include "search/move.h"

#include <algorithm>

#include "check/move_check.h"
#include "search/region.h"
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

TEST(Regions, RelateWhatAMoveReusesToItsInput) {
  for (const std::string size : {"8,8", "h,v"}) {
    Model model = parse("(float[1,2," + size + R"(] x, float[3,2,3,3] w, float[3,2,3,3] w2) => (float[] y, float[] z) {
      y = Conv<pads=[1,1,1,1]>(x, w)  z = Conv<pads=[1,1,1,1]>(x, w2) })");
    const Rule& rule = *std::ranges::find(builtin_rules(), "winograd-as-products", &Rule::name);
    Rewriter rewriter(model.graph);
    const Simplifier simplifier(builtin_rules());
    ASSERT_EQ(apply_move(rewriter, simplifier, {{{&rule, "y", "tiles of 4"}}}), Rewriter::Outcome::applied);
    const Regions regions =
        regions_of(rewriter, simplifier, {{{&rule, "z", "tiles of 4"}}}, {{"h", 8}, {"v", 8}}, false).value();
    EXPECT_EQ(compare_regions(runtime(), stage(), regions.before, regions.after, {}).value().cause, "") << size;
  }
}

}  // namespace
}  // namespace equigraph::testing
