#pragma once

// Whether a NaN, or a far outlier such as a "no data" value, stays in the outputs that it reached in the original.

#include "check/difference.h"
#include "check/repeatable.h"

namespace equigraph {

/// Some elements of one input, and the values to put there.
struct OutlierPlace {
  std::string input;
  Ints indices;
  std::vector<double> values;
};

/// A few places in each input that can hold an outlier, the largest first. Each round has others, and the earlier
/// rounds tell more.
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
