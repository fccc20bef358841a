#pragma once

// What the planner hands to a device: plain records, each one launch of our own kernels or one call into a library.
// Every tensor is dense and starts on a multiple of `alignment` bytes.

#include <array>
#include <variant>
#include <vector>

#include "target/cuda/kernels/map.h"
#include "target/cuda/kernels/moves.h"
#include "target/cuda/kernels/rows.h"
#include "target/cuda/kernels/windows.h"

namespace equigraph::cuda {

/// What cuBLASLt assumes of an address, which is also enough for cuDNN.
inline constexpr std::int64_t alignment = 256;

/// `cudnnConvolutionForward` as a cross-correlation in NCHW. Operands: the result, the input, and the filters as
/// [filters, channels / groups, kernel...]. If `transposed`, it is `cudnnConvolutionBackwardData` of the convolution
/// that the fields describe: the input is laid out as that one's output, and the result as its input.
struct Convolution {
  DataType dtype;
  Index batch, channels, filters, groups;
  int rank;  ///< 2 or 3, since cuDNN takes no fewer.
  std::array<Slide, 3> axes;
  bool transposed = false;
  friend auto operator<=>(const Convolution&, const Convolution&) = default;
};

/// `cudnnPoolingForward`, with no dilation. Operands: the result, the input.
struct Pool {
  PoolKind kind;
  DataType dtype;
  Index batch, channels;
  int rank;  ///< 2 or 3.
  std::array<Slide, 3> axes;
};

/// A tensor as [batch, channels, pixels, 1].
struct Planes {
  DataType dtype;
  Index batch, channels, pixels;
};

/// `cudnnAddTensor`. Operands: the tensor to add to, one value a channel.
struct AddBias {
  Planes planes;
};

/// `cudnnBatchNormalizationForwardInference`. Operands: the result, the input, then the scale, bias, mean and variance,
/// which are float32 whatever the input is. Without the last two it is `cudnnBatchNormalizationForwardTraining`, which
/// takes them from the input.
struct BatchNorm {
  enum Slot : std::uint8_t { result, input, scale, bias, mean, variance };
  Planes planes;
  float epsilon;
};

/// `cudnnReduceTensor`. Operands: the result, the input.
struct TensorReduce {
  Fold fold;
  DataType dtype;
  /// The extents of 4 to 8 axes. The result has 1 on those that are folded, of which there must be one.
  std::vector<Index> input, result;
};

/// `cudnnLRNCrossChannelForward`. Operands: the result, the input.
struct ResponseNorm {
  Planes planes;
  Index size;
  float alpha, beta, bias;
};

/// A column-major matrix as stored, or a stack of them.
struct Matrix {
  Index rows, columns;
  Index leading;  ///< From one column to the next.
  Index stride;   ///< From one matrix of the stack to the next; 0 repeats it.
  bool transposed = false;
  friend auto operator<=>(const Matrix&, const Matrix&) = default;
};

/// `cublasLtMatmul`: D = alpha op(A) op(B) + beta C. C is laid out as D, and absent if beta is 0.
struct Product {
  enum Slot : std::uint8_t { result, left, right, addend };
  DataType dtype;
  Index batch;
  Matrix a, b, d;
  float alpha, beta;
  friend auto operator<=>(const Product&, const Product&) = default;
};

using OwnKernel = std::variant<Map, Copy, Join, Lookup, Remap, UnevenPool, Bilinear, Reduce, Softmax, Normalize>;
using Work = std::variant<OwnKernel, Convolution, Pool, AddBias, BatchNorm, ResponseNorm, TensorReduce, Product>;

inline constexpr std::int64_t absent = -1;

struct Launch {
  Work work;
  /// In a plan, the numbers of buffers; in an image, their offsets in bytes. Either may be `absent`.
  std::vector<std::int64_t> operands;

  /// For a launch of an image that starts at `memory`.
  Addresses addresses(void* memory) const {
    Addresses result{};
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] != absent) result.at[i] = static_cast<char*>(memory) + operands[i];
    }
    return result;
  }
};

}  // namespace equigraph::cuda
