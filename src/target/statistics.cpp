#include "target/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace equigraph {
namespace {

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

double mean_of_faster_half(std::vector<double> values) {
  std::ranges::sort(values);
  values.resize((values.size() + 1) / 2);
  return mean(values);
}

Interval ratio_interval(const std::vector<double>& ratios) {
  // By degrees of freedom, from 1. The last is used beyond, which errs wide.
  constexpr std::array student{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179};
  std::vector<double> logs(ratios.size());
  std::ranges::transform(ratios, logs.begin(), [](double ratio) { return std::log(ratio); });
  const double centre = mean(logs), count = static_cast<double>(logs.size());
  double squares = 0;
  for (const double value : logs) squares += (value - centre) * (value - centre);
  const double margin =
      student.at(std::min(logs.size() - 1, student.size()) - 1) * std::sqrt(squares / (count - 1) / count);
  const double middle = median(ratios);
  return {middle, std::min(middle, std::exp(centre - margin)), std::max(middle, std::exp(centre + margin))};
}

Speed speed_of(std::vector<Interval> workloads, const Interval& mean) {
  constexpr double noise = 0.015;
  workloads.push_back(mean);
  const auto any = [&](const auto& test) { return std::ranges::any_of(workloads, test); };
  if (any([](const Interval& each) { return each.high < 1 && each.median <= 1 - noise; })) return Speed::slower;
  const bool gains = any([](const Interval& each) { return each.low > 1 && each.median > 1 + noise; });
  // Of several workloads, one may well seem a little slower by chance. That does not outweigh a sure gain.
  if (any([&](const Interval& each) { return each.median < 1 - (gains ? 2 : 1) * noise; })) return Speed::seems_slower;
  return gains ? Speed::faster : mean.median > 1 + noise ? Speed::seems_faster : Speed::same;
}

}  // namespace equigraph
