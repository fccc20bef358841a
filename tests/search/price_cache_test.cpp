#include "search/price_cache.h"

#include <gtest/gtest.h>

namespace equigraph {
namespace {

const PriceCache::Likeness site{nullptr, "", Micros(5), Micros(4), 0};

/// What like moves are then taken to cost, or 0 if they must be priced. Each cost 100 before.
double price_after(const std::vector<double>& afters, Seconds took = Seconds(1)) {
  PriceCache prices;
  for (const double after : afters) prices.add(site, {Micros(100), Micros(after)}, took);
  EXPECT_FALSE(prices.find({nullptr, "", Micros(5), Micros(4), 1}));
  return prices.find(site).value_or(Price{}).after.count();
}

TEST(PriceCache, StandForLikeMovesOnceTheyAreClear) {
  EXPECT_EQ(price_after({70}), 70);
  EXPECT_EQ(price_after({88}), 0);
  EXPECT_EQ(price_after({88, 86}), 87);
  EXPECT_EQ(price_after({150}), 0);
  EXPECT_EQ(price_after({150, 170}), 160);
}

TEST(PriceCache, StandOnceSeveralHaveGainedNothing) {
  EXPECT_EQ(price_after({103, 99}), 0);
  EXPECT_EQ(price_after({103, 99, 104}), 102);
}

TEST(PriceCache, DoNotStandIfTheyDisagreeOrWereQuickToMeasure) {
  EXPECT_EQ(price_after({101, 40}), 0);
  EXPECT_EQ(price_after({70}, Seconds(0.01)), 0);
}

}  // namespace
}  // namespace equigraph
