#include "check/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace equigraph {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Difference unlike(std::string cause) { return {0, 0, infinity, std::move(cause)}; }

}  // namespace

Difference Difference::of_failure(const RuntimeFailure& failure) {
  return unlike(std::string("it does not run: ") + failure.what());
}

void Difference::merge(Difference other) {
  const double largest = std::max(error, other.error);
  if (other.excess > excess) *this = std::move(other);
  error = largest;
}

Difference difference(const Tensor& want, const Tensor& got, const Tolerance& tolerance) {
  if (want.type() != got.type()) return unlike(fmt::format("{} became {}", want.type().text(), got.type().text()));
  if (want == got) return {};
  if (!is_float(want.dtype())) return unlike("its elements differ");
  const auto wanted = want.values<double>(), found = got.values<double>();
  Difference result;
  for (const double value : wanted)
    result.magnitude = std::max(result.magnitude, std::isfinite(value) ? std::abs(value) : 0);
  constexpr double least_magnitude = 1e-3;
  const double share = want.dtype() == DataType::f16 ? 1e-2 : want.dtype() == DataType::f32 ? 1e-4 : 1e-9;
  const double rtol = tolerance.rtol.value_or(share);
  const double atol = tolerance.atol.value_or(share * std::max(result.magnitude, least_magnitude));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
    if (!std::isfinite(wanted[i]) || !std::isfinite(found[i]))
      return unlike(fmt::format("{:g} became {:g}", wanted[i], found[i]));
    const double error = std::abs(wanted[i] - found[i]);
    result.error = std::max(result.error, error);
    result.excess = std::max(result.excess, error / (atol + rtol * std::abs(wanted[i])));
  }
  if (result.excess > 1)
    result.cause = fmt::format("an error of {:.3g} on values up to {:.3g}", result.error, result.magnitude);
  return result;
}

Difference difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance) {
  if (want.size() != got.size()) return unlike(fmt::format("{} outputs became {}", want.size(), got.size()));
  Difference worst;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const auto &wanted = want[i].parts, &found = got[i].parts;
    Difference output;
    if (wanted.size() != found.size())
      output = unlike(fmt::format("{} tensors became {}", wanted.size(), found.size()));
    for (std::size_t part = 0; part < std::min(wanted.size(), found.size()); ++part) {
      output.merge(difference(wanted[part], found[part], tolerance));
    }
    if (!output.agrees()) output.cause = fmt::format("output '{}': {}", want[i].name, output.cause);
    worst.merge(std::move(output));
  }
  return worst;
}

}  // namespace equigraph
