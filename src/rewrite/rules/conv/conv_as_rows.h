#pragma once

#include "ops/builder.h"

namespace equigraph {

/// The windows of a convolution along one axis.
struct Windows1d {
  std::int64_t channels, taps, stride, dilation, before, after;
};

/// The windows over `x`, which is [batch, channel, length], as [batch, window, tap and channel]. `fill` is the scalar
/// to pad with, or `no_value` for zero.
ValueId windows_as_rows(Builder& b, ValueId x, const Windows1d& windows, ValueId fill = no_value);

}  // namespace equigraph
