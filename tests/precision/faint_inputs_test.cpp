#include "precision/faint_inputs.h"

#include <gmock/gmock.h>

#include <cmath>

namespace equigraph {
namespace {

using testing::ElementsAre;

Tensor pair_of(float first, float second, DataType dtype = DataType::f32) {
  return Tensor::of(dtype, {2}, std::vector{first, second});
}

TEST(FaintInputs, GoOnBelowTheFaintestAndKeepTheirMeans) {
  const std::vector<Feed> feeds{{{"x", pair_of(-4, 4)}, {"ids", pair_of(0, 90, DataType::i64)}},
                                {{"x", pair_of(8, 12)}, {"ids", pair_of(1, 2, DataType::i64)}}};
  const std::vector<Feed> copies = faint_copies(feeds);
  EXPECT_THAT(copies.at(0).at("x").values<float>(), ElementsAre(-1, 1));
  EXPECT_THAT(copies.at(1).at("x").values<float>(), ElementsAre(9, 11));
  EXPECT_EQ(copies.at(0).at("ids"), feeds[0].at("ids"));
}

TEST(FaintInputs, AreAtMostFourTimesFainter) {
  EXPECT_THAT(faint_copies(std::vector<Feed>{{{"x", pair_of(-100, 100)}}, {{"x", pair_of(-1, 1)}}})
                  .at(0)
                  .at("x")
                  .values<float>(),
              ElementsAre(-0.25, 0.25));
}

TEST(FaintInputs, AreNotMadeOfFeedsThatAreAlikeFlatOrNotFinite) {
  for (const Tensor& other : {pair_of(-0.9, 0.9), pair_of(0.1, 0.1), pair_of(0, -INFINITY), pair_of(0, NAN)})
    EXPECT_TRUE(faint_copies(std::vector<Feed>{{{"x", pair_of(-1, 1)}}, {{"x", other}}}).empty());
}

}  // namespace
}  // namespace equigraph
