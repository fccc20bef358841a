#include "rewrite/magnitude.h"

#include <algorithm>
#include <cmath>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"

namespace equigraph {
namespace {

constexpr std::int64_t small_count = 4096;

Magnitude magnitude_of_values(const std::vector<double>& values) {
  Magnitude result;
  double squares = 0;
  for (const double value : values) {
    const double size = std::isnan(value) ? INFINITY : std::abs(value);
    squares += size * size;
    result.largest = std::max(result.largest, size);
    if (size > 0) result.smallest = std::min(result.smallest, size);
  }
  result.typical = std::sqrt(squares / static_cast<double>(std::max<std::size_t>(values.size(), 1)));
  return result;
}

/// A half overflows easily, so no outlier may be missed. Without their signs, floats are ordered as their bits are.
double largest_half(const Tensor& tensor) {
  std::uint16_t bits = 0;
  for (const std::uint16_t element : tensor.view<std::uint16_t>())
    bits = std::max<std::uint16_t>(bits, element & 0x7fff);
  const Tensor largest(tensor.dtype(), {}, SharedBytes::own(std::string(reinterpret_cast<const char*>(&bits), 2)));
  return magnitude_of_values(largest.values<double>()).largest;
}

double count_of(const Type& type) {
  return static_cast<double>(std::max<std::int64_t>(product(type.shape).sample().value_or(1), 1));
}

Magnitude sum(const Magnitude& a, const Magnitude& b) {
  return {std::hypot(a.typical, b.typical), a.largest + b.largest};
}

Magnitude sum_of_products(const Magnitude& a, const Magnitude& b, double terms) {
  return {a.typical * b.typical * std::sqrt(terms), a.largest * b.largest * terms};
}

/// Of a Concat, or of a Pad, which adds zeros.
Magnitude joined(const Call& call, std::span<const Magnitude> parts) {
  Magnitude result;
  double squares = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    squares += parts[i].typical * parts[i].typical * count_of(call.inputs[i]);
    result.largest = std::max(result.largest, parts[i].largest);
  }
  result.typical = std::sqrt(squares / count_of(call.results[0]));
  return result;
}

}  // namespace

std::optional<Magnitude> magnitude_after(const Call& call, std::span<const Magnitude> operands) {
  const Op& op = *call.op;
  const Magnitude& first = operands[0];
  switch (op.facts.magnitude) {
    case MagnitudeLaw::copy: return first;
    case MagnitudeLaw::join: return joined(call, operands);
    case MagnitudeLaw::sum: return sum(first, operands[1]);
    case MagnitudeLaw::product: return sum_of_products(first, operands[1], 1);
    case MagnitudeLaw::quotient:
      if (!std::isfinite(operands[1].smallest)) return std::nullopt;
      return sum_of_products(first, {1 / operands[1].typical, 1 / operands[1].smallest}, 1);
    case MagnitudeLaw::total:
      return sum_of_products(first, {1, 1}, count_of(call.inputs[0]) / count_of(call.results[0]));
    case MagnitudeLaw::contraction:
      return sum(sum_of_products(first, operands[1], op.work(call) / 2),
                 operands.size() > 2 ? operands[2] : Magnitude{});
    default: return std::nullopt;
  }
}

std::vector<double> sample_of(const Tensor& tensor, std::int64_t count) {
  constexpr std::int64_t prime_step = 2654435761;
  if (tensor.count() <= count) return tensor.values<double>();
  const std::size_t width = bit_width(tensor.dtype()) / 8;
  std::string bytes;
  for (std::int64_t i = 0; i < count; ++i)
    bytes += tensor.bytes().substr(i * prime_step % tensor.count() * width, width);
  return Tensor(tensor.dtype(), {count}, SharedBytes::own(std::move(bytes))).values<double>();
}

Magnitude measured(const Constant& constant) {
  return magnitude_of_values(evaluate_unrounded(constant, DataType::f64).values<double>());
}

Magnitude Magnitudes::operator()(const Constant& constant) {
  if (const auto found = known_.find(&constant); found != known_.end()) return found->second;
  if (is_small(constant)) return known_[&constant] = measured(constant);
  if (constant.tensor) {
    const Magnitude sampled = magnitude_of_values(sample_of(*constant.tensor, small_count / 4));
    return known_[&constant] = {sampled.typical,
                                is_half(constant.type.dtype) ? largest_half(*constant.tensor) : sampled.largest};
  }
  std::vector<Magnitude> operands;
  for (const ConstantPtr& operand : constant.operands) operands.push_back((*this)(*operand));
  const auto estimate = magnitude_after(constant.call, operands);
  return known_[&constant] = estimate ? *estimate : measured(constant);
}

bool Magnitudes::is_small(const Constant& constant) {
  if (const auto found = is_small_.find(&constant); found != is_small_.end()) return found->second;
  const bool small = count_of(constant.type) <= small_count &&
                     std::ranges::all_of(constant.operands, [&](const ConstantPtr& each) { return is_small(*each); });
  return is_small_[&constant] = small;
}

}  // namespace equigraph
