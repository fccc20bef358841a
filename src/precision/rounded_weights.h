#pragma once

// Rounding a matrix of weights, [depth, width], to integers.

#include <span>
#include <vector>

#include "ir/tensor.h"

namespace equigraph {

struct ByteWeights {
  std::vector<std::int8_t> steps;  ///< Like the matrix.
  std::vector<float> scales;       ///< Of each column.
};

/// An x86 processor without VNNI adds two neighbouring products of bytes in 16 bits, and saturates. So unless
/// `may_saturate`, no two neighbours in a column add up to more than 128, which costs about half a bit. Each column's
/// scale covers its entry in `least_peaks` too.
ByteWeights to_bytes(std::span<const float> matrix, std::int64_t width, bool may_saturate,
                     std::vector<float> least_peaks = {});

/// The operands of MatMulNBits: the packed steps, and a scale for each `block` rows of each column.
std::pair<Tensor, Tensor> to_blocks(std::span<const float> matrix, std::int64_t width, int bits, std::int64_t block);

/// A tensor that holds a copy of these elements.
template <class T>
Tensor tensor_of(DataType dtype, Ints dims, const std::vector<T>& elements) {
  return {dtype, std::move(dims),
          SharedBytes::own({reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)})};
}

}  // namespace equigraph
