#pragma once

#include <optional>
#include <string>

#include "runtime/runtime.h"

namespace equigraph {

/// A float agrees if it is within `rtol` of the wanted value plus `atol`. Unless given, `rtol` is 1e-4 for float32
/// (1e-2 for float16, 1e-9 for float64), and `atol` is that share of the tensor's largest finite magnitude. NaNs and
/// infinities must be in the same places. Every other type must be equal.
struct Tolerance {
  std::optional<double> rtol{}, atol{};
};

struct Difference {
  double error = 0;      ///< The largest absolute error.
  double magnitude = 0;  ///< The largest finite magnitude of the tensor where that error is.
  double excess = 0;     ///< The largest error as a share of what is allowed; infinite if types or shapes differ.
  std::string cause{};   ///< Empty if they agree.

  /// For a model that does not run.
  static Difference of_failure(const RuntimeFailure& failure);

  bool agrees() const { return cause.empty(); }
  /// Keeps the worse of the two.
  void merge(Difference other);
};

Difference difference(const Tensor& want, const Tensor& got, const Tolerance& tolerance = {});

/// Outputs are paired by position.
Difference difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance = {});

}  // namespace equigraph
