#include "precision/faint_inputs.h"

#include <gmock/gmock.h>

#include <cmath>

namespace equigraph {
namespace {

using testing::FloatEq;
using testing::Pointwise;

std::vector<float> steps(float low, float high) {
  std::vector<float> values;
  for (int i = 0; i <= 16; ++i) values.push_back(low + (high - low) * static_cast<float>(i) / 16);
  return values;
}

Tensor ramp(float low, float high, DataType dtype = DataType::f32) { return Tensor::of(dtype, {17}, steps(low, high)); }

TEST(FaintInputs, GoOnBelowTheFaintestAndKeepTheirMeans) {
  const std::vector<Feed> feeds{{{"x", ramp(-4, 4)}, {"ids", ramp(0, 900, DataType::i64)}},
                                {{"x", ramp(8, 12)}, {"ids", ramp(0, 16, DataType::i64)}}};
  const std::vector<Feed> copies = faint_copies(feeds);
  EXPECT_THAT(copies.at(0).at("x").values<float>(), Pointwise(FloatEq(), steps(-1, 1)));
  EXPECT_THAT(copies.at(1).at("x").values<float>(), Pointwise(FloatEq(), steps(9, 11)));
  EXPECT_EQ(copies.at(0).at("ids"), feeds[0].at("ids"));
}

TEST(FaintInputs, AreAtMostFourTimesFainter) {
  const std::vector<Feed> feeds{{{"x", ramp(-100, 100)}}, {{"x", ramp(-1, 1)}}};
  EXPECT_THAT(faint_copies(feeds).at(0).at("x").values<float>(), Pointwise(FloatEq(), steps(-0.25, 0.25)));
}

TEST(FaintInputs, AreNotMadeOfFeedsThatAreAlikeOrNoSignals) {
  const Tensor mask = Tensor::of(DataType::f32, {4}, std::vector<float>{1, 1, 1, 0});
  for (const Tensor& other : {ramp(-0.9, 0.9), ramp(0.1, 0.1), ramp(0, -INFINITY), ramp(0, NAN), mask})
    EXPECT_TRUE(faint_copies(std::vector<Feed>{{{"x", ramp(-1, 1)}}, {{"x", other}}}).empty());
}

}  // namespace
}  // namespace equigraph
