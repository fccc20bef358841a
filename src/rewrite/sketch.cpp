#include "rewrite/sketch.h"

#include <algorithm>

#include "ops/op.h"

namespace equigraph {

// The standard distributions differ between libraries, and a family should be the same everywhere.
std::int64_t Sketch::between(std::int64_t low, std::int64_t high) {
  require(low <= high, "there is nothing to choose from");
  return low + static_cast<std::int64_t>(random_() % (high - low + 1));
}

Ints Sketch::between(std::int64_t low, std::int64_t high, std::size_t count) {
  Ints values(count);
  std::ranges::generate(values, [&] { return between(low, high); });
  return values;
}

Ints Sketch::permutation(std::int64_t rank) {
  Ints perm = iota(rank);
  for (std::int64_t last = rank - 1; last > 0; --last) std::swap(perm[last], perm[between(0, last)]);
  return perm;
}

ValueId Sketch::data(const Ints& dims) { return input("x", {dtype_, to_shape(dims)}); }
ValueId Sketch::weight(const Ints& dims) { return drawn(dims, true); }
ValueId Sketch::positive(const Ints& dims) { return drawn(dims, false); }

ValueId Sketch::drawn(const Ints& dims, bool any_sign) {
  std::vector<float> values(product(dims));
  for (float& value : values) {
    value = static_cast<float>(between(1, 12)) / (is_float(dtype_) ? 4.0F : 1.0F);
    if (any_sign && one_in(2)) value = -value;
  }
  return constant(Tensor::of(dtype_, dims, std::move(values)));
}

}  // namespace equigraph
