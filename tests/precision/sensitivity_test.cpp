#include "precision/sensitivity.h"

#include <gmock/gmock.h>

#include <numeric>

namespace equigraph {
namespace {

using Factors = std::vector<double>;

/// Each layer's own error is 1 where its true factor is not 0. A run seems to take so long that few are affordable.
Factors found_from(const std::vector<Factors>& by_feed, int* runs = nullptr) {
  std::vector<LocalErrors> local;
  for (const Factors& factors : by_feed) {
    LocalErrors& feed = local.emplace_back(LocalErrors{Seconds(1000)});
    for (const double factor : factors) feed.errors.push_back(factor > 0 ? std::optional(1.0) : std::nullopt);
  }
  const auto error_on = [&](std::size_t feed, std::size_t first, std::size_t end) {
    if (runs) ++*runs;
    const auto lowered = std::span(by_feed[feed]).subspan(first, end - first);
    return std::reduce(lowered.begin(), lowered.end());
  };
  return sensitivities(local, error_on, now() + Seconds(1000));
}

TEST(Sensitivities, AreFollowedOnTheFeedThatDoesWorst) {
  const Factors mild(16, 0.125), harsh{1, 2, 1, 1, 3, 1, 1, 1, 1, 9, 1, 1, 1, 1, 2, 1};
  int runs = 0;
  EXPECT_EQ(found_from({mild, mild, mild, harsh, mild}, &runs), harsh);
  EXPECT_LT(runs, 2 * 31);  // There are 31 groups.
}

TEST(Sensitivities, OfEachBranchComeFromAFeedThatTakesIt) {
  EXPECT_EQ(found_from({{5, 6, 7, 0}, {4, 4, 4, 0}, {0, 0, 0, 1}}), (Factors{5, 6, 7, 1}));
}

}  // namespace
}  // namespace equigraph
