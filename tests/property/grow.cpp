// The nodes that random models are made of. A draw need not be valid: the runtime decides that.

#include <algorithm>
#include <array>

#include "ops/op.h"
#include "property/draft.h"

namespace equigraph::testing {
namespace {

using Operand = Draft::Operand;
using Operands = Draft::Operands;

class Grower {
 public:
  Grower(Draft& draft, Sketch& dice) : d_(draft), s_(dice) {}

  void step() {
    constexpr std::array kinds{&Grower::unary,   &Grower::binary,    &Grower::binary,    &Grower::binary,
                               &Grower::choice,  &Grower::cast,      &Grower::transpose, &Grower::reshape,
                               &Grower::units,   &Grower::computed,  &Grower::concat,    &Grower::split,
                               &Grower::slice,   &Grower::gather,    &Grower::pad,       &Grower::conv,
                               &Grower::conv,    &Grower::pool,      &Grower::matmul,    &Grower::matmul,
                               &Grower::gemm,    &Grower::reduction, &Grower::norm,      &Grower::softmax,
                               &Grower::foreign, &Grower::expand,    &Grower::centred,   &Grower::step_function};
    const auto kind = kinds.at(s_.between(0, kinds.size() - 1));
    Operand x = s_.one_in(4) ? any_of(d_.values()) : d_.values().back();
    if (s_.one_in(12)) x = d_.weight(x.dtype, x.dims);  // For the folder.
    const Operand y = (this->*kind)(x);
    // Rules look for two of a kind, in a row or side by side.
    if (s_.one_in(4)) (this->*kind)(y);
    if (s_.one_in(5)) d_.op("Add", {y, (this->*kind)(x)});
  }

 private:
  Operand any_of(const Operands& values) { return values[s_.between(0, std::ssize(values) - 1)]; }
  std::int64_t spelled(std::int64_t axis, std::int64_t rank) {
    return d_.opset() >= 11 && s_.one_in(2) ? axis - rank : axis;
  }
  Ints some_axes(std::int64_t rank) {
    Ints axes = s_.permutation(rank);
    axes.resize(s_.between(1, std::min<std::int64_t>(rank, 2)));
    for (std::int64_t& axis : axes) axis = spelled(axis, rank);
    return axes;
  }
  Operand list(const Ints& values) { return d_.constant(Tensor::ints(values)); }
  Operand number(const Operand& like, double value) { return d_.constant(Tensor::scalar(like.dtype, value)); }

  /// A shape that broadcasts with `dims`, and may enlarge it.
  Ints varied(Ints dims) {
    const std::int64_t kept = s_.between(-1, std::ssize(dims));
    for (std::int64_t axis = 0; axis < std::ssize(dims) && kept < std::ssize(dims); ++axis) {
      if (axis != kept) dims[axis] = dims[axis] == 1 && s_.one_in(8) ? 2 : 1;
    }
    dims.erase(dims.begin(), dims.begin() + s_.between(0, s_.one_in(2) ? 0 : std::ssize(dims)));
    if (s_.one_in(12)) dims.insert(dims.begin(), 1);
    return dims;
  }
  Operand fresh(DataType dtype, const Ints& dims) {
    return s_.one_in(4) ? d_.input(dtype, dims) : d_.weight(dtype, dims);
  }
  Operand partner(const Operand& x) {
    if (s_.one_in(8)) {
      const Ints dims = varied(x.dims);
      return d_.constant(Tensor::of(x.dtype, dims, Ints(product(dims), s_.between(0, 1))));
    }
    Operands fitting = d_.values();
    std::erase_if(fitting, [&](const Operand& each) {
      return each.dtype != x.dtype || !broadcast(to_shape(each.dims), to_shape(x.dims));
    });
    return fitting.empty() || !s_.one_in(3) ? fresh(x.dtype, varied(x.dims)) : any_of(fitting);
  }

  Operand unary(const Operand& x) {
    if (x.dtype == DataType::boolean) return d_.op("Not", {x});
    if (!is_float(x.dtype)) return d_.op(s_.pick({"Neg", "Abs", "Identity"}), {x});
    switch (s_.between(0, 7)) {
      case 0: return d_.op("LeakyRelu", {x}, {{"alpha", s_.pick({0.25F, -2.0F})}});
      case 1: return d_.op("Clip", {x}, {{s_.pick({"min", "max"}), s_.pick({0.0F, 1.0F})}});
      case 2: return d_.op("Pow", {x, number(x, s_.pick({1, 2, 2, 3}))});
      case 3: return d_.op(s_.pick({"Sigmoid", "Tanh", "Erf", "HardSigmoid", "HardSwish", "Gelu"}), {x});
      default: return d_.op(s_.pick({"Relu", "Relu", "Neg", "Abs", "Identity"}), {x});
    }
  }

  Operand binary(const Operand& x) {
    if (x.dtype == DataType::boolean) return d_.op(s_.pick({"And", "Or"}), {x, partner(x)});
    if (s_.one_in(6))
      return d_.op(is_float(x.dtype) || s_.one_in(2) ? "Div" : "Mod", {x, d_.weight(x.dtype, varied(x.dims))});
    if (s_.one_in(12)) return d_.op(is_float(x.dtype) ? "Sum" : "Max", {x, partner(x), partner(x)});
    Operands operands{x, partner(x)};
    if (s_.one_in(3)) std::swap(operands[0], operands[1]);
    return d_.op(s_.pick({"Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Max", "Min"}), operands);
  }

  /// Features far from zero, centred and scaled, and often a layer after them.
  Operand centred(const Operand& x) {
    const double mean = s_.pick({3e4, 999e3, -5e6});
    const Operand far = d_.far_input(x.dims, mean);
    const Operand near =
        s_.one_in(2) ? d_.op("Sub", {far, number(far, mean)}) : d_.op("Add", {far, number(far, -mean)});
    const Operand y = d_.op(s_.pick({"Div", "Mul"}), {near, number(far, s_.pick({0.3, 0.7}))});
    return s_.one_in(3) ? y : x.rank() > 2 && s_.one_in(2) ? conv(y) : matmul(y);
  }

  /// Two scales whose product is whole, so that their rounding decides a step.
  Operand step_function(const Operand& x) {
    const auto [first, second] = s_.pick({std::pair{0.01, 400.0}, {0.07, 4 / 0.07}, {1.0 / 49, 196.0}});
    const Operand source = d_.input(DataType::f32, x.dims);
    const Operand y = d_.op("Mul", {d_.op("Mul", {source, number(source, first)}), number(source, second)});
    if (s_.one_in(2)) return d_.op(s_.pick({"Floor", "Ceil"}), {y});
    if (s_.one_in(2)) return d_.op("Cast", {y}, {{"to", static_cast<std::int64_t>(DataType::i32)}});
    return d_.op(s_.pick({"Less", "Equal"}), {y, number(y, 3)});
  }

  // Otherwise, what is not continuous reads only inputs, whose values no rewrite rounds.
  Operand condition(const Operand& x) {
    const Operand source = d_.input(x.dtype, varied(x.dims));
    const Operand holds = d_.op(s_.pick({"Less", "Greater", "Equal"}), {source, number(x, 1)});
    return s_.one_in(2) ? holds : d_.op("Not", {holds});
  }
  Operand choice(const Operand& x) { return d_.op("Where", {condition(x), x, partner(x)}); }
  Operand cast(const Operand& x) {
    const auto to = [&](const Operand& from, DataType dtype) {
      return d_.op("Cast", {from}, {{"to", static_cast<std::int64_t>(dtype)}});
    };
    if (is_float(x.dtype) && !x.is_input) return to(to(x, s_.pick({x.dtype, DataType::f64})), x.dtype);
    return to(
        to(x, s_.pick({DataType::f16, DataType::f64, DataType::i8, DataType::i32, DataType::i64, DataType::boolean})),
        s_.one_in(3) ? DataType::f32 : x.dtype);
  }

  Operand transpose(const Operand& x) {
    return d_.op("Transpose", {x}, s_.one_in(6) ? Attributes{} : Attributes{{"perm", s_.permutation(x.rank())}});
  }

  Operand reshape(const Operand& x) {
    if (s_.one_in(5)) return d_.op("Flatten", {x}, {{"axis", spelled(s_.between(0, x.rank()), x.rank())}});
    const std::int64_t copied = s_.one_in(2) ? 0 : s_.between(0, x.rank());
    Ints target(s_.between(1, 3), 1);
    std::int64_t left = product(std::span(x.dims).subspan(copied));
    if (left == 0) target.back() = 0;
    for (std::int64_t factor = 2; left > 1; ++factor) {
      for (; left % factor == 0; left /= factor) target[s_.between(0, std::ssize(target) - 1)] *= factor;
    }
    if (!s_.one_in(3)) target[s_.between(0, std::ssize(target) - 1)] = -1;
    target.insert(target.begin(), copied, 0);
    Attributes attributes{{"shape", target}};
    if (d_.opset() >= 14 && copied == 0 && s_.one_in(3)) attributes["allowzero"] = 1;
    return d_.op("Reshape", {x}, attributes);
  }

  Operand units(const Operand& x) {
    const std::int64_t unit = std::ranges::find(x.dims, 1) - x.dims.begin();
    if (unit == x.rank() || s_.one_in(2)) return d_.op("Unsqueeze", {x}, {{"axes", some_axes(x.rank() + 1)}});
    return d_.op("Squeeze", {x}, s_.one_in(4) ? Attributes{} : Attributes{{"axes", Ints{spelled(unit, x.rank())}}});
  }

  Operand expand(const Operand& x) {
    if (d_.opset() < 13 || s_.one_in(2)) return d_.op("Expand", {x}, {{"shape", varied(varied(x.dims))}});
    const Operand scales = d_.constant(Tensor::of(DataType::f32, {x.rank()}, s_.between(1, 2, x.rank())));
    return d_.op(
        "Resize", {x, {}, scales},
        {{"coordinate_transformation_mode", s_.pick({"asymmetric", "half_pixel"})}, {"nearest_mode", "floor"}});
  }

  /// A shape that the model computes, as exporters write it.
  Operand computed(const Operand& x) {
    const Operand shape = d_.op("Shape", {x});
    const auto extent = [&](std::int64_t axis) { return d_.op("Gather", {shape, list({spelled(axis, x.rank())})}); };
    const std::int64_t axis = s_.between(0, x.rank() - 1);
    if (s_.one_in(5)) return d_.op("Expand", {partner(x), shape});
    if (s_.one_in(4)) {
      const Operand end = d_.op(s_.pick({"Sub", "Div", "Add"}), {extent(axis), list({s_.between(1, 2)})});
      return d_.op("Slice", {x, list({s_.pick({0, 0, 1})}), end, list({s_.between(0, x.rank() - 1)})});
    }
    Operands parts;
    for (const std::int64_t each : s_.one_in(2) ? iota(x.rank()) : s_.permutation(x.rank()))
      parts.push_back(each == axis && s_.one_in(2) ? list({-1}) : extent(each));
    if (parts.size() > 1 && s_.one_in(2)) {
      parts[1] = d_.op("Mul", {parts[0], parts[1]});
      parts.erase(parts.begin());
    }
    return d_.op("Reshape", {x, d_.op("Concat", parts, {{"axis", 0}})});
  }

  Operand concat(const Operand& x) {
    const std::int64_t axis = s_.between(0, x.rank() - 1);
    Operands parts{x};
    for (std::int64_t count = s_.between(0, 2); count > 0; --count) {
      Ints dims = x.dims;
      dims[axis] = s_.between(0, 2);
      parts.insert(parts.begin() + s_.between(0, 1), s_.one_in(3) ? x : fresh(x.dtype, dims));
    }
    return d_.op("Concat", parts, {{"axis", spelled(axis, x.rank())}});
  }

  Operand split(const Operand& x) {
    const std::int64_t axis = s_.between(0, x.rank() - 1), count = s_.between(1, 3);
    Ints sizes(count);
    for (std::int64_t left = x.dims[axis]; left > 0; --left) ++sizes[s_.between(0, count - 1)];
    Attributes attributes{{"axis", spelled(axis, x.rank())}};
    if (!s_.one_in(3)) {
      attributes["split"] = sizes;
    } else if (d_.opset() >= 18) {
      attributes["num_outputs"] = count;
    }
    Operands parts = d_.multi("Split", {x}, attributes, count);
    if (s_.one_in(2)) return any_of(parts);
    if (s_.one_in(3)) parts = permuted(parts, s_.permutation(count));
    return d_.op("Concat", parts, {{"axis", axis}});
  }

  Operand slice(const Operand& x) {
    const Ints axes = some_axes(x.rank());
    Ints starts, ends, steps;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const bool is_backward = steps.emplace_back(s_.pick({1, 1, 1, 1, 2, -1, -2})) < 0;
      starts.push_back(is_backward ? s_.pick({-1, -1, 2, 9}) : s_.pick({0, 0, 0, 1, -1, -2, -9}));
      ends.push_back(is_backward ? s_.pick<std::int64_t>({INT64_MIN, -9, 0})
                                 : s_.pick<std::int64_t>({INT64_MAX, INT32_MAX, 9, 3, 2, 1, -1}));
    }
    Attributes attributes{{"starts", starts}, {"ends", ends}, {"axes", axes}};
    if (d_.opset() >= 10) attributes["steps"] = steps;
    return d_.op("Slice", {x}, attributes);
  }

  Operand gather(const Operand& x) {
    const std::int64_t axis = s_.between(0, x.rank() - 1), extent = x.dims[axis];
    const Ints dims = s_.one_in(4) ? Ints{extent} : s_.between(1, 2, s_.between(0, 2));
    const Ints indices = dims == Ints{extent} ? iota(extent) : s_.between(-extent, extent - 1, product(dims));
    return d_.op("Gather", {x, d_.constant(Tensor::of(s_.pick({DataType::i64, DataType::i32}), dims, indices))},
                 {{"axis", spelled(axis, x.rank())}});
  }

  Operand pad(const Operand& x) {
    Ints pads = s_.between(s_.one_in(6) ? -1 : 0, s_.between(0, 2), 2 * x.rank());
    if (x.rank() > 2 && !s_.one_in(4)) pads[0] = pads[1] = pads[x.rank()] = pads[x.rank() + 1] = 0;
    Attributes attributes{{"pads", pads}};
    if (s_.one_in(4)) attributes["value"] = s_.pick({0.0F, 1.0F});
    if (s_.one_in(5) && std::ranges::min(x.dims.empty() ? Ints{0} : pads) >= 0) attributes["mode"] = "edge";
    const Operand y = d_.op("Pad", {x}, attributes);
    return s_.one_in(2) ? y : s_.one_in(2) ? conv(y) : pool(y);
  }

  Attributes window(const Operand& x, const Ints& kernel) {
    const std::size_t count = kernel.size();
    require(is_float(x.dtype), "a window takes floats");
    Attributes attributes{{"kernel_shape", kernel}};
    if (s_.one_in(3)) attributes["strides"] = s_.between(1, 3, count);
    if (s_.one_in(5)) attributes["dilations"] = s_.between(1, 2, count);
    Ints pads(2 * count);
    for (std::size_t i = 0; i < pads.size(); ++i) pads[i] = (kernel[i % count] - (i < count ? 1 : 0)) / 2;
    if (s_.one_in(4)) {
      attributes["auto_pad"] = s_.pick({"SAME_UPPER", "SAME_LOWER", "VALID"});
    } else {
      attributes["pads"] = s_.one_in(4) ? s_.between(0, std::ranges::min(kernel) - 1, 2 * count) : pads;
    }
    return attributes;
  }

  Operand conv(const Operand& x) {
    require(x.rank() > 2 && x.dims[1] > 0, "a window needs a spatial axis");
    const std::int64_t channels = x.dims[1], groups = s_.pick({1L, 1L, channels, channels % 2 == 0 ? 2L : 1L});
    const std::int64_t filters = s_.one_in(2) ? channels : groups * s_.between(1, 2);
    Ints dims = s_.one_in(3) ? s_.between(1, 3, x.rank() - 2) : Ints(x.rank() - 2, s_.pick({1, 3}));
    const Attributes attributes = window(x, dims).with("group", groups);
    dims.insert(dims.begin(), {filters, channels / groups});
    if (s_.one_in(10) && groups == 1) {
      std::swap(dims[0], dims[1]);
      return d_.op("ConvTranspose", {x, d_.weight(x.dtype, dims)}, attributes);
    }
    if (s_.one_in(12)) return d_.op("Conv", {x, d_.input(x.dtype, dims)}, attributes);
    return d_.op("Conv", {x, d_.weight(x.dtype, dims), s_.one_in(2) ? Operand{} : fresh(x.dtype, {filters})},
                 attributes);
  }

  Operand pool(const Operand& x) {
    require(x.rank() > 2, "a window needs a spatial axis");
    if (s_.one_in(6)) return d_.op(s_.pick({"GlobalAveragePool", "GlobalMaxPool"}), {x});
    Attributes attributes = window(x, s_.between(1, 3, x.rank() - 2));
    if (s_.one_in(3)) attributes["ceil_mode"] = 1;
    if (s_.one_in(2)) return d_.op("MaxPool", {x}, attributes);
    return d_.op("AveragePool", {x}, attributes.with("count_include_pad", s_.between(0, 1)));
  }

  Operand matmul(const Operand& x) {
    require(x.rank() > 0, "a product of scalars");
    const bool is_left = !s_.one_in(6);
    const std::int64_t depth = x.dims.end()[is_left || x.rank() == 1 ? -1 : -2];
    Ints dims = s_.one_in(4) ? varied({x.dims.begin(), x.dims.end() - std::min(x.rank(), 2L)}) : Ints{};
    const std::int64_t width = s_.pick({depth, 1L, 2L, 3L});
    dims.insert(dims.end(), {is_left ? depth : width, is_left ? width : depth});
    const Operand other = fresh(x.dtype, s_.one_in(8) ? Ints{depth} : dims);
    return d_.op("MatMul", is_left ? Operands{x, other} : Operands{other, x});
  }

  Operand gemm(const Operand& source) {
    const Operand x = source.rank() == 2 ? source : d_.op("Flatten", {source});
    const std::int64_t flip_a = s_.one_in(4) ? 1 : 0, flip_b = s_.between(0, 1);
    const std::int64_t depth = x.dims[1 - flip_a], width = s_.between(1, 3);
    const Operand addend =
        d_.opset() >= 11 && s_.one_in(4) ? Operand{} : fresh(x.dtype, varied({x.dims[flip_a], width}));
    return d_.op("Gemm", {x, fresh(x.dtype, flip_b == 1 ? Ints{width, depth} : Ints{depth, width}), addend},
                 {{"transA", flip_a},
                  {"transB", flip_b},
                  {"alpha", s_.pick({1.0F, 1.0F, 0.5F, 0.0F})},
                  {"beta", s_.pick({1.0F, 1.0F, -2.0F, 0.0F})}});
  }

  Operand reduction(const Operand& x) {
    Attributes attributes{{"keepdims", s_.between(0, 1)}};
    if (!s_.one_in(6)) attributes["axes"] = some_axes(x.rank());
    if (d_.opset() >= 18 && s_.one_in(4)) attributes["noop_with_empty_axes"] = 1;
    return d_.op(s_.pick({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}), {x}, attributes);
  }

  Operand norm(const Operand& x) {
    require(x.rank() > 1 && is_float(x.dtype), "a norm takes floats with a channel axis");
    const auto vector = [&](bool is_positive = false) { return d_.weight(x.dtype, {x.dims[1]}, is_positive); };
    if (x.rank() > 2 && s_.one_in(6))
      return d_.op("InstanceNormalization", {x, vector(), vector()}, {{"epsilon", 0.5F}});
    if (d_.opset() < 17 || s_.one_in(2)) {
      return d_.op("BatchNormalization", {x, vector(), vector(), vector(), vector(true)},
                   {{"epsilon", s_.pick({1e-5F, 0.5F})}});
    }
    const std::int64_t axis = s_.one_in(3) ? s_.between(0, x.rank() - 1) : x.rank() - 1;
    const Ints dims(x.dims.begin() + axis, x.dims.end());
    const Attributes attributes{{"axis", spelled(axis, x.rank())}, {"epsilon", 0.5F}};
    if (d_.opset() >= 23 && s_.one_in(2)) return d_.op("RMSNormalization", {x, fresh(x.dtype, dims)}, attributes);
    return d_.op("LayerNormalization", {x, fresh(x.dtype, dims), s_.one_in(3) ? Operand{} : fresh(x.dtype, dims)},
                 attributes);
  }

  Operand softmax(const Operand& x) {
    const std::int64_t axis = spelled(s_.between(0, x.rank() - 1), x.rank());
    return d_.op("Softmax", {d_.op("Tanh", {x})}, s_.one_in(3) ? Attributes{} : Attributes{{"axis", axis}});
  }

  Operand foreign(const Operand& x) {
    if (s_.one_in(3)) return d_.op("Tile", {x, list(s_.between(1, 2, x.rank()))});
    if (s_.one_in(3)) return d_.op("PRelu", {x, d_.weight(x.dtype, {})});
    return d_.op(s_.pick({"Dropout", "Softsign", "Elu"}), {x});
  }

  Draft& d_;
  Sketch& s_;
};

}  // namespace

void grow(Draft& draft, Sketch& dice) { Grower(draft, dice).step(); }

}  // namespace equigraph::testing
