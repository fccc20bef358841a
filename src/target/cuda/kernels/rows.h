#pragma once

// Kernels in which a team of threads shares each row. A `Team` has `lane` and `size`, and `combine(value, function)`,
// which every lane calls, and which gives each the function folded over all their values.

#include <cmath>

#include "target/cuda/kernels/elements.h"

namespace equigraph::cuda {

struct Plus {
  template <class T>
  EQUIGRAPH_ANYWHERE T operator()(T a, T b) const {
    return a + b;
  }
};

enum class Fold : std::uint8_t { sum, mean, max, min };

struct Folding {
  Fold fold;
  template <class T>
  EQUIGRAPH_ANYWHERE T operator()(T a, T b) const {
    return fold == Fold::max ? larger(a, b) : fold == Fold::min ? smaller(a, b) : a + b;
  }
};

/// Operands: the result, the input.
struct Reduce {
  Fold fold;
  DataType dtype;
  Index rows, length;
  Walk<1> kept, folded;
};

template <class T, class Team>
EQUIGRAPH_ANYWHERE void reduce_row(const Reduce& reduce, const Addresses& x, Index row, const Team& team) {
  const Folding folding{reduce.fold};
  const Index start = reduce.kept(row).of[0];
  T total = reduce.fold == Fold::max || reduce.fold == Fold::min ? load<T>(x.at[1], reduce.dtype, start) : 0;
  for (Index i = team.lane; i < reduce.length; i += team.size) {
    total = folding(total, load<T>(x.at[1], reduce.dtype, start + reduce.folded(i).of[0]));
  }
  total = team.combine(total, folding);
  if (reduce.fold == Fold::mean) total /= static_cast<T>(reduce.length);
  if (team.lane == 0) store(x.at[0], reduce.dtype, row, total);
}

template <class Team>
EQUIGRAPH_ANYWHERE void compute(const Reduce& reduce, const Addresses& x, Index row, const Team& team) {
  if (reduce.dtype == DataType::f32 || reduce.dtype == DataType::f16) {
    reduce_row<float>(reduce, x, row, team);
  } else {
    reduce_row<std::int64_t>(reduce, x, row, team);
  }
}

/// Over the middle axis of [outer, length, inner]. Operands: the result, the input, and optional rows to add to it.
struct Softmax {
  bool logarithmic;
  DataType dtype;
  Index rows, length;
  Divisor inner;
  bool zeroes_masked_rows = false;         ///< A row that is all minus infinity gives zeros, and otherwise NaNs.
  Index rows_per_addend = 1, addends = 1;  ///< Each addend serves so many rows in turn, and then they repeat.
};

template <class Team>
EQUIGRAPH_ANYWHERE void compute(const Softmax& softmax, const Addresses& x, Index row, const Team& team) {
  const Index step = softmax.inner.value(), column = softmax.inner.peel(row);
  const Index start = row * softmax.length * step + column;
  const Index addend = x.at[2] ? row / softmax.rows_per_addend % softmax.addends * softmax.length : 0;
  const auto element = [&](Index i) {
    const float value = load<float>(x.at[1], softmax.dtype, start + i * step);
    return x.at[2] ? value + load<float>(x.at[2], softmax.dtype, addend + i) : value;
  };
  float top = -INFINITY, total = 0;
  for (Index i = team.lane; i < softmax.length; i += team.size) top = larger(top, element(i));
  top = team.combine(top, Folding{Fold::max});
  const bool is_masked = softmax.zeroes_masked_rows && top == -INFINITY;
  for (Index i = team.lane; i < softmax.length; i += team.size) total += expf(element(i) - top);
  total = team.combine(total, Plus{});
  for (Index i = team.lane; i < softmax.length; i += team.size) {
    const float shifted = element(i) - top;
    const float value = softmax.logarithmic ? shifted - logf(total) : expf(shifted) / total;
    store(x.at[0], softmax.dtype, start + i * step, is_masked ? 0 : value);
  }
}

/// Layer and RMS normalization, of the input plus an optional residual and addend.
struct Normalize {
  /// The order of the operands. Those from `bias` on may be absent. `sum` receives what is normalized.
  enum Slot : std::uint8_t { result, input, scale, bias, residual, addend, sum };
  bool centres;
  DataType dtype;
  float epsilon;
  Index rows, length;
  Index residual_rows;  ///< The residual repeats after this many.
};

template <class Team>
EQUIGRAPH_ANYWHERE void compute(const Normalize& norm, const Addresses& x, Index row, const Team& team) {
  const Index start = row * norm.length, residual_start = row % norm.residual_rows * norm.length;
  const auto optional = [&](int slot, Index at) { return x.at[slot] ? load<float>(x.at[slot], norm.dtype, at) : 0; };
  const auto element = [&](Index i) {
    return load<float>(x.at[Normalize::input], norm.dtype, start + i) +
           optional(Normalize::residual, residual_start + i) + optional(Normalize::addend, i);
  };
  float mean = 0, variance = 0;
  if (norm.centres) {
    for (Index i = team.lane; i < norm.length; i += team.size) mean += element(i);
    mean = team.combine(mean, Plus{}) / static_cast<float>(norm.length);
  }
  for (Index i = team.lane; i < norm.length; i += team.size) variance += (element(i) - mean) * (element(i) - mean);
  const float factor = 1 / sqrtf(team.combine(variance, Plus{}) / static_cast<float>(norm.length) + norm.epsilon);
  for (Index i = team.lane; i < norm.length; i += team.size) {
    const float value = element(i);
    if (x.at[Normalize::sum]) store(x.at[Normalize::sum], norm.dtype, start + i, value);
    store(x.at[Normalize::result], norm.dtype, start + i,
          (value - mean) * factor * optional(Normalize::scale, i) + optional(Normalize::bias, i));
  }
}

}  // namespace equigraph::cuda
