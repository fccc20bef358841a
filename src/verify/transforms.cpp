#include "verify/transforms.h"

#include <fmt/format.h>

#include <cstdlib>
#include <numeric>

namespace equigraph {

// Each result is bilinear in the data and the taps, so it is right for all of them if each of its coefficients is.
std::string fault_of(const MinimalFilter& tables) {
  const std::string name = fmt::format("F({}, {})", tables.tile(), tables.taps());
  bool is_exact = true;
  const auto entry = [&](std::int64_t value) { return is_exact &= std::abs(value) <= 1 << 24, value; };
  const auto times = [&](std::int64_t a, std::int64_t b) { return is_exact &= !__builtin_mul_overflow(a, b, &a), a; };
  std::int64_t denominator = 1;
  for (const std::int64_t divisor : tables.divisors) {
    if (divisor == 0) return name + " divides by zero";
    denominator = times(denominator, entry(divisor) / std::gcd(denominator, divisor));
  }
  for (std::int64_t result = 0; result < tables.tile(); ++result) {
    for (std::int64_t tap = 0; tap < tables.taps(); ++tap) {
      for (std::int64_t place = 0; place < tables.tile() + tables.taps() - 1; ++place) {
        std::int64_t sum = 0;
        for (std::size_t k = 0; k < tables.divisors.size(); ++k) {
          const std::int64_t term = times(times(entry(tables.output[result][k]), entry(tables.filter[k][tap])),
                                          times(entry(tables.input[k][place]), denominator / tables.divisors[k]));
          is_exact &= !__builtin_add_overflow(sum, term, &sum);
        }
        if (!is_exact) return name + " has numbers that are too large to be exact";
        if (sum == (place == result + tap ? denominator : 0)) continue;
        return fmt::format("in {}, result {} takes tap {} times input {} with the factor {}/{}", name, result, tap,
                           place, sum, denominator);
      }
    }
  }
  return "";
}

}  // namespace equigraph
