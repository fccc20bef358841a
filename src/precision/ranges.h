#pragma once

// What the values of a model were seen to be, on real inputs.

#include <map>
#include <string>
#include <vector>

#include "ir/body_path.h"

namespace equigraph {

struct Seen {
  float low = 0, high = 0;  ///< They enclose zero.
  /// For each channel of a layer's input, its largest magnitude and its mean.
  std::vector<float> peaks{}, means{};

  float magnitude() const { return std::max(-low, high); }
};

/// By `scoped_name`. A value that no input reached, or that was not finite, is missing.
struct Ranges : std::map<std::string, Seen> {
  const Seen* of(const BodyPath& scope, const std::string& name) const {
    const auto found = find(scoped_name(scope, name));
    return found == end() ? nullptr : &found->second;
  }
};

}  // namespace equigraph
