#pragma once

// What our own kernels share: finding, reading and writing elements. Everything in this folder compiles for the GPU
// and for the host, where the tests run it.

#include <cstdint>

#include "ir/type.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define EQUIGRAPH_ANYWHERE __host__ __device__ __forceinline__
#else
#define EQUIGRAPH_ANYWHERE inline
#endif

namespace equigraph::cuda {

#ifdef __CUDACC__
using Half = __half;
#else
using Half = _Float16;
#endif

/// A position in a tensor. The planner refuses tensors with more elements than it can count.
using Index = std::int32_t;

inline constexpr int most_axes = 8;
inline constexpr int most_operands = 33;

/// The addresses of a launch's tensors, in the order that its record documents. An absent one is null.
struct Addresses {
  void* at[most_operands];
};

/// Divides by multiplying, since a GPU has no instruction for it. Both numbers are in [0, 2^31), the divisor not 0.
class Divisor {
 public:
  Divisor(std::int64_t divisor = 1) : divisor_(static_cast<Index>(divisor)) {
    while ((std::int64_t{1} << shift_) < divisor) ++shift_;
    multiplier_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  EQUIGRAPH_ANYWHERE Index value() const { return divisor_; }
  /// Divides `number` in place, and returns the remainder.
  EQUIGRAPH_ANYWHERE Index peel(Index& number) const {
    const auto whole = static_cast<std::uint32_t>(number);
    const auto high = static_cast<std::uint32_t>(std::uint64_t{multiplier_} * whole >> 32);
    number = static_cast<Index>((high + whole) >> shift_);
    return static_cast<Index>(whole) - number * divisor_;
  }

 private:
  Index divisor_;
  std::uint32_t multiplier_ = 0, shift_ = 0;
};

template <int tensors>
struct Offsets {
  Index of[tensors];
};

/// Visits a shape in row-major order, and says where each position is in several strided tensors.
template <int tensors>
struct Walk {
  int rank = 0;
  Divisor extents[most_axes];  ///< The innermost axis comes first.
  Index strides[most_axes][tensors] = {};

  EQUIGRAPH_ANYWHERE Offsets<tensors> operator()(Index position) const {
    Offsets<tensors> offsets{};
    for (int axis = 0; axis < rank; ++axis) {
      const Index coordinate = axis + 1 < rank ? extents[axis].peel(position) : position;
      for (int i = 0; i < tensors; ++i) offsets.of[i] += coordinate * strides[axis][i];
    }
    return offsets;
  }
};

/// Element number `at` as `T`, which is float or int64.
template <class T>
EQUIGRAPH_ANYWHERE T load(const void* tensor, DataType dtype, Index at) {
  switch (dtype) {
    case DataType::f32: return static_cast<T>(static_cast<const float*>(tensor)[at]);
    case DataType::f16: return static_cast<T>(static_cast<float>(static_cast<const Half*>(tensor)[at]));
    case DataType::i64: return static_cast<T>(static_cast<const std::int64_t*>(tensor)[at]);
    case DataType::i32: return static_cast<T>(static_cast<const std::int32_t*>(tensor)[at]);
    case DataType::i8: return static_cast<T>(static_cast<const std::int8_t*>(tensor)[at]);
    default: return static_cast<T>(static_cast<const std::uint8_t*>(tensor)[at]);
  }
}

template <class T>
EQUIGRAPH_ANYWHERE void store(void* tensor, DataType dtype, Index at, T value) {
  switch (dtype) {
    case DataType::f32: static_cast<float*>(tensor)[at] = static_cast<float>(value); break;
    case DataType::f16: static_cast<Half*>(tensor)[at] = static_cast<Half>(static_cast<float>(value)); break;
    case DataType::i64: static_cast<std::int64_t*>(tensor)[at] = static_cast<std::int64_t>(value); break;
    case DataType::i32: static_cast<std::int32_t*>(tensor)[at] = static_cast<std::int32_t>(value); break;
    case DataType::boolean: static_cast<std::uint8_t*>(tensor)[at] = value != 0; break;
    default: static_cast<std::uint8_t*>(tensor)[at] = static_cast<std::uint8_t>(static_cast<std::int64_t>(value));
  }
}

/// Whether `load` and `store` take the type.
inline bool is_loadable(DataType dtype) {
  using enum DataType;
  return dtype == f32 || dtype == f16 || dtype == i64 || dtype == i32 || dtype == i8 || dtype == u8 || dtype == boolean;
}

template <class T>
EQUIGRAPH_ANYWHERE bool is_nan(T a) {
  return a != a;  // NOLINT(misc-redundant-expression)
}

// As ONNX's Max and Min, these pass a NaN on.
template <class T>
EQUIGRAPH_ANYWHERE T larger(T a, T b) {
  return a >= b || is_nan(a) ? a : b;
}
template <class T>
EQUIGRAPH_ANYWHERE T smaller(T a, T b) {
  return a <= b || is_nan(a) ? a : b;
}

}  // namespace equigraph::cuda
