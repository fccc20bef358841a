#include "ops/algebra.h"

#include <algorithm>
#include <cmath>

#include "ops/op.h"

namespace equigraph {

Array Algebra::broadcast_to(const Array& array, const Shape& shape) {
  const Shape& from = array->type.shape;
  if (from == shape) return array;
  std::vector<Coordinate> coordinates(from.size());
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != 1) coordinates[axis].steps = {{static_cast<int>(axis + shape.size() - from.size())}};
  }
  return view(array, shape, coordinates);
}

Array Algebra::transpose(const Array& array, const Ints& perm) {
  if (std::ranges::is_sorted(perm)) return array;
  std::vector<Coordinate> coordinates(perm.size());
  for (int axis = 0; axis < std::ssize(perm); ++axis) coordinates[perm[axis]].steps = {{axis}};
  return view(array, permuted(array->type.shape, perm), coordinates);
}

Array Algebra::slice(const Array& array, int axis, const Dim& start, const Dim& count, std::int64_t step) {
  Shape shape = array->type.shape;
  shape[axis] = count;
  std::vector<Coordinate> coordinates;
  coordinates.reserve(shape.size());
  for (int each = 0; each < std::ssize(shape); ++each) coordinates.push_back({{{each}}});
  coordinates[axis] = {{{axis, step}}, start};
  return view(array, shape, coordinates);
}

Array Algebra::pad(Array array, const Ints& pads, const Array& fill) {
  const int rank = array->type.rank();
  for (int axis = 0; axis < rank; ++axis) {
    if (pads[axis] == 0 && pads[rank + axis] == 0) continue;
    Shape before = array->type.shape, after = before;
    before[axis] = pads[axis];
    after[axis] = pads[rank + axis];
    array = concat(std::vector{broadcast_to(fill, before), array, broadcast_to(fill, after)}, axis);
  }
  return array;
}

Array Algebra::reduce_axes(Fn fn, const Array& array, const Ints& axes) {
  Ints perm;
  Shape kept = array->type.shape;
  for (int axis = 0; axis < array->type.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) perm.push_back(axis);
  }
  perm.insert(perm.end(), axes.begin(), axes.end());
  Array result = transpose(array, perm);
  for (const std::int64_t axis : axes) {
    result = reduce(fn, result);
    kept[axis] = 1;
  }
  return reshape(result, kept);
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

Type map_type(Fn fn, std::span<const Array> operands) {
  const bool is_test = fn == Fn::equal || fn == Fn::less || fn == Fn::is_nan;
  Type type{is_test ? DataType::boolean : operands[fn == Fn::select ? 1 : 0]->type.dtype, {}};
  for (const Array& operand : operands) type.shape = broadcast_shapes(type.shape, operand->type.shape);
  return type;
}

Type concat_type(std::span<const Array> parts, int axis) {
  Type type = parts[0]->type;
  for (const Array& part : parts.subspan(1)) type.shape[axis] = type.shape[axis] + part->type.shape[axis];
  return type;
}

Type take_type(Type array, const Type& indices, int axis) {
  array.shape.insert(array.shape.erase(array.shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return array;
}

}  // namespace equigraph
