// Operators that join tensors, or pick parts of one.

#include <algorithm>
#include <cmath>

#include "ops/axis_flow.h"
#include "ops/extent_formulas.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;

int settle_axis(Call& call) {
  const int axis = normal_axis(call.attributes.integer("axis"), call.inputs[0].rank());
  call.attributes["axis"] = axis;
  return axis;
}

int axis_of(const Call& call) { return static_cast<int>(call.attributes.integer("axis")); }

void infer_concat(Call& call, const Setting&) {
  const int axis = settle_axis(call);
  Type result{same_dtype(call.inputs), call.inputs[0].shape};
  for (const Type& part : std::span(call.inputs).subspan(1)) {
    require(part.rank() == result.rank(), "the parts' ranks differ");
    for (int each = 0; each < part.rank(); ++each) {
      Dim& dim = result.shape[each];
      dim = each == axis ? dim + part.shape[each] : same_extent(dim, part.shape[each]);
    }
  }
  call.results = {result};
}

void infer_split(Call& call, const Setting& setting) {
  const int axis = settle_axis(call);
  const Dim& extent = call.inputs[0].shape[axis];
  call.attributes.erase("num_outputs");
  if (!call.attributes.contains("split")) {
    const auto count = static_cast<std::int64_t>(setting.output_count);
    require(extent.is_static() && count > 0, "equal parts of a dynamic extent are not modelled");
    require(setting.opset >= 18 || extent.size() % count == 0, "the extent does not divide evenly");
    Ints parts(count, (extent.size() + count - 1) / count);
    parts.back() = extent.size() - parts[0] * (count - 1);
    call.attributes["split"] = parts;
  }
  Dim total = 0;
  for (const std::int64_t size : call.attributes.ints("split")) {
    call.results.push_back(call.inputs[0]);
    call.results.back().shape[axis] = size;
    total = total + size;
  }
  require(!call.results.empty(), "there are no parts");
  same_extent(total, extent);
}

std::vector<Array> split(Algebra& a, const Call& call, Arrays x) {
  std::vector<Array> parts;
  Dim start = 0;
  for (const Type& part : call.results) {
    parts.push_back(a.slice(x[0], axis_of(call), start, part.dim(axis_of(call))));
    start = start + part.dim(axis_of(call));
  }
  return parts;
}

/// Clamps the bounds of a slice of a static extent as ONNX does, and returns how many elements it takes.
std::int64_t clamp_bounds(std::int64_t extent, std::int64_t& start, std::int64_t& end, std::int64_t step) {
  const auto resolve = [&](std::int64_t bound, std::int64_t low, std::int64_t high) {
    return std::max(low, std::min(bound < 0 ? bound + extent : bound, high));
  };
  // ONNX Runtime reads these two ends of a backward slice as "to the front", against the specification.
  require(step > 0 || (end != INT64_MAX && end != INT32_MAX), "runtimes disagree on this slice");
  start = resolve(start, 0, step > 0 ? extent : extent - 1);
  end = step > 0 ? resolve(end, 0, extent) : resolve(end, -1, extent - 1);
  const std::int64_t distance = extent == 0 ? 0 : step > 0 ? end - start : start - end;
  if (end < 0) end = -extent - 1;
  return distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1;
}

Dim dynamic_count(const Dim& extent, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (start == 0 && step == 1 && end >= 0) return end >= INT32_MAX ? extent : at_most(extent, end);
  if (start < 0 && start > INT32_MIN && step == 1 && end >= INT32_MAX) return at_most(extent, -start);
  if (start == 0 && step == 1 && end > INT32_MIN) return excess_over(extent, -end);
  if (start > 0 && step == 1 && end >= INT32_MAX) return excess_over(extent, start);
  const std::string name = "len(" + extent.text() + to_text(Attribute(Ints{start, end, step})) + ")";
  return Dim::formula(
      name, {extent},
      [=](auto sizes) {
        std::int64_t first = start, last = end;
        return clamp_bounds(sizes[0], first, last, step);
      },
      [=](auto dims) {
        std::int64_t first = start, last = end;
        return dims[0].is_static() ? clamp_bounds(dims[0].size(), first, last, step)
                                   : dynamic_count(dims[0], start, end, step);
      });
}

void infer_slice(Call& call, const Setting&) {
  Ints starts = call.attributes.ints("starts"), ends = call.attributes.ints("ends");
  call.attributes.emplace("axes", iota(std::ssize(starts)));
  call.attributes.emplace("steps", Ints(starts.size(), 1));
  Ints axes = call.attributes.ints("axes");
  const Ints steps = call.attributes.ints("steps");
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "the bounds' lengths differ");
  Type result = call.inputs[0];
  normal_axes(axes, result.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0 && steps[i] != INT64_MIN, "a step is zero");
    axes[i] = normal_axis(axes[i], result.rank());
    Dim& dim = result.shape[axes[i]];
    dim = dim.is_static() ? clamp_bounds(dim.size(), starts[i], ends[i], steps[i])
                          : dynamic_count(dim, starts[i], ends[i], steps[i]);
  }
  call.attributes = {{"starts", starts}, {"ends", ends}, {"axes", axes}, {"steps", steps}};
  call.results = {result};
}

std::vector<Array> slice(Algebra& a, const Call& call, Arrays x) {
  const Ints &axes = call.attributes.ints("axes"), &steps = call.attributes.ints("steps");
  Array result = x[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim& count = call.results[0].dim(axes[i]);
    const std::int64_t step = count == 0 || count == 1 ? 1 : steps[i];
    result = a.slice(result, static_cast<int>(axes[i]), call.attributes.ints("starts")[i], count, step);
  }
  return {result};
}

void infer_gather(Call& call, const Setting&) {
  const int axis = settle_axis(call);
  const Type& indices = call.inputs[1];
  require(indices.dtype == DataType::i64 || indices.dtype == DataType::i32, "the indices must be integers");
  call.results = {take_type(call.inputs[0], indices, axis)};
}

/// The axes of the indices stand in the place of the axis that they pick from.
OperandAxes gather_carries(const Call& call, int axis) {
  const int first = axis_of(call), end = first + call.inputs[1].rank();
  if (first <= axis && axis < end) return OperandAxes({whole, axis - first});
  return from_first_operand(call, true, axis < first ? axis : axis - end + first + 1);
}

/// How many times each element is repeated along each axis.
Ints repeats_of(const Call& call) {
  const auto* scales = call.attributes.get_if<std::vector<float>>("scales");
  const auto is_whole = [](float scale) { return scale >= 1 && scale <= 1 << 16 && scale == std::floor(scale); };
  require(scales && std::ssize(*scales) == call.inputs[0].rank() && std::ranges::all_of(*scales, is_whole),
          "only whole scales are modelled");
  return {scales->begin(), scales->end()};
}

void infer_resize(Call& call, const Setting& setting) {
  const std::string &rounding = call.attributes.text("nearest_mode"),
                    &coordinates = call.attributes.text("coordinate_transformation_mode");
  const bool is_centered = coordinates == "half_pixel" || coordinates == "pytorch_half_pixel";
  require(
      call.attributes.text("mode") == "nearest" &&
          (is_centered ? rounding.starts_with("round_prefer_") : coordinates == "asymmetric" && rounding == "floor"),
      "only the Resize that repeats elements is modelled");
  // These modes ignore the region of interest, but it cannot be left out before opset 13.
  call.attributes.erase("roi");
  if (setting.opset < 13) call.attributes["roi"] = std::vector<float>{};
  Type result = call.inputs[0];
  require(result.dtype == DataType::f32, "only a Resize of float32 is modelled");
  const Ints repeats = repeats_of(call);
  for (int axis = 0; axis < result.rank(); ++axis) result.shape[axis] = result.dim(axis) * repeats[axis];
  call.results = {result};
}

std::vector<Array> resize(Algebra& a, const Call& call, Op::Arrays x) {
  const Ints repeats = repeats_of(call);
  Shape single, repeated;
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    single.insert(single.end(), {x[0]->type.shape[axis], 1});
    repeated.insert(repeated.end(), {x[0]->type.shape[axis], repeats[axis]});
  }
  return {a.reshape(a.broadcast_to(a.reshape(x[0], single), repeated), call.results[0].shape)};
}

void infer_pad(Call& call, const Setting&) {
  Type result = call.inputs[0];
  const std::size_t rank = result.shape.size();
  require(call.attributes.text("mode") == "constant" && is_float(result.dtype),
          "only constant padding of floats is modelled");
  require(rank > 0, "runtimes do not pad a scalar");
  call.attributes.real("value");
  const Ints axes = call.attributes.contains("axes") ? call.attributes.ints("axes") : iota(result.rank());
  const Ints& given = call.attributes.ints("pads");
  require(given.size() == 2 * axes.size(), "pads has the wrong length");
  require(std::ranges::all_of(given, [](auto pad) { return pad >= 0; }), "negative pads are not modelled");
  normal_axes(axes, result.rank());
  Ints pads(2 * rank);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = normal_axis(axes[i], result.rank());
    pads[axis] = given[i];
    pads[rank + axis] = given[axes.size() + i];
    result.shape[axis] = result.shape[axis] + pads[axis] + pads[rank + axis];
  }
  call.attributes.erase("axes");
  call.attributes["pads"] = pads;
  call.results = {result};
}

Attributes transposed_pad(const Call& call, const Ints& perm) {
  const Ints& pads = call.attributes.ints("pads");
  Ints moved = permuted(pads, perm);
  for (const std::int64_t axis : perm) moved.push_back(pads[perm.size() + axis]);
  return call.attributes.with("pads", moved);
}

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      along("axis",
            {.name = "Concat",
             .kind = OpKind::movement,
             .max_inputs = Op::variadic,
             .attributes = {{"axis"}},
             .infer = infer_concat,
             .meaning = [](Algebra& a, const Call& call, Arrays x) { return std::vector{a.concat(x, axis_of(call))}; },
             .facts = {.magnitude = MagnitudeLaw::join}}),
      {.name = "Split",
       .kind = OpKind::movement,
       .attributes = {{"axis", 0}, {.name = "split", .slot = 1, .input_since = 13}, {"num_outputs"}},
       .infer = infer_split,
       .meaning = split},
      along("axes", {.name = "Slice",
                     .kind = OpKind::movement,
                     .attributes = {{.name = "starts", .slot = 1, .input_since = 10},
                                    {.name = "ends", .slot = 2, .input_since = 10},
                                    {.name = "axes", .slot = 3, .input_since = 10},
                                    {.name = "steps", .neutral = 1, .since = 10, .slot = 4, .input_since = 10}},
                     .infer = infer_slice,
                     .meaning = slice}),
      {.name = "Gather",
       .kind = OpKind::movement,
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {{"axis", 0}},
       .infer = infer_gather,
       .meaning = [](Algebra& a, const Call& call, Arrays x) { return std::vector{a.take(x[0], x[1], axis_of(call))}; },
       .carries = gather_carries,
       .facts = {.roles = {{1, OperandRole::index}}}},
      {.name = "Resize",
       .kind = OpKind::movement,
       .since = 11,
       .attributes = {{"mode", "nearest"},
                      {"nearest_mode", "round_prefer_floor"},
                      {"coordinate_transformation_mode", "half_pixel"},
                      {"cubic_coeff_a", -0.75F},
                      {"exclude_outside", 0},
                      {"extrapolation_value", 0.0F},
                      {.name = "roi", .slot = 1, .input_since = 11},
                      {.name = "scales", .slot = 2, .input_since = 11}},
       .infer = infer_resize,
       .meaning = resize,
       .carries = [](const Call& call,
                     int axis) { return from_first_operand(call, repeats_of(call)[axis] == 1, axis); },
       .facts = {.roles = {{1, OperandRole::size}, {2, OperandRole::size}, {3, OperandRole::size}}}},
      {.name = "Pad",
       .kind = OpKind::movement,
       .attributes = {{"mode", "constant"},
                      {.name = "pads", .slot = 1, .input_since = 11},
                      {.name = "value", .fallback = 0.0F, .slot = 2, .input_since = 11},
                      {.name = "axes", .slot = 3, .input_since = 18}},
       .infer = infer_pad,
       .meaning =
           [](Algebra& a, const Call& call, Arrays x) {
             return std::vector{
                 a.pad(x[0], call.attributes.ints("pads"), a.number(call.attributes.real("value"), x[0]))};
           },
       .carries =
           [](const Call& call, int axis) {
             return from_first_operand(call, call.inputs[0].dim(axis) == call.results[0].dim(axis), axis);
           },
       .transposed = transposed_pad,
       .facts = {.magnitude = MagnitudeLaw::join, .types_since = {.integers = 11, .booleans = 13}}},
  };
}

}  // namespace equigraph
