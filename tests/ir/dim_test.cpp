#include "ir/dim.h"

#include <gtest/gtest.h>

namespace equigraph {
namespace {

const Dim batch = Dim::namesake("batch", 1, 2), other_batch = Dim::namesake("batch", 2, 2),
          length = Dim::symbol("length", 7);

TEST(Dim, AxesOfOneNameAreOnlyNominallyEqual) {
  EXPECT_NE(batch, other_batch);
  EXPECT_EQ(batch.nominal(), other_batch.nominal());
  EXPECT_NE(batch.nominal(), length.nominal());
}

TEST(Dim, TheNominalExtentOutlivesAFormulaThatGrowsTooLong) {
  const Dim both = broadcast(batch, other_batch).value();
  Dim inferred = length;
  for (int layer = 0; layer < 40; ++layer)
    inferred = broadcast((both * inferred * 64).over(batch * 64), inferred).value();
  EXPECT_NE(inferred, length);
  EXPECT_EQ(inferred.nominal(), length);
}

TEST(Dim, DividesByASum) {
  EXPECT_EQ(((length + 1) * (batch * 3 + length)).divide_exactly(length + 1), batch * 3 + length);
  EXPECT_EQ((length * length + 1).divide_exactly(length + 1), std::nullopt);
}

TEST(Dim, TwoRoundingsAreOne) {
  const Dim twice = ((length - 1).floor_divide(2) - 1).floor_divide(3);
  EXPECT_EQ(twice, (length - 3).floor_divide(6));
  for (std::int64_t size = 3; size < 20; ++size) EXPECT_EQ(twice.size_at({{"length", size}}), ((size - 1) / 2 - 1) / 3);
}

}  // namespace
}  // namespace equigraph
