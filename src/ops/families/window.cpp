// Operators that slide a window over the spatial axes: convolution and pooling.

#include <algorithm>
#include <limits>

#include "ops/axis_flow.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;

/// Makes strides, dilations and pads explicit, and returns the extents of the result's spatial axes.
Shape settle_window(Call& call, const Ints& kernel) {
  constexpr std::int64_t largest = 1 << 24;
  Attributes& attributes = call.attributes;
  const std::size_t count = kernel.size();
  require(count > 0 && call.inputs[0].shape.size() == count + 2, "the kernel's rank does not fit the input");
  const std::string mode = attributes.contains("auto_pad") ? attributes.text("auto_pad") : "NOTSET";
  attributes.erase("auto_pad");
  attributes.emplace("strides", Ints(count, 1));
  attributes.emplace("dilations", Ints(count, 1));
  Ints pads = mode == "NOTSET" && attributes.contains("pads") ? attributes.ints("pads") : Ints(2 * count);
  const Ints &strides = attributes.ints("strides"), &dilations = attributes.ints("dilations");
  require(strides.size() == count && dilations.size() == count && pads.size() == 2 * count,
          "a list has the wrong length");
  const bool rounds_up = attributes.contains("ceil_mode") && attributes.integer("ceil_mode") != 0;
  require(!rounds_up || mode == "NOTSET", "runtimes disagree on ceil_mode with automatic padding");

  Shape extents;
  for (std::size_t i = 0; i < count; ++i) {
    require(std::min({kernel[i], strides[i], dilations[i]}) > 0 && std::min(pads[i], pads[count + i]) >= 0 &&
                std::max({kernel[i], strides[i], dilations[i], pads[i], pads[count + i]}) < largest,
            "a kernel size, stride, dilation or pad is out of range");
    const Dim& extent = call.inputs[0].shape[i + 2];
    const std::int64_t reach = (kernel[i] - 1) * dilations[i] + 1;
    if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      require(dilations[i] == 1 && (strides[i] == 1 || extent.is_static()), "this automatic padding is not modelled");
      const std::int64_t total = reach - 1 - (strides[i] == 1 ? 0 : (extent.size() - 1) % strides[i]);
      require(total >= 0, "runtimes disagree on automatic padding that is negative");
      pads[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      pads[count + i] = total - pads[i];
    } else {
      require(mode == "NOTSET" || mode == "VALID", "auto_pad has an unknown value");
    }
    const Dim slack = extent + pads[i] + pads[count + i] - reach;
    require(!slack.is_static() || slack.size() >= 0, "the kernel is larger than the padded input");
    Dim steps = (slack + (rounds_up ? strides[i] - 1 : 0)).floor_divide(strides[i]);
    if (rounds_up) {  // A last window that starts in the padding is dropped.
      require(reach >= strides[i] + pads[count + i] || extent.is_static(), "this ceil_mode is not modelled");
      if (extent.is_static() && steps.size() * strides[i] >= extent.size() + pads[i]) steps = steps - 1;
    }
    extents.push_back(steps + 1);
  }
  attributes["pads"] = pads;
  return extents;
}

/// `x` as [batch, channel, kernel position, output position], with `fill` outside it.
Array windows(Algebra& a, const Call& call, const Array& x, const Ints& kernel, const Array& fill) {
  const int count = static_cast<int>(kernel.size()), rank = count + 2;
  const Ints &strides = call.attributes.ints("strides"), &given = call.attributes.ints("pads");
  const Shape& result = call.results[0].shape;
  Ints pads(2 * result.size());
  Shape shape{x->type.dim(0), x->type.dim(1)};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  shape.insert(shape.end(), result.begin() + 2, result.end());
  std::vector<Coordinate> coordinates{{{{0}}}, {{{1}}}};
  const bool may_overhang = call.attributes.contains("ceil_mode") && call.attributes.integer("ceil_mode") != 0;
  for (int i = 0; i < count; ++i) {
    pads[i + 2] = given[i];
    pads[rank + i + 2] = given[count + i] + (may_overhang ? strides[i] : 0);
    coordinates.push_back({{{i + 2, call.attributes.ints("dilations")[i]}, {rank + i, strides[i]}}});
  }
  return a.reshape(a.view(a.pad(x, pads, fill), shape, coordinates),
                   {shape[0], shape[1], product(kernel), product(std::span(result).subspan(2))});
}

/// The size of the padded copy that `windows` makes.
double padded_elements(const Call& call) {
  const Ints dims = sizes(call.inputs[0].shape), &pads = call.attributes.ints("pads");
  const std::size_t count = pads.size() / 2;
  auto elements = static_cast<double>(dims[0] * dims[1]);
  for (std::size_t i = 0; i < count; ++i) elements *= static_cast<double>(dims[i + 2] + pads[i] + pads[count + i]);
  return elements;
}

void infer_conv(Call& call, const Setting&) {
  const Type &x = call.inputs[0], &w = call.inputs[1];
  require(is_float(same_dtype(call.inputs)) && w.rank() >= 3 && is_static(w.shape), "the weight must be static floats");
  require(w.dtype != DataType::f64, "runtimes convolve no float64");
  const Ints* stated = call.attributes.get_if<Ints>("kernel_shape");
  require(!stated || *stated == kernel_of(w), "kernel_shape contradicts the weight");
  call.attributes.erase("kernel_shape");
  Shape shape = settle_window(call, kernel_of(w));
  const std::int64_t groups = call.attributes.integer("group");
  require(groups > 0 && product(w.shape) != 0 && w.dim(0).size() % groups == 0,
          "the filters do not divide into the groups");
  same_extent(x.dim(1), w.dim(1) * groups);
  require(call.inputs.size() < 3 || call.inputs[2].shape == Shape{w.dim(0)}, "the bias needs one value a filter");
  shape.insert(shape.begin(), {x.dim(0), w.dim(0)});
  call.results = {{x.dtype, shape}};
}

std::vector<Array> conv(Algebra& a, const Call& call, Arrays x) {
  const Type& w = x[1]->type;
  const std::int64_t groups = call.attributes.integer("group");
  const Array patches = windows(a, call, x[0], kernel_of(w), a.number(0, x[0]));
  const Dim batch = patches->type.dim(0), filters = w.dim(0).floor_divide(groups);
  const Dim depth = product(std::span(w.shape).subspan(1));
  const Array weights = a.broadcast_to(a.reshape(x[1], {groups, filters, depth}), {batch, groups, filters, depth});
  const Array sums = a.contract(weights, a.reshape(patches, {batch, groups, depth, patches->type.dim(3)}));
  const Array y = a.reshape(sums, call.results[0].shape);
  if (x.size() < 3) return {y};
  Shape per_filter(w.shape.size() - 1, 1);
  per_filter[0] = w.dim(0);
  return {a.apply(Fn::add, {y, a.reshape(x[2], per_filter)})};
}

/// Each filter gives one channel: from all of the input, or in a depthwise convolution from its own channel.
OperandAxes conv_carries(const Call& call, int axis) {
  if (axis != 1) return from_first_operand(call, axis == 0, 0);
  const std::int64_t groups = call.attributes.integer("group");
  if (groups > 1 && (call.inputs[0].dim(1) != groups || call.results[0].dim(1) != groups)) return std::nullopt;
  std::vector<int> axes(call.inputs.size(), 0);
  axes[0] = groups > 1 ? 1 : whole;
  return axes;
}

void infer_pool(Call& call, const Setting&) {
  const Type& x = call.inputs[0];
  const Ints kernel = call.attributes.ints("kernel_shape");
  require(is_float(x.dtype), "only pools of floats are modelled");
  Shape shape = settle_window(call, kernel);
  const Ints& pads = call.attributes.ints("pads");
  for (std::size_t i = 0; i < pads.size(); ++i) {
    require(pads[i] < kernel[i % kernel.size()], "a window may hold nothing but padding");
    require(pads[i] == 0 || call.attributes.ints("dilations")[i % kernel.size()] == 1,
            "padded, dilated pools are not modelled");
  }
  const bool counts_pads =
      call.attributes.contains("count_include_pad") && call.attributes.integer("count_include_pad") != 0;
  require(!counts_pads || call.attributes.integer("ceil_mode") == 0, "runtimes disagree on counting an overhang");
  shape.insert(shape.begin(), {x.dim(0), x.dim(1)});
  call.results = {{x.dtype, shape}};
}

Array pooled(Algebra& a, const Call& call, Fn fn, const Array& x, double fill) {
  const Array patches = windows(a, call, x, call.attributes.ints("kernel_shape"), a.number(fill, x));
  return a.reshape(a.reduce_axes(fn, patches, {2}), call.results[0].shape);
}

std::vector<Array> average_pool(Algebra& a, const Call& call, Arrays x) {
  const Array ones = a.broadcast_to(a.number(1, x[0]), x[0]->type.shape);
  const Array count = pooled(a, call, Fn::add, ones, call.attributes.integer("count_include_pad") != 0 ? 1 : 0);
  return {a.apply(Fn::div, {pooled(a, call, Fn::add, x[0], 0), count})};
}

/// Before opset 22, ONNX's inference counts a last window that runtimes drop, and a runtime then refuses nodes that
/// have the true extents. So such a pool is written without ceil_mode, and with padding for the windows that overhang.
void spell_pool(Call& call) {
  if (call.attributes.integer("ceil_mode") == 0) return;
  const Ints &kernel = call.attributes.ints("kernel_shape"), &strides = call.attributes.ints("strides");
  Ints pads = call.attributes.ints("pads");
  bool drops = false;
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    const Dim &extent = call.inputs[0].shape[i + 2], &places = call.results[0].shape[i + 2];
    if (!extent.is_static() || call.attributes.ints("dilations")[i] != 1) return;
    std::int64_t& end = pads[kernel.size() + i];
    const std::int64_t overhang = (places.size() - 1) * strides[i] + kernel[i] - extent.size() - pads[i] - end;
    drops |= overhang < 0;
    end += std::max<std::int64_t>(overhang, 0);
  }
  if (drops) call.attributes = call.attributes.with("pads", pads).with("ceil_mode", 0);
}

Op pool(std::string_view name, AttributeSpec own, int dilations_since, decltype(Op::meaning) meaning) {
  return spatial(
      {.name = name,
       .attributes = {{"kernel_shape"},
                      {"auto_pad"},
                      {.name = "strides", .neutral = 1},
                      {.name = "pads", .neutral = 0},
                      {.name = "dilations", .neutral = 1, .since = dilations_since},
                      {.name = "ceil_mode", .fallback = 0, .since = 10, .is_flag = true},
                      std::move(own)},
       .infer = infer_pool,
       .meaning = std::move(meaning),
       .work = [](const Call& call) { return static_cast<double>(product(call.attributes.ints("kernel_shape"))); },
       .scratch = padded_elements,
       .spell = spell_pool,
       .facts = {.magnitude = MagnitudeLaw::bounded, .types_since = {.integers = 12, .bfloat16 = 22}}});
}

}  // namespace

std::vector<Op> window_ops() {
  return {
      {.name = "Conv",
       .kind = OpKind::linear,
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {{"group", 1}, {"kernel_shape"}, {"auto_pad"}, {"strides"}, {"pads"}, {"dilations"}},
       .infer = infer_conv,
       .meaning = conv,
       .work =
           [](const Call& call) {
             return 2 * static_cast<double>(product(std::span(call.inputs[1].shape).subspan(1)).size());
           },
       .scratch = padded_elements,
       .spell = [](Call& call) { call.attributes["kernel_shape"] = kernel_of(call.inputs[1]); },
       .carries = conv_carries,
       .refit =
           [](Attributes& attributes, int axis, std::int64_t extent) {
             if (axis == 1 && attributes.integer("group") > 1) attributes["group"] = extent;
           },
       .facts = {{Trait::layer, Trait::filters, Trait::refuses_empty},
                 {{2, OperandRole::offset}},
                 MagnitudeLaw::contraction,
                 {.bfloat16 = 22}}},
      pool("MaxPool", {"storage_order", 0}, 10,
           [](Algebra& a, const Call& call, Arrays x) {
             return std::vector{pooled(a, call, Fn::max, x[0], -std::numeric_limits<double>::infinity())};
           }),
      pool("AveragePool", {.name = "count_include_pad", .fallback = 0, .is_flag = true}, 19, average_pool),
  };
}

}  // namespace equigraph
