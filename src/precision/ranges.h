#pragma once

// What the values of a model were seen to be, on real inputs.

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/body_path.h"

namespace equigraph {

struct Seen {
  /// For each channel at an end of a layer, and else for the whole. The first two enclose zero.
  std::vector<float> lows{}, highs{}, means{};
  std::vector<float> runners_up{};  ///< The largest magnitude in each channel, without the input that had its peak.
  std::optional<int> axis{};        ///< Of those channels. Where two layers meet, it is that of the second.

  float low() const { return std::ranges::min(lows); }
  float high() const { return std::ranges::max(highs); }
  float magnitude() const { return std::max(-low(), high()); }
  /// The largest magnitude in each channel.
  std::vector<float> peaks() const {
    std::vector<float> all(lows.size());
    std::ranges::transform(lows, highs, all.begin(), [](float low, float high) { return std::max(-low, high); });
    return all;
  }
};

inline float median_of(std::vector<float> values) {
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

/// By `scoped_name`. A value that no input reached, or that was not finite, is missing.
struct Ranges : std::map<std::string, Seen> {
  const Seen* of(const BodyPath& scope, const std::string& name) const {
    const auto found = find(scoped_name(scope, name));
    return found == end() ? nullptr : &found->second;
  }
};

}  // namespace equigraph
