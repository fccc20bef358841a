#pragma once

#include "ops/op.h"

namespace equigraph {

/// The filters of a discrete Fourier transform of `length` samples, as [frequency and part, 1, sample]. Each of the
/// first `frequencies` has one for its real part, and then one for its imaginary part.
Tensor fourier_filters(std::int64_t frequencies, std::int64_t length);

}  // namespace equigraph
