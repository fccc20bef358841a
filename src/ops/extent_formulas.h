#pragma once

#include <algorithm>

#include "ir/dim.h"

namespace equigraph {

/// What is left of an extent after `cut` elements, which is never negative. Added to `at_most(extent, cut)`, it gives
/// the extent back.
inline Dim excess_over(const Dim& extent, const Dim& cut) {
  if (const Dim left = extent - cut; left.is_static()) return std::max<std::int64_t>(left.size(), 0);
  return Dim::formula(
      "excess(" + extent.text() + "," + cut.text() + ")", {extent, cut},
      [](auto sizes) { return std::max<std::int64_t>(sizes[0] - sizes[1], 0); },
      [](auto dims) { return excess_over(dims[0], dims[1]); });
}

}  // namespace equigraph
