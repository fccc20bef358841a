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

}  // namespace equigraph
