#pragma once

#include <algorithm>

#include "ops/dense.h"
#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {

/// One side of a product: a stack of row-major matrices, each of which is transposed on reading if `transposed`.
struct Stack {
  Operand tensor;
  Ints dims, strides;  ///< Batch axes, then rows and columns as stored. Only the last stride has to be 1.
  bool transposed;

  Stack(const Operand& x, const Ints& as, bool transpose)
      : tensor(x), dims(as), strides(dense::strides_of(as)), transposed(transpose) {}

  std::int64_t rows() const { return dims.end()[transposed ? -1 : -2]; }
  std::int64_t columns() const { return dims.end()[transposed ? -2 : -1]; }
  Ints batch() const { return {dims.begin(), dims.end() - 2}; }
  Ints batch_strides(const Ints& to) const {
    Ints result(to.size() + 2 - dims.size(), 0);
    for (std::size_t axis = 0; axis + 2 < dims.size(); ++axis) result.push_back(dims[axis] == 1 ? 0 : strides[axis]);
    return result;
  }
  /// The runtime's `transBatch`: the first axis holds the rows.
  void take_rows_from_first_axis() {
    for (Ints* list : {&dims, &strides}) std::rotate(list->begin(), list->begin() + 1, list->end() - 1);
  }
};

struct Addend {
  Operand matrix{};
  float beta = 0;
};

/// The result has the batch axes, then rows and columns.
Operand multiply(Site& site, Stack x, Stack w, float alpha, const Addend& addend = {});

}  // namespace equigraph::cuda
