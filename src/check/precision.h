#pragma once

// Judging a model in a precision whose rounding alone is beyond the tolerance, such as TF32 or float16.

#include <vector>

#include "check/difference.h"
#include "ir/graph.h"

namespace equigraph {

/// Whether a node computes a value of float16 or bfloat16.
bool has_half_precision(const Graph& graph);

enum class Rounding : std::uint8_t {
  none,
  /// Each result is rounded to the type that it had, as a GPU does. The CPU provider keeps float32 between nodes.
  every_result,
};

/// These give float32 for every float16 and bfloat16.
Model widened(const Model& model, Rounding rounding);
Feed widened(Feed feed);
Outputs widened(Outputs outputs);

/// Whether `got` is further from the reference than a lower precision explains, or cannot be held against it at all.
bool is_beyond_rounding(const Outputs& reference, const Outputs& got, const Tolerance& tolerance,
                        const std::vector<double>& floors);

/// Sums up how far the original and a result are from the float32 reference, over several sets of inputs.
class ErrorTally {
 public:
  explicit ErrorTally(Tolerance tolerance) : tolerance_(tolerance) {}

  /// Returns the result's largest error on these inputs.
  double add(const Outputs& reference, const Outputs& original, const Outputs& result,
             const std::vector<double>& floors);
  /// They differ if an output of the result is out of tolerance, and has more than twice the original's error. Errors
  /// are compared as root mean squares, which chance moves less than it does the largest.
  Difference verdict() const;
  /// The original's largest error.
  double own_error() const { return own_error_; }

 private:
  struct Sums {
    double original = 0, result = 0;
    Difference worst;
  };
  Tolerance tolerance_;
  std::vector<Sums> outputs_;
  double own_error_ = 0;
};

}  // namespace equigraph
