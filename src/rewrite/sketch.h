#pragma once

#include <initializer_list>
#include <random>

#include "ops/builder.h"

namespace equigraph {

/// Draws a small graph from seeded choices: an instance on which a rule is checked. A draw that throws `IllFormed` is
/// simply not an instance.
class Sketch : public Builder {
 public:
  /// Inputs and weights have the element type `dtype`. The verifier varies it for rules of `Domain::any`.
  Sketch(Graph& graph, std::uint32_t seed, DataType dtype = DataType::f32)
      : Builder(graph), random_(seed), dtype_(dtype) {}

  /// From `low` to `high`, both included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  Ints between(std::int64_t low, std::int64_t high, std::size_t count);
  bool one_in(int odds) { return between(1, odds) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Ints permutation(std::int64_t rank);

  /// A new input.
  ValueId data(const Ints& dims);
  /// A constant of small multiples of 1/4 (or small integers), none of them zero, which are exact in any arithmetic.
  ValueId weight(const Ints& dims);
  /// The same, all positive.
  ValueId positive(const Ints& dims);

 private:
  ValueId drawn(const Ints& dims, bool any_sign);

  std::mt19937 random_;
  DataType dtype_;
};

}  // namespace equigraph
