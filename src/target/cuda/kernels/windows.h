#pragma once

// Kernels that combine neighbouring pixels.

#include <cmath>
#include <compare>

#include "target/cuda/kernels/elements.h"

namespace equigraph::cuda {

/// One spatial axis of a sliding window. The default is an axis that is not there.
struct Slide {
  Index input = 1, output = 1, kernel = 1, stride = 1, dilation = 1;
  Index pad = 0;  ///< Before the input. For cuDNN, also after it.
  friend auto operator<=>(const Slide&, const Slide&) = default;
};

enum class PoolKind : std::uint8_t { max, mean, mean_with_padding };

/// The pools that cuDNN's descriptor cannot say: padded unevenly, overhanging or dilated. Operands: result, input.
struct UnevenPool {
  PoolKind kind;
  DataType dtype;
  Index count;
  Slide axes[3];
  Divisor outputs[3];
};

EQUIGRAPH_ANYWHERE void compute(const UnevenPool& pool, const Addresses& x, Index position) {
  const Slide &depth = pool.axes[0], &height = pool.axes[1], &width = pool.axes[2];
  Index plane = position, start[3];
  for (int i = 2; i >= 0; --i) start[i] = pool.outputs[i].peel(plane) * pool.axes[i].stride - pool.axes[i].pad;
  float total = pool.kind == PoolKind::max ? -INFINITY : 0;
  Index seen = 0;
  for (Index i = 0, d = start[0]; i < depth.kernel; ++i, d += depth.dilation) {
    for (Index j = 0, h = start[1]; j < height.kernel; ++j, h += height.dilation) {
      for (Index k = 0, w = start[2]; k < width.kernel; ++k, w += width.dilation) {
        if (d < 0 || d >= depth.input || h < 0 || h >= height.input || w < 0 || w >= width.input) continue;
        const Index at = ((plane * depth.input + d) * height.input + h) * width.input + w;
        const auto value = load<float>(x.at[1], pool.dtype, at);
        total = pool.kind == PoolKind::max ? larger(total, value) : total + value;
        ++seen;
      }
    }
  }
  if (pool.kind == PoolKind::mean_with_padding) seen = depth.kernel * height.kernel * width.kernel;
  store(x.at[0], pool.dtype, position, pool.kind == PoolKind::max ? total : total / static_cast<float>(seen));
}

/// Linear Resize of the last two axes. Operands: the result, the input, and a float32 table of where in the input each
/// column of the result lies, and then each row.
struct Bilinear {
  DataType dtype;
  Index count, input_height, input_width;
  Divisor height, width;
};

EQUIGRAPH_ANYWHERE void compute(const Bilinear& resize, const Addresses& x, Index position) {
  const auto* table = static_cast<const float*>(x.at[2]);
  Index plane = position;
  const float column = table[resize.width.peel(plane)];
  const float row = table[resize.width.value() + resize.height.peel(plane)];
  const auto left = static_cast<Index>(column), top = static_cast<Index>(row);
  const float across = column - static_cast<float>(left), down = row - static_cast<float>(top);
  const auto along = [&](Index line) {
    const Index start = (plane * resize.input_height + line) * resize.input_width;
    return (1 - across) * load<float>(x.at[1], resize.dtype, start + left) +
           across * load<float>(x.at[1], resize.dtype, start + smaller(left + 1, resize.input_width - 1));
  };
  store(x.at[0], resize.dtype, position,
        (1 - down) * along(top) + down * along(smaller(top + 1, resize.input_height - 1)));
}

}  // namespace equigraph::cuda
