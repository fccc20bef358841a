#include "verify/exact.h"

#include <array>
#include <cmath>
#include <limits>

#include "ops/dense.h"
#include "support/hash.h"

namespace equigraph {
namespace {

// Not 2^61 - 1, under which powers of two, and so floats, would repeat every 61 steps.
constexpr std::uint64_t gap = 229, low_bits = (1ULL << 61) - 1, prime = low_bits + 1 - gap;
constexpr std::uint64_t plus_infinity = prime, minus_infinity = prime + 1, not_a_number = prime + 2;
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

std::uint64_t reduced(std::uint64_t sum) { return sum >= prime ? sum - prime : sum; }

std::uint64_t times(std::uint64_t a, std::uint64_t b) {
  __uint128_t wide = static_cast<__uint128_t>(a) * b;
  wide = (wide >> 61) * gap + (wide & low_bits);
  return reduced(static_cast<std::uint64_t>(wide >> 61) * gap + (static_cast<std::uint64_t>(wide) & low_bits));
}

std::uint64_t raised(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent > 0; exponent >>= 1, base = times(base, base)) {
    if (exponent & 1) result = times(result, base);
  }
  return result;
}

std::uint64_t residue_of(double value) {
  constexpr int digits = std::numeric_limits<double>::digits;
  if (!std::isfinite(value)) return std::isnan(value) ? not_a_number : value > 0 ? plus_infinity : minus_infinity;
  int exponent = 0;
  const auto mantissa = static_cast<std::uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), digits));
  exponent -= digits;
  const std::uint64_t size = times(mantissa, raised(exponent < 0 ? (prime + 1) / 2 : 2, std::abs(exponent)));
  return value < 0 ? reduced(prime - size) : size;
}

std::uint64_t hashed(Fn fn, std::uint64_t a, std::uint64_t b = 0) {
  return Hash().add(a).add(b).add(static_cast<std::uint64_t>(fn)).value() % prime;
}

/// A seemingly random permutation of the residues, or its inverse, that commutes with negation.
std::uint64_t scrambled(std::uint64_t residue, bool backwards = false) {
  constexpr int half_width = 30, rounds = 3;
  constexpr std::uint64_t mask = (1ULL << half_width) - 1;
  if (residue > prime / 2) return prime - scrambled(prime - residue, backwards);
  if (residue == 0) return 0;
  do {  // A Feistel network, applied until it leads back among the positive residues.
    for (int step = 0; step < rounds; ++step) {
      const int round = backwards ? rounds - 1 - step : step, shift = round % 2 * half_width;
      residue ^= (hashed(Fn::exp, residue >> shift & mask, round) & mask) << (half_width - shift);
    }
  } while (residue == 0 || residue > prime / 2);
  return residue;
}

std::uint64_t over(std::uint64_t a, std::uint64_t b) { return times(a, raised(b, prime - 2)); }

/// What stands for the function's value. It keeps these laws, and no others: how the value at -x follows from that at
/// x, that log undoes exp, and how tanh follows from exp. So exp(x) is (1 + t) / (1 - t), where t is x scrambled.
std::uint64_t opaque_residue(Fn fn, std::uint64_t x) {
  switch (fn) {
    case Fn::exp: return over(reduced(1 + scrambled(x)), reduced(prime + 1 - scrambled(x)));
    case Fn::log: return scrambled(over(reduced(x + prime - 1), reduced(x + 1)), true);
    case Fn::softplus: return opaque_residue(Fn::log, reduced(1 + opaque_residue(Fn::exp, x)));
    case Fn::tanh: return over(times(2, scrambled(x)), reduced(1 + times(scrambled(x), scrambled(x))));
    case Fn::sqrt: return hashed(fn, x);
    default:
      if (x <= prime / 2) return hashed(fn, x);
      return fn == Fn::cos ? hashed(fn, prime - x) : reduced(prime - hashed(fn, prime - x));
  }
}

/// The approximation, without its rounding error if the number is an integer.
double snapped(const Exact& number) {
  const double nearest = std::round(number.approximation());
  return Exact(nearest) == number ? nearest : number.approximation();
}

struct Exacts : ArrayData {
  Exacts(Type array_type, std::vector<Exact> all) : ArrayData(std::move(array_type)), elements(std::move(all)) {}
  std::vector<Exact> elements;
};

class ExactAlgebra : public Algebra {
 public:
  Array constant(const Tensor& tensor) override {
    const std::vector<double> values = tensor.values<double>();
    return made(tensor.type(), {values.begin(), values.end()});
  }

  Array map(Fn fn, std::span<const Array> operands) override {
    const Type type = map_type(fn, operands);
    std::vector<Array> full;
    for (const Array& operand : operands) full.push_back(broadcast_to(operand, type.shape));
    const auto a = span_of(full.front()), b = span_of(full[full.size() / 2]), c = span_of(full.back());
    std::vector<Exact> result(a.size());
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = Exact::apply(fn, a[i], b[i], c[i]);
    if (fn == Fn::div && !is_float(type.dtype)) {
      for (Exact& element : result) element = Exact(std::trunc(snapped(element)));
    }
    return made(type, std::move(result));
  }

  Array cast(const Array& array, DataType to) override {
    const Type& from = array->type;
    if (is_float(to) && (!is_float(from.dtype) || bit_width(to) >= bit_width(from.dtype))) {
      return made({to, from.shape}, exact_elements(array));
    }
    std::vector<double> values(span_of(array).size());
    std::ranges::transform(span_of(array), values.begin(), snapped);
    return constant(Tensor::of(to, sizes(from.shape), std::move(values)));
  }

  Array view(const Array& array, const Shape& shape, std::span<const Coordinate> coordinates) override {
    return made({array->type.dtype, shape},
                dense::view(span_of(array), sizes(array->type.shape), sizes(shape), coordinates));
  }

  Array reshape(const Array& array, const Shape& shape) override {
    return shape == array->type.shape ? array : made({array->type.dtype, shape}, exact_elements(array));
  }

  Array concat(std::span<const Array> parts, int axis) override {
    std::vector<std::span<const Exact>> spans(parts.size());
    std::ranges::transform(parts, spans.begin(), span_of);
    const Type type = concat_type(parts, axis);
    return made(type, dense::concat(spans, product(std::span(type.shape).first(axis)).size()));
  }

  Array take(const Array& array, const Array& indices, int axis) override {
    Ints places;
    for (const Exact& index : span_of(indices)) places.push_back(std::llround(index.approximation()));
    return made(take_type(array->type, indices->type, axis),
                dense::take(span_of(array), sizes(array->type.shape), places, axis));
  }

  Array reduce(Fn fn, const Array& array) override {
    Type type = array->type;
    type.shape.pop_back();
    return made(type, dense::reduce(span_of(array), product(type.shape).size(),
                                    [&](const Exact& a, const Exact& b) { return Exact::apply(fn, a, b, b); }));
  }

  Array contract(const Array& a, const Array& b) override {
    Type type = a->type;
    type.shape.back() = b->type.dim(-1);
    return made(type, dense::contract(span_of(a), sizes(a->type.shape), span_of(b), type.dim(-1).size()));
  }

 private:
  static std::span<const Exact> span_of(const Array& array) { return exact_elements(array); }
  static Array made(Type type, std::vector<Exact> elements) {
    return std::make_shared<const Exacts>(std::move(type), std::move(elements));
  }
};

}  // namespace

Exact::Exact(double value) : residue_(residue_of(value)), shadow_(value) {}

Exact::Exact(std::uint64_t residue, double shadow, bool opaque)
    : residue_(residue), shadow_(residue == 0 ? 0 : shadow), opaque_(opaque) {}

bool Exact::is_finite() const { return residue_ < prime; }

double Exact::stand_in() const { return !is_finite() ? shadow_ : residue_ == 0 ? 0 : std::copysign(1, shadow_); }

Exact operator+(const Exact& a, const Exact& b) {
  if (!a.is_finite() || !b.is_finite()) return Exact(a.stand_in() + b.stand_in());
  return {reduced(a.residue_ + b.residue_), a.shadow_ + b.shadow_, a.opaque_ || b.opaque_};
}

Exact operator*(const Exact& a, const Exact& b) {
  if (!a.is_finite() || !b.is_finite()) return Exact(a.stand_in() * b.stand_in());
  return {times(a.residue_, b.residue_), a.shadow_ * b.shadow_, a.opaque_ || b.opaque_};
}

bool Exact::is_near(const Exact& other) const {
  constexpr double tolerance = 1e-9;
  if (!is_finite() || !other.is_finite()) return *this == other;
  const double scale = std::max({std::abs(shadow_), std::abs(other.shadow_), opaque_ || other.opaque_ ? 1.0 : 0.0});
  return !(std::abs(shadow_ - other.shadow_) > tolerance * scale);  // Also if an approximation has overflowed.
}

bool Exact::less(const Exact& other) const {
  if (*this == other) return false;
  if (!is_finite() || !other.is_finite()) return stand_in() < other.stand_in();
  if (is_near(other)) throw TooClose();
  return shadow_ < other.shadow_;
}

Exact Exact::inverse() const {
  if (residue_ == 0 || !is_finite()) return Exact(std::isinf(shadow_) ? 0 : nan);
  // A whole tensor is often divided by one number.
  thread_local std::array<std::uint64_t, 2> last{1, 1};
  if (last[0] != residue_) last = {residue_, raised(residue_, prime - 2)};
  return {last[1], 1 / shadow_, opaque_};
}

Exact Exact::power(const Exact& exponent) const {
  const double by = snapped(exponent), value = std::pow(shadow_, by);
  if (!is_finite() || !exponent.is_finite() || std::isnan(value)) return Exact(value);
  if (by == 0.5) return apply(Fn::sqrt, *this, *this, *this);
  if (by != std::trunc(by) || std::abs(by) > 1e9) {
    return residue_ == 0 ? Exact(by > 0 ? 0 : nan) : Exact(hashed(Fn::pow, residue_, exponent.residue_), value, true);
  }
  const Exact whole(raised(residue_, std::llround(std::abs(by))), std::pow(shadow_, std::abs(by)), opaque_);
  return by < 0 ? whole.inverse() : whole;
}

Exact Exact::transcendental(Fn fn, double (*function)(double)) const {
  const double value = function(shadow_);
  if (!is_finite() || (residue_ == 0 && fn != Fn::softplus) || (std::isnan(value) && less({}))) return Exact(value);
  if (fn == Fn::log && residue_ == 1) return {};
  if (const Exact root(static_cast<float>(value)); fn == Fn::sqrt && root * root == *this) return root;
  return {opaque_residue(fn, residue_), value, true};
}

Exact Exact::apply(Fn fn, const Exact& a, const Exact& b, const Exact& c) {
  static const Exact zero, one(1);
  switch (fn) {
    case Fn::neg: return a.is_finite() ? Exact(reduced(prime - a.residue_), -a.shadow_, a.opaque_) : Exact(-a.shadow_);
    case Fn::sqrt: return a.transcendental(fn, [](double x) { return std::sqrt(x); });
    case Fn::exp: return a.transcendental(fn, [](double x) { return std::exp(x); });
    case Fn::log: return a.transcendental(fn, [](double x) { return std::log(x); });
    case Fn::softplus: return a.transcendental(fn, softplus);
    case Fn::tanh: return a.transcendental(fn, [](double x) { return std::tanh(x); });
    case Fn::erf: return a.transcendental(fn, [](double x) { return std::erf(x); });
    case Fn::sin: return a.transcendental(fn, [](double x) { return std::sin(x); });
    case Fn::cos: return a.transcendental(fn, [](double x) { return std::cos(x); });
    case Fn::floor: {
      const Exact nearest(std::round(a.shadow_));
      return a.less(nearest) ? nearest + Exact(-1) : nearest;
    }
    case Fn::is_nan: return a.residue_ == not_a_number ? one : zero;
    case Fn::add: return a + b;
    case Fn::sub: return a + apply(Fn::neg, b, b, b);
    case Fn::mul: return a * b;
    case Fn::div: return a * b.inverse();
    case Fn::pow: return a.power(b);
    case Fn::max: return a.less(b) || b.residue_ == not_a_number ? b : a;
    case Fn::min: return b.less(a) || b.residue_ == not_a_number ? b : a;
    case Fn::equal:
      if (a != b && (a.opaque_ || b.opaque_) && a.is_near(b)) throw TooClose();
      return a == b && a.residue_ != not_a_number ? one : zero;
    case Fn::less: return a.less(b) ? one : zero;
    case Fn::select: return a != zero ? b : c;
  }
  return {};
}

Algebra& exact_algebra() {
  static ExactAlgebra algebra;
  return algebra;
}

const std::vector<Exact>& exact_elements(const Array& array) { return static_cast<const Exacts&>(*array).elements; }

}  // namespace equigraph
