#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "ir/tensor.h"

namespace equigraph {

/// A tensor of some kind of scalar. Each algebra derives its own.
struct ArrayData {
  explicit ArrayData(Type array_type) : type(std::move(array_type)) {}
  ArrayData(const ArrayData&) = delete;
  ArrayData& operator=(const ArrayData&) = delete;
  virtual ~ArrayData() = default;

  Type type;
};
using Array = std::shared_ptr<const ArrayData>;

/// Functions of scalars. Booleans are 0 and 1. `max` and `min` pass a NaN on. Integer division truncates.
enum class Fn : std::uint8_t {
  // One operand.
  neg,
  sqrt,
  exp,
  log,
  softplus,  ///< log(1 + exp(x)), without its overflow and cancellation.
  tanh,
  erf,
  sin,
  cos,
  floor,
  is_nan,
  // Two.
  add,
  sub,
  mul,
  div,
  pow,
  max,
  min,
  equal,
  less,
  // Three: a condition, the value if it holds, and the value if not.
  select,
};

double softplus(double x);

/// Where a view reads along one axis of its source: `offset` plus the view's indices times their steps.
struct Coordinate {
  struct Step {
    int axis;  ///< Of the view.
    std::int64_t step = 1;
  };
  std::vector<Step> steps;
  Dim offset = 0;
};

/// The few operations on whole tensors in which every operator's meaning is written.
///
/// An algebra decides what a scalar is: a float when folding constants, an exact number or a solver's term when
/// verifying. So all of them share one definition of each operator.
class Algebra {
 public:
  virtual ~Algebra() = default;

  virtual Array constant(const Tensor& tensor) = 0;
  /// Applies `fn` elementwise, with broadcasting. The result has the type that `map_type` gives.
  virtual Array map(Fn fn, std::span<const Array> operands) = 0;
  virtual Array cast(const Array& array, DataType to) = 0;
  /// Reads `array` at one coordinate for each of its axes. Every read is in range.
  virtual Array view(const Array& array, const Shape& shape, std::span<const Coordinate> coordinates) = 0;
  /// The same elements in row-major order.
  virtual Array reshape(const Array& array, const Shape& shape) = 0;
  virtual Array concat(std::span<const Array> parts, int axis) = 0;
  /// ONNX's Gather. Negative indices count from the back.
  virtual Array take(const Array& array, const Array& indices, int axis) = 0;
  /// Folds the last axis away with `add`, `max` or `min`.
  virtual Array reduce(Fn fn, const Array& array) = 0;
  /// The product of [..., m, k] and [..., k, n], whose leading extents are equal.
  virtual Array contract(const Array& a, const Array& b) = 0;
  /// By default a view, which takes any extent that is not the number 1 to be the target's.
  virtual Array broadcast_to(const Array& array, const Shape& shape);

  // Shorthands, in terms of the above.
  Array apply(Fn fn, std::initializer_list<Array> operands) { return map(fn, {operands.begin(), operands.size()}); }
  /// A scalar with the element type of `like`.
  Array number(double value, const Array& like) { return constant(Tensor::scalar(like->type.dtype, value)); }
  Array transpose(const Array& array, const Ints& perm);
  Array slice(const Array& array, int axis, const Dim& start, const Dim& count, std::int64_t step = 1);
  /// `pads` holds the amount before each axis, then the amount after each.
  Array pad(Array array, const Ints& pads, const Array& fill);
  /// Folds `axes`, which are ascending, and keeps each with extent 1.
  Array reduce_axes(Fn fn, const Array& array, const Ints& axes);
};

/// The type of `map(fn, operands)`. Throws `IllFormed` if the operands do not broadcast.
Type map_type(Fn fn, std::span<const Array> operands);
/// The types of `concat` and `take`.
Type concat_type(std::span<const Array> parts, int axis);
Type take_type(Type array, const Type& indices, int axis);

}  // namespace equigraph
