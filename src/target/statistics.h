#pragma once

#include <vector>

#include "equigraph/report.h"

namespace equigraph {

// Each takes at least one value.

double median(std::vector<double> values);

/// A time that disturbances, which only ever slow a run, move little. Unlike a median, it resolves less than the
/// clock's tick.
double mean_of_faster_half(std::vector<double> values);

/// The median of independent ratios, with Student's 95% interval for their logarithms around it. Takes two or more.
Interval ratio_interval(const std::vector<double>& ratios);

/// Whether the ratio is more likely than not, by about three to one, on that side of 1. The whole interval would ask
/// too much of a few loads on a noisy machine, when kernel times already speak for one side.
inline bool leans_above_one(const Interval& ratio) { return ratio.median - (ratio.median - ratio.low) / 3 > 1; }
inline bool leans_below_one(const Interval& ratio) { return ratio.median + (ratio.high - ratio.median) / 3 < 1; }

}  // namespace equigraph
