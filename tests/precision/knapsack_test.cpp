#include "precision/knapsack.h"

#include <gmock/gmock.h>

#include <random>

namespace equigraph {
namespace {

using testing::ElementsAre;

/// Layers in a row, each of which gains 1 and pays `border` at an end of its chain.
std::vector<Item> row_of(int count, double border) {
  std::vector<Item> items;
  for (int i = 0; i < count; ++i)
    items.push_back({{{0, 1, border, border, 1}}, {i - 1}, {i + 1 < count ? i + 1 : Item::open_end}});
  return items;
}

TEST(Knapsack, TakesTheMostGainForItsError) {
  const std::vector<Item> items{{{{.form = 0, .gain = 5, .error = 9}, {.form = 1, .gain = 4, .error = 1}}},
                                {{{.form = 0, .gain = 3, .error = 2}}},
                                {{{.form = 0, .gain = 1, .error = 4}}}};
  EXPECT_THAT(best_within(items, 0.5), ElementsAre(stays_exact, stays_exact, stays_exact));
  EXPECT_THAT(best_within(items, 3), ElementsAre(1, 0, stays_exact));
  EXPECT_THAT(best_within(items, 7), ElementsAre(1, 0, 0));
  EXPECT_THAT(best_within(items, 100), ElementsAre(0, 0, 0));
}

TEST(Knapsack, AChainPaysOnlyAtItsEnds) {
  EXPECT_THAT(best_within(row_of(4, 1.5), 100), ElementsAre(0, 0, 0, 0));
  EXPECT_DOUBLE_EQ(gain_of(row_of(4, 1.5), {0, 0, 0, 0}), 1);
  EXPECT_DOUBLE_EQ(gain_of(row_of(4, 1.5), {0, stays_exact, 0, 0}), -3);
  EXPECT_THAT(best_within(row_of(2, 1.5), 100), ElementsAre(stays_exact, stays_exact));
}

TEST(Knapsack, NeverPassesItsAllowanceNorLoses) {
  std::mt19937 random;
  std::uniform_real_distribution<double> unit;
  for (int round = 0; round < 40; ++round) {
    std::vector<Item> items = row_of(12, unit(random));
    for (Item& item : items) item.offers.push_back({.form = 1, .gain = unit(random), .error = unit(random)});
    const double allowance = 8 * unit(random);
    const Selection selection = best_within(items, allowance);
    EXPECT_LE(error_of(items, selection), allowance);
    EXPECT_GE(gain_of(items, selection), 0);
  }
}

}  // namespace
}  // namespace equigraph
