#include "check/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace equigraph {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Difference unlike(std::string cause, Fault fault = Fault::form) { return {0, 0, infinity, std::move(cause), fault}; }

double default_share(DataType dtype) {
  return dtype == DataType::f64 ? 1e-9 : dtype == DataType::f32 ? 1e-4 : dtype == DataType::f16 ? 1e-2 : 8e-2;
}

// A mask fills in a number like -1e4 or -1e9, far from everything else. So the largest values are left out for as long
// as they are that large and a wide gap lies below them.
template <class Values>
double magnitude_among(const Values& values) {
  constexpr double least_fill = 9e3, gap = 32;
  std::vector<double> large;
  double ordinary = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    std::abs(value) < least_fill ? void(ordinary = std::max(ordinary, std::abs(value)))
                                 : large.push_back(std::abs(value));
  }
  std::ranges::sort(large);
  double magnitude = ordinary;
  for (const double value : large) {
    if (magnitude > 0 && value > gap * magnitude) break;
    magnitude = value;
  }
  return magnitude;
}

template <class Values>
Difference float_difference(const Values& wanted, const Values& found, double share, const Tolerance& tolerance,
                            double floor) {
  Difference result{.magnitude = magnitude_among(wanted)};
  const double rtol = tolerance.rtol.value_or(share);
  const double atol = tolerance.atol.value_or(std::max(share * result.magnitude, floor));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const double want = wanted[i], got = found[i];
    if (want == got || (std::isnan(want) && std::isnan(got))) continue;
    if (!std::isfinite(want) || !std::isfinite(got))
      return unlike(fmt::format("{:g} became {:g}", want, got), Fault::values);
    const double error = std::abs(want - got);
    result.error = std::max(result.error, error);
    result.excess = std::max(result.excess, error / (atol + rtol * std::abs(want)));
  }
  if (result.excess > 1)
    result.cause = fmt::format("an error of {:.3g} on values up to {:.3g}", result.error, result.magnitude);
  return result;
}

Difference difference_with_floor(const Tensor& want, const Tensor& got, const Tolerance& tolerance, double floor) {
  if (want.type() != got.type()) return unlike(fmt::format("{} became {}", want.type().text(), got.type().text()));
  if (want == got) return {};
  if (!is_float(want.dtype())) return unlike("its elements differ", Fault::values);
  const double share = default_share(want.dtype());
  // The commonest type is read in place: a wider copy of a large image takes longer than the layer that made it.
  if (want.dtype() == DataType::f32)
    return float_difference(want.view<float>(), got.view<float>(), share, tolerance, floor);
  return float_difference(want.values<double>(), got.values<double>(), share, tolerance, floor);
}

}  // namespace

Difference Difference::of_failure(const RuntimeFailure& failure) {
  return unlike(std::string("it does not run: ") + failure.what(), Fault::refused);
}

void Difference::merge(Difference other) {
  const double largest = std::max(error, other.error);
  if (other.excess > excess) *this = std::move(other);
  error = largest;
}

double magnitude_of(const Tensor& tensor) { return magnitude_among(tensor.values<double>()); }

double default_atol(const Tensor& tensor) {
  return is_float(tensor.dtype()) ? default_share(tensor.dtype()) * magnitude_of(tensor) : 0;
}

Difference difference(const Tensor& want, const Tensor& got, const Tolerance& tolerance) {
  return difference_with_floor(want, got, tolerance, 0);
}

Difference difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance,
                      const std::vector<double>& floors) {
  if (want.size() != got.size()) return unlike(fmt::format("{} outputs became {}", want.size(), got.size()));
  Difference worst;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const auto &wanted = want[i].parts, &found = got[i].parts;
    Difference output;
    if (wanted.size() != found.size())
      output = unlike(fmt::format("{} tensors became {}", wanted.size(), found.size()));
    for (std::size_t part = 0; part < std::min(wanted.size(), found.size()); ++part) {
      output.merge(difference_with_floor(wanted[part], found[part], tolerance, i < floors.size() ? floors[i] : 0));
    }
    if (!output.agrees()) output.cause = fmt::format("output '{}': {}", want[i].name, output.cause);
    worst.merge(std::move(output));
  }
  return worst;
}

}  // namespace equigraph
