#pragma once

// Bounds on the elements of masks and indices, which follow from how the graph computes them.

#include <limits>

#include "ir/graph.h"

namespace equigraph {

/// Booleans are 0 and 1. If either bound is finite, no element is NaN.
struct ValueRange {
  double low = -std::numeric_limits<double>::infinity(), high = std::numeric_limits<double>::infinity();

  bool is(double value) const { return low == value && high == value; }
};

struct RangeQuery {
  bool first_column = false;  ///< Only the elements at the first place along the last axis count.
  /// In arithmetic, integers that are inputs are taken to be 0 or 1, as in a mask. The bounds are then no proof.
  bool as_flags = false;
  bool without_infinities = false;  ///< Infinite constants count as 0.
};

ValueRange range_of(const Graph& graph, ValueId value, RangeQuery query = {});

}  // namespace equigraph
