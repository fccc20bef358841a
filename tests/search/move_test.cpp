#include "search/move.h"

#include <algorithm>

#include "check/move_check.h"
#include "search/region.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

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
