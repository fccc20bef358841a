#include "rewrite/minimal_filter.h"

namespace equigraph {
namespace {

Ints powers_of(MinimalFilter::Point point, std::int64_t count) {
  Ints powers(count, 1);
  for (std::int64_t i = 0; i < count; ++i) {
    for (std::int64_t k = 1; k < count; ++k) powers[i] *= k <= i ? point.p : point.q;
  }
  return powers;
}

}  // namespace

// Lagrange's interpolation: a row of `input` is the polynomial that vanishes at all the other points, and its divisor
// is that polynomial's value at its own.
MinimalFilter::MinimalFilter(std::span<const Point> points, std::int64_t tile) : output(tile) {
  for (const Point& own : points) {
    Ints& row = input.emplace_back(points.size());
    std::int64_t& value = divisors.emplace_back(row[0] = 1);
    for (const Point& other : points) {
      if (&other == &own) continue;
      for (std::size_t i = row.size(); i-- > 0;) row[i] = (i > 0 ? other.q * row[i - 1] : 0) - other.p * row[i];
      value *= other.q * own.p - other.p * own.q;
    }
    filter.push_back(powers_of(own, std::ssize(points) + 1 - tile));
    for (std::size_t place = 0; const std::int64_t power : powers_of(own, tile)) output[place++].push_back(power);
  }
}

}  // namespace equigraph
