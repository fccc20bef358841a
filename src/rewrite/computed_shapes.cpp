#include "rewrite/computed_shapes.h"

#include <algorithm>

#include "ops/known_values.h"
#include "ops/op.h"
#include "ops/shape_arithmetic.h"

namespace equigraph {
namespace {

ValueId number_of(Builder& b, std::int64_t number) { return b.constant(Tensor::ints({number}).reshaped({})); }

}  // namespace

ValueId add_typed(Builder& b, Node node, const Type& type) {
  const std::string name = b.graph()[node.input()].name + "/" + node.op_type;
  node.outputs = add_outputs(b.editable(), node, {name}, {type});
  return b.graph()[b.editable().add_node(std::move(node))].output();
}

Shape dims_of(const std::vector<Extent>& extents) {
  Shape shape(extents.size());
  std::ranges::transform(extents, shape.begin(), &Extent::dim);
  return shape;
}

ValueId list_of(Builder& b, const std::vector<Extent>& extents) {
  std::vector<ValueId> entries(extents.size());
  std::ranges::transform(extents, entries.begin(), [&](const Extent& extent) { return b.reshape(extent.value, {1}); });
  return b.concat(entries, 0);
}

Extent extent_of(Builder& b, ValueId x, int axis) {
  const Dim dim = b.type(x).dim(axis);
  if (dim.is_static()) return fixed_extent(b, dim.size());
  return {dim, b.op("Gather", {shape_of(b, x), number_of(b, axis)})};
}

ValueId shape_of(Builder& b, ValueId x) {
  return add_typed(b, {.op_type = "Shape", .inputs = {x}}, {DataType::i64, {b.type(x).rank()}});
}

ValueId extent_as_list(Builder& b, ValueId x, int axis) {
  constexpr int first_opset_with_bounds = 15;
  if (b.graph().opset() < first_opset_with_bounds) return b.gather(shape_of(b, x), 0, {axis});
  const Attributes bounds{{"start", std::int64_t{axis}}, {"end", std::int64_t{axis + 1}}};
  return add_typed(b, {.op_type = "Shape", .inputs = {x}, .attributes = bounds}, {DataType::i64, {1}});
}

Extent times(Builder& b, const Extent& extent, std::int64_t number) {
  return {extent.dim * number, times(b, extent.value, number)};
}

Extent fixed_extent(Builder& b, std::int64_t size) { return {size, number_of(b, size)}; }

ValueId plus(Builder& b, ValueId x, std::int64_t number) { return number == 0 ? x : b.add(x, number_of(b, number)); }

ValueId times(Builder& b, ValueId x, std::int64_t number) { return number == 1 ? x : b.mul(x, number_of(b, number)); }

ValueId over(Builder& b, ValueId x, std::int64_t number) {
  return number == 1 ? x : b.op("Div", {x, number_of(b, number)});
}

ValueId range_to(Builder& b, const Extent& count) {
  if (count.dim.is_static()) return b.constant(Tensor::ints(iota(count.dim.size())));
  require(b.graph().opset() >= 11, "Range needs opset 11");
  return add_typed(b, {.op_type = "Range", .inputs = {number_of(b, 0), count.value, number_of(b, 1)}},
                   {DataType::i64, {count.dim}});
}

ValueId reshape_to(Builder& b, ValueId x, const std::vector<Extent>& extents) {
  constexpr int first_opset_with_plain_zeros = 14;
  const Shape shape = dims_of(extents);
  if (reshape_target(b.shape(x), shape)) return b.reshape(x, shape);
  Node node{.op_type = "Reshape", .inputs = {x, list_of(b, extents)}};
  if (b.graph().opset() >= first_opset_with_plain_zeros) node.attributes["allowzero"] = std::int64_t{1};
  return add_typed(b, std::move(node), {b.type(x).dtype, shape});
}

ValueId reshape_batch(Builder& b, ValueId x, const std::vector<Extent>& rest) {
  Shape shape = dims_of(rest);
  shape.insert(shape.begin(), b.type(x).dim(0));
  if (reshape_target(b.shape(x), shape)) return b.reshape(x, shape);
  const ValueId target = b.concat({b.constant(Tensor::ints({0})), list_of(b, rest)}, 0);
  return add_typed(b, {.op_type = "Reshape", .inputs = {x, target}}, {b.type(x).dtype, shape});
}

ValueId reshape_middle(Builder& b, ValueId x, const std::vector<Extent>& middle) {
  Shape shape = b.shape(x);
  std::ranges::copy(dims_of(middle), shape.begin() + 1);
  if (reshape_target(b.shape(x), shape)) return b.reshape(x, shape);
  const ValueId copy = b.constant(Tensor::ints({0})), target = b.concat({copy, list_of(b, middle), copy}, 0);
  return add_typed(b, {.op_type = "Reshape", .inputs = {x, target}}, {b.type(x).dtype, shape});
}

ValueId on_other_operand(Builder& b, NodeId id, ValueId x) {
  const Node& old = b.graph()[id];
  Node node{.op_type = old.op_type, .inputs = old.inputs, .attributes = old.attributes};
  node.inputs[0] = x;
  return add_typed(b, std::move(node), Type(b.type(old.output())));
}

ValueId expanded(Builder& b, ValueId x, const std::vector<Extent>& extents) {
  const Shape shape = dims_of(extents);
  if (is_static(shape)) return b.op("Expand", {x}, {{"shape", sizes(shape)}});
  require(b.graph().opset() >= find_op("Expand")->since, "this opset has no Expand");
  return add_typed(b, {.op_type = "Expand", .inputs = {x, list_of(b, extents)}}, {b.type(x).dtype, shape});
}

ValueId cropped(Builder& b, ValueId x, const Ints& before, const Ints& after, const Shape& shape) {
  Ints axes, starts, ends;
  for (int axis = 0; axis < b.type(x).rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    axes.push_back(axis);
    starts.push_back(before[axis]);
    ends.push_back(after[axis] == 0 ? INT64_MAX : -after[axis]);
  }
  if (axes.empty()) return x;
  const Op* slice = find_op("Slice");
  const Call call =
      make_call(*slice, {b.type(x)}, {{"axes", axes}, {"starts", starts}, {"ends", ends}}, {b.graph().opset()});
  Type type = call.results[0];
  for (const std::int64_t axis : axes) type.shape[axis] = same_extent(shape[axis], type.shape[axis]);
  return add_typed(b, {"Slice", slice, {x}, call.attributes}, type);
}

ValueId first_along(Builder& b, ValueId x, int axis, const Extent& count) {
  if (b.type(x).dim(axis) == count.dim) return x;
  if (count.dim.is_static()) return b.slice(x, axis, 0, count.dim.size());
  require(b.graph().opset() >= 10, "a Slice with a computed end needs opset 10");
  Type type = b.type(x);
  type.shape[axis] = count.dim;
  const ValueId start = b.constant(Tensor::ints({0})), axes = b.constant(Tensor::ints({axis}));
  return add_typed(b, {.op_type = "Slice", .inputs = {x, start, list_of(b, {count}), axes}}, type);
}

ValueId never_empty(Builder& b, ValueId x) {
  require(b.graph().opset() >= 11, "a Pad with computed pads needs opset 11");
  Type type = b.type(x);
  for (Dim& extent : type.shape) extent = extent + 1 - at_most(extent, 1);
  const ValueId lacking = b.op("Cast", {b.op("Equal", {shape_of(b, x), number_of(b, 0)})},
                               {{"to", static_cast<std::int64_t>(DataType::i64)}});
  const ValueId pads = b.concat({b.constant(Tensor::ints(Ints(type.shape.size()))), lacking}, 0);
  return add_typed(b, {.op_type = "Pad", .inputs = {x, pads}}, type);
}

ValueId rows_like(Builder& b, ValueId x, ValueId like) {
  Type type = b.type(like);
  type.shape.back() = b.shape(x).back();
  const std::int64_t axes = type.rank() - 1;
  const ValueId starts = b.constant(Tensor::ints(Ints(axes))), ends = b.slice(shape_of(b, like), 0, 0, axes);
  return add_typed(b, {.op_type = "Slice", .inputs = {x, starts, ends, b.constant(Tensor::ints(iota(axes)))}}, type);
}

ValueId sum_of_type(Builder& b, ValueId x, ValueId y, const Type& type) {
  return add_typed(b, {"Add", find_op("Add"), {x, y}}, type);
}

ValueId at_load(Builder& b, std::string_view op_type, std::vector<ValueId> inputs) {
  const Op* op = find_op(op_type);
  std::vector<Type> types;
  types.reserve(inputs.size());
  for (const ValueId input : inputs) types.push_back(b.type(input));
  const Call call = make_call(*op, std::move(types), {}, {b.graph().opset()});
  return add_typed(b, {std::string(op_type), op, std::move(inputs), call.attributes}, call.results[0]);
}

}  // namespace equigraph
