#pragma once

// The tables of Winograd's minimal filtering, which the rules build from and the verifier proves.

#include <span>
#include <vector>

#include "ir/type.h"

namespace equigraph {

/// F(tile, taps): `tile` neighbouring results of a filter `g` on the data `d`, as `output ((filter g / divisors) *
/// (input d))`. Each row of `input` and `filter`, and each column of `output`, belongs to one product.
struct MinimalFilter {
  /// The point p/q, at which polynomials are evaluated. Infinity is 1/0.
  struct Point {
    std::int64_t p, q;
  };
  /// It takes one product for each point.
  MinimalFilter(std::span<const Point> points, std::int64_t tile);

  std::int64_t tile() const { return std::ssize(output); }
  std::int64_t taps() const { return std::ssize(filter[0]); }

  std::vector<Ints> input, filter, output;
  Ints divisors;
};

}  // namespace equigraph
