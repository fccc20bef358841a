#include "precision/faint_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

namespace equigraph {
namespace {

struct Spread {
  double mean, deviation;
};

/// Nothing unless the tensor is a signal of finite floats. One with few values is a mask, a size or a setting.
std::optional<Spread> spread_in(const Tensor& tensor) {
  constexpr std::size_t fewest_levels = 16;
  if (!is_float(tensor.dtype())) return std::nullopt;
  const std::vector<double> values = tensor.values<double>();
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double variance = 0;
  for (const double value : values) variance += (value - mean) * (value - mean) / count;
  if (!std::isfinite(variance)) return std::nullopt;
  std::set<double> levels;
  for (const double value : values) {
    if (levels.insert(value); levels.size() == fewest_levels) return Spread{mean, std::sqrt(variance)};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Feed> faint_copies(std::span<const Feed> feeds) {
  constexpr double alike = 0.8, steepest = 0.25;
  std::map<std::string, std::map<std::size_t, Spread>> spreads;  // By input and feed.
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
    for (const auto& [name, tensor] : feeds[feed]) {
      if (const std::optional<Spread> spread = spread_in(tensor)) spreads[name][feed] = *spread;
    }
  }
  std::vector<Feed> copies;
  for (const auto& [name, by_feed] : spreads) {
    const auto [least, most] = std::ranges::minmax(by_feed | std::views::values, {}, &Spread::deviation);
    if (least.deviation > alike * most.deviation) continue;
    if (copies.empty()) copies.assign(feeds.begin(), feeds.end());
    const double level = least.deviation * std::max(least.deviation / most.deviation, steepest);
    for (const auto& [feed, spread] : by_feed) {
      Tensor& tensor = copies[feed].at(name);
      std::vector<double> values = tensor.values<double>();
      for (double& value : values) value = spread.mean + (value - spread.mean) * level / spread.deviation;
      tensor = Tensor::of(tensor.dtype(), tensor.dims(), std::move(values));
    }
  }
  return copies;
}

}  // namespace equigraph
