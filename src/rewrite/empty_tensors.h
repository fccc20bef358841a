#pragma once

#include <algorithm>

#include "ir/type.h"

namespace equigraph {

/// Whether the data decides an extent, as after NonZero or NonMaxSuppression. Such a tensor is often empty, and some
/// kernels refuse that: a convolution, attention, and a product whose weight is on the left.
inline bool may_come_empty(const Type& type) {
  return std::ranges::any_of(type.shape, [](const Dim& extent) { return !extent.sample(); });
}

}  // namespace equigraph
