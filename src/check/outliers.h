#pragma once

// Whether a NaN, or a far outlier such as a "no data" value, stays in the outputs that it reached in the original.

#include "check/difference.h"
#include "check/repeatable.h"

namespace equigraph {

/// One element of one input, and the values to put there.
struct OutlierPlace {
  std::string input;
  std::int64_t index;
  std::vector<double> values;
};

/// How many rounds `outlier_places` has. The earlier ones tell more.
inline constexpr int outlier_rounds = 2;

/// Two places in each of the largest inputs of floats. One in the middle shows a spread to either side. One in a corner
/// leaves some outputs alone even where they read much of the input.
std::vector<OutlierPlace> outlier_places(const Feed& feed, int round);

/// Feeds with an outlier, and what the original makes of them.
struct OutlierProbe {
  std::string input;
  std::vector<std::pair<double, Feed>> feeds;  ///< By the outlier.
  /// For each tensor of the outputs, the elements that none of the feeds changed by a bit. Empty if there are none.
  std::vector<std::vector<bool>> untouched;
};

/// `usual` is what `original` gives for `feed`. Nothing if the outliers change every element, or make it fail.
std::optional<OutlierProbe> probe_with_outliers(const Feed& feed, const OutlierPlace& place, const Outputs& usual,
                                                const RunModel& original);

/// How far the outliers move the untouched elements of another model, whose outputs without them are `usual`.
Difference spread_of(const OutlierProbe& probe, const Outputs& usual, const RunModel& model, const Tolerance& tolerance,
                     const std::vector<double>& floors = {});

}  // namespace equigraph
