// Operators that give the same elements another shape or order.

#include <algorithm>

#include "ops/axis_flow.h"
#include "ops/shape_arithmetic.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;

Op reshaping(std::string_view name, std::vector<AttributeSpec> attributes,
             Shape (*shape_of)(Attributes&, const Shape&)) {
  return {
      .name = name,
      .kind = OpKind::reshape,
      .attributes = std::move(attributes),
      .infer =
          [shape_of](Call& call, const Setting&) {
            call.results = {{call.inputs[0].dtype, shape_of(call.attributes, call.inputs[0].shape)}};
          },
      .meaning = [](Algebra& a, const Call& call,
                    Arrays x) { return std::vector{a.reshape(x[0], call.results[0].shape)}; },
  };
}

Shape reshape(Attributes& attributes, const Shape& from) {
  const Ints& target = attributes.ints("shape");
  Shape shape = reshaped(from, to_shape(target), attributes.integer("allowzero") != 0);
  if (std::ranges::count(target, 0) == 0) attributes["allowzero"] = 0;
  return shape;
}

Shape flatten(Attributes& attributes, const Shape& from) {
  const auto rank = static_cast<int>(from.size());
  const int axis = attributes.integer("axis") == rank ? rank : normal_axis(attributes.integer("axis"), rank);
  attributes["axis"] = axis;
  return {product(std::span(from).first(axis)), product(std::span(from).subspan(axis))};
}

Shape squeeze(Attributes& attributes, const Shape& from) {
  Ints axes;
  if (attributes.contains("axes")) {
    axes = normal_axes(attributes.ints("axes"), static_cast<int>(from.size()));
  } else {
    require(is_static(from), "the axes to squeeze depend on dynamic extents");
    std::ranges::copy_if(iota(std::ssize(from)), std::back_inserter(axes), [&](auto axis) { return from[axis] == 1; });
  }
  require(!axes.empty(), "there is no axis to squeeze");
  Shape shape;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (std::ranges::binary_search(axes, axis)) {
      same_extent(from[axis], 1);
    } else {
      shape.push_back(from[axis]);
    }
  }
  attributes["axes"] = axes;
  return shape;
}

Shape unsqueeze(Attributes& attributes, const Shape& from) {
  const Ints axes =
      normal_axes(attributes.ints("axes"), static_cast<int>(from.size() + attributes.ints("axes").size()));
  Shape shape = from;
  for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  attributes["axes"] = axes;
  return shape;
}

Op transpose() {
  return {
      .name = "Transpose",
      .kind = OpKind::movement,
      .attributes = {{"perm"}},
      .infer =
          [](Call& call, const Setting&) {
            const Type& x = call.inputs[0];
            const Ints axes = iota(x.rank());
            call.attributes.emplace("perm", Ints(axes.rbegin(), axes.rend()));
            const Ints& perm = call.attributes.ints("perm");
            require(std::ranges::is_permutation(perm, axes), "perm is not a permutation of the axes");
            call.results = {{x.dtype, permuted(x.shape, perm)}};
          },
      .meaning = [](Algebra& a, const Call& call,
                    Arrays x) { return std::vector{a.transpose(x[0], call.attributes.ints("perm"))}; },
      .carries = [](const Call& call,
                    int axis) { return from_first_operand(call, true, call.attributes.ints("perm")[axis]); },
  };
}

Op expand() {
  return {
      .name = "Expand",
      .kind = OpKind::movement,
      .since = 8,
      .attributes = {{.name = "shape", .slot = 1}},
      .infer =
          [](Call& call, const Setting&) {
            const Type& x = call.inputs[0];
            call.results = {{x.dtype, broadcast_shapes(x.shape, to_shape(call.attributes.ints("shape")))}};
          },
      .meaning = [](Algebra& a, const Call& call,
                    Arrays x) { return std::vector{a.broadcast_to(x[0], call.results[0].shape)}; },
  };
}

}  // namespace

std::vector<Op> layout_ops() {
  const AttributeSpec axes{.name = "axes", .slot = 1, .input_since = 13};
  return {
      reshaping("Reshape", {{.name = "shape", .slot = 1}, {.name = "allowzero", .fallback = 0, .since = 14}}, reshape),
      with_facts(reshaping("Flatten", {{"axis", 1}}, flatten), {.types_since = {.integers = 9, .booleans = 9}}),
      reshaping("Squeeze", {axes}, squeeze),
      reshaping("Unsqueeze", {axes}, unsqueeze),
      transpose(),
      expand(),
  };
}

}  // namespace equigraph
