#pragma once

// How large a tensor's elements are, found without computing any large tensor.

#include <limits>
#include <span>
#include <unordered_map>

#include "ir/constant.h"

namespace equigraph {

struct Magnitude {
  double typical = 0;  ///< The root mean square.
  double largest = 0;  ///< Infinite if an element is not finite.
  /// Of the elements that are not zero. It is known for small constants alone, and is otherwise infinite.
  double smallest = std::numeric_limits<double>::infinity();
};

/// An estimate for a call's result, whose operands are taken to be independent. Nothing if it is not linear arithmetic.
std::optional<Magnitude> magnitude_after(const Call& call, std::span<const Magnitude> operands);

/// Up to `count` elements from all over a computable tensor.
std::vector<double> sample_of(const Tensor& tensor, std::int64_t count);

/// Measures constants before their final rounding. Small ones are computed, and large ones are estimated.
class Magnitudes {
 public:
  /// `constant` must outlive this.
  Magnitude operator()(const Constant& constant);

 private:
  bool is_small(const Constant& constant);

  std::unordered_map<const Constant*, Magnitude> known_;
  std::unordered_map<const Constant*, bool> is_small_;
};

/// The magnitude of the elements, all of which are computed.
Magnitude measured(const Constant& constant);

}  // namespace equigraph
