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

/// How one model's speed compares with another's. Where it only seems so, more timing could tell.
enum class Speed : std::uint8_t { slower, seems_slower, same, seems_faster, faster };

/// The one meaning of "faster", from the speed-up on each workload and their geometric mean: it surely gains on one of
/// them or on the mean, by more than two loads of one file differ, and seems to lose on none.
Speed speed_of(std::vector<Interval> workloads, const Interval& mean);

}  // namespace equigraph
