#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/runtime.h"

namespace equigraph {

/// A float agrees if it is within `rtol` of the wanted value plus `atol`. Unless given, `rtol` is 1e-4 for float32
/// (1e-2 for float16, 1e-9 for float64), and `atol` is that share of the tensor's `magnitude_of`. NaNs and infinities
/// must be in the same places. Every other type must be equal.
struct Tolerance {
  std::optional<double> rtol{}, atol{};
};

/// The largest finite magnitude of a tensor of floats, leaving out the huge values that a mask put there.
double magnitude_of(const Tensor& tensor);

/// The `atol` that a tensor has by default. It is 0 for any but floats.
double default_atol(const Tensor& tensor);

/// How two results differ.
enum class Fault : std::uint8_t {
  values,   ///< Elements differ, by more than the tolerance.
  form,     ///< A type, a shape or the number of outputs differs.
  refused,  ///< One of the models does not run.
  spread,   ///< An outlier in an input spoils elements that it left alone before.
};

struct Difference {
  double error = 0;      ///< The largest absolute error.
  double magnitude = 0;  ///< The `magnitude_of` the tensor where that error is.
  double excess = 0;     ///< The largest error as a share of what is allowed; infinite if types or shapes differ.
  std::string cause{};   ///< Empty if they agree.
  Fault fault = Fault::values;

  /// For a model that does not run.
  static Difference of_failure(const RuntimeFailure& failure);

  bool agrees() const { return cause.empty(); }
  /// Keeps the worse of the two.
  void merge(Difference other);
};

Difference difference(const Tensor& want, const Tensor& got, const Tolerance& tolerance = {});

/// Outputs are paired by position. `floors`, if given, has for each output an error that is always allowed, unless the
/// tolerance has an `atol`.
Difference difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance = {},
                      const std::vector<double>& floors = {});

}  // namespace equigraph
