#include "driver/schedule.h"

#include <gtest/gtest.h>

namespace equigraph {
namespace {

TEST(Schedule, SearchesAQuickModelForTwoThirdsOfTheBudget) {
  const Schedule schedule(Seconds(60), Seconds(1), Seconds(2));
  EXPECT_DOUBLE_EQ(schedule.search.count(), 40);
  EXPECT_DOUBLE_EQ(schedule.race.count(), 9);
  EXPECT_DOUBLE_EQ(schedule.measurement.count(), 6.6);
}

TEST(Schedule, DoesNotRaceASlowModelAndEndsTheSearchInTimeToCheckAndTimeIt) {
  const Schedule schedule(Seconds(60), Seconds(20), Seconds(16), Seconds(10));
  EXPECT_DOUBLE_EQ(schedule.search.count(), 75 - 20 - 10 - 1.5 * 16);
  EXPECT_EQ(schedule.race, Seconds{});
}

TEST(Schedule, SearchesHoweverSlowTheModelIs) {
  EXPECT_DOUBLE_EQ(Schedule(Seconds(60), Seconds(100), Seconds(500)).search.count(), 15);
}

}  // namespace
}  // namespace equigraph
