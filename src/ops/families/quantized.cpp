// Operators on quantized numbers. Each is an operator of floats, with zero points and scales around it.

#include <algorithm>

#include "ops/axis_flow.h"

namespace equigraph {
namespace {

std::vector<AttributeSpec> window_attributes() {
  return {{"group", 1}, {"kernel_shape"}, {"auto_pad"}, {"strides"}, {"pads"}, {"dilations"}};
}

bool is_byte(DataType dtype) { return dtype == DataType::u8 || dtype == DataType::i8; }
bool is_single(const Type& type) { return type.rank() == 0 || type.shape == Shape{1}; }

/// A scale or a zero point as floats. A vector lies along this axis of `of`.
Array parameter_for(Algebra& a, const Array& parameter, const Array& of, std::int64_t axis) {
  Shape shape(is_single(parameter->type) ? 0 : of->type.rank() - axis, 1);
  if (!shape.empty()) shape[0] = parameter->type.dim(0);
  return a.reshape(a.cast(parameter, DataType::f32), shape);
}

/// `x` holds the integers, their scale, and perhaps their zero point.
Array dequantize(Algebra& a, Op::Arrays x, std::int64_t axis = 0) {
  Array steps = a.cast(x[0], DataType::f32);
  if (x.size() > 2) steps = a.apply(Fn::sub, {steps, parameter_for(a, x[2], steps, axis)});
  return a.apply(Fn::mul, {steps, parameter_for(a, x[1], steps, axis)});
}

/// To the nearest whole number, and from halfway to the even one.
Array nearest_whole(Algebra& a, const Array& x) {
  const Array half = a.number(0.5, x), below = a.apply(Fn::floor, {x}), rest = a.apply(Fn::sub, {x, below});
  const Array pairs = a.apply(Fn::floor, {a.apply(Fn::mul, {below, half})});
  const Array odd = a.apply(Fn::sub, {below, a.apply(Fn::add, {pairs, pairs})});
  const Array up = a.cast(a.apply(Fn::less, {half, rest}), x->type.dtype);
  return a.apply(Fn::add, {below, a.apply(Fn::select, {a.apply(Fn::equal, {rest, half}), odd, up})});
}

/// `parameters` are the scale, and perhaps the zero point.
Array quantize(Algebra& a, const Array& x, Op::Arrays parameters, DataType to, std::int64_t axis = 0) {
  Array steps = nearest_whole(a, a.apply(Fn::div, {x, parameter_for(a, parameters[0], x, axis)}));
  if (parameters.size() > 1) steps = a.apply(Fn::add, {steps, parameter_for(a, parameters[1], x, axis)});
  const double least = to == DataType::u8 ? 0 : INT8_MIN;
  return a.cast(a.apply(Fn::max, {a.apply(Fn::min, {steps, a.number(least + UINT8_MAX, x)}), a.number(least, x)}), to);
}

/// QuantizeLinear or DequantizeLinear, between float32 and bytes, with one scale or one for each place along an axis.
Op conversion(std::string_view name, Trait direction) {
  Op op{.name = name, .since = 10, .min_inputs = 2, .max_inputs = 3};
  op.attributes = {{.name = "axis", .fallback = 1, .since = 13}};
  op.infer = [=](Call& call, const Setting&) {
    const Type &x = call.inputs[0], &scale = call.inputs[1];
    const DataType narrow = call.inputs.size() > 2          ? call.inputs[2].dtype
                            : direction == Trait::quantizes ? DataType::u8
                                                            : x.dtype;
    require(is_byte(narrow) && scale.dtype == DataType::f32 && call.inputs.back().shape == scale.shape &&
                x.dtype == (direction == Trait::quantizes ? DataType::f32 : narrow),
            "only float32 and bytes are modelled");
    if (const std::int64_t axis = call.attributes.integer("axis"); !is_single(scale)) {
      call.attributes["axis"] = normal_axis(axis, x.rank());
      require(is_static(scale.shape) && scale.shape == Shape{x.dim(axis)}, "blocks are not modelled");
    }
    call.results = {{direction == Trait::quantizes ? narrow : DataType::f32, x.shape}};
  };
  op.meaning = [=](Algebra& a, const Call& call, Op::Arrays x) {
    const std::int64_t axis = call.attributes.integer("axis");
    return std::vector{direction == Trait::quantizes ? quantize(a, x[0], x.subspan(1), call.results[0].dtype, axis)
                                                     : dequantize(a, x, axis)};
  };
  return with_facts(std::move(op), {{Trait::quantized, direction}});
}

/// The range of the bytes covers the operand and zero.
Op dynamic_quantizer() {
  Op op{.name = "DynamicQuantizeLinear", .since = 11, .work = [](const Call&) { return 3; }};
  op.infer = [](Call& call, const Setting&) {
    const Type& x = call.inputs[0];
    require(x.dtype == DataType::f32 && product(x.shape) != 0, "only float32 is modelled");
    call.results = {{DataType::u8, x.shape}, {DataType::f32, {}}, {DataType::u8, {}}};
  };
  op.meaning = [](Algebra& a, const Call&, Op::Arrays x) {
    const Array zero = a.number(0, x[0]), all = a.reshape(x[0], {product(x[0]->type.shape)});
    const auto bound = [&](Fn fn) { return a.apply(fn, {a.reduce(fn, all), zero}); };
    const Array range = a.apply(Fn::sub, {bound(Fn::max), bound(Fn::min)});
    const Array scale = a.apply(Fn::select, {a.apply(Fn::equal, {range, zero}), a.number(1, zero),
                                             a.apply(Fn::div, {range, a.number(UINT8_MAX, zero)})});
    const Array point = quantize(a, a.apply(Fn::neg, {bound(Fn::min)}), {&scale, 1}, DataType::u8);
    return std::vector{quantize(a, x[0], std::vector{scale, point}, DataType::u8), scale, point};
  };
  return with_facts(std::move(op), {{Trait::quantized, Trait::quantizes}});
}

/// An operator that takes each of the operands of `counterpart` as bytes, a scale and a zero point, and then the scale
/// and the zero point of its result. A layer's weight may have a scale for each place along `weight_axis`.
Op between_bytes(std::string_view name, std::string_view counterpart, int operands,
                 std::vector<AttributeSpec> attributes = {}, std::optional<int> weight_axis = {}) {
  const auto count = static_cast<std::size_t>(operands);
  const auto of_floats = [=](const std::function<Shape(std::size_t)>& shape_of, Attributes stated) {
    constexpr int any_opset = 17;
    std::vector<Type> floats;
    for (std::size_t i = 0; i < count; ++i) floats.push_back({DataType::f32, shape_of(3 * i)});
    stated.erase("opset");
    return make_call(*find_op(counterpart), std::move(floats), std::move(stated), {any_opset});
  };
  const auto plain = [=](const Call& call) {
    return of_floats([&](std::size_t slot) { return call.inputs[slot].shape; }, call.attributes);
  };
  Op op{.name = name, .kind = weight_axis ? OpKind::linear : OpKind::other, .since = 10};
  op.min_inputs = op.max_inputs = 3 * operands + 2;
  op.attributes = std::move(attributes);
  op.infer = [=](Call& call, const Setting&) {
    const Call normal = plain(call);
    for (const auto& [key, value] : normal.attributes) call.attributes[key] = value;
    std::erase_if(call.attributes,
                  [&](const auto& each) { return each.first != "opset" && !normal.attributes.contains(each.first); });
    for (std::size_t slot = 0; slot <= 3 * count; slot += 3) {
      const std::size_t first = slot < 3 * count ? slot + 1 : slot;
      const Type &bytes = call.inputs[slot < 3 * count ? slot : 0], &scale = call.inputs[first],
                 &zero = call.inputs[first + 1];
      const auto fits = [&](const Type& each) {
        return is_single(each) ||
               (slot == 3 && weight_axis && bytes.rank() > 1 && each.shape == Shape{bytes.dim(*weight_axis)});
      };
      require(is_byte(bytes.dtype) && zero.dtype == bytes.dtype && scale.dtype == DataType::f32 && fits(scale) &&
                  fits(zero),
              "this quantization is not modelled");
    }
  };
  op.meaning = [=](Algebra& a, const Call& call, Op::Arrays x) {
    std::vector<Array> floats;
    for (std::size_t slot = 0; slot < 3 * count; slot += 3)
      floats.push_back(dequantize(a, x.subspan(slot, 3), weight_axis == -1 ? x[slot]->type.rank() - 1 : 0));
    if (x.size() > 3 * count + 2) {  // A bias, in steps of the product of the two scales.
      floats.push_back(a.apply(Fn::mul, {a.cast(x.back(), DataType::f32), a.apply(Fn::mul, {x[1], x[4]})}));
    }
    const Array y = find_op(counterpart)->meaning(a, plain(call), floats)[0];
    return std::vector{quantize(a, y, x.subspan(3 * count, 2), call.results[0].dtype)};
  };
  op.work = [=](const Call& call) { return find_op(counterpart)->work(plain(call)); };
  op.facts.traits = {Trait::quantized};
  op.facts.outline = [=](const SpelledCall& x) {
    const Call normal = of_floats([&](std::size_t slot) { return x.at(slot).shape; }, x.attributes);
    return std::vector{Type{x.at(x.has(3 * count + 1) ? 3 * count + 1 : 0).dtype, normal.results[0].shape}};
  };
  return op;
}

Op quantized_conv() {
  Op op = between_bytes("QLinearConv", "Conv", 2, window_attributes(), 0);
  ++op.max_inputs;
  op.infer = [infer = op.infer](Call& call, const Setting& setting) {
    infer(call, setting);
    require(call.inputs.size() < 9 || call.inputs[8] == Type{DataType::i32, {call.inputs[3].dim(0)}},
            "the bias needs one value a filter");
  };
  op.scratch = [](const Call& call) { return find_op("Conv")->scratch(call); };
  op.spell = [](Call& call) { call.attributes["kernel_shape"] = kernel_of(call.inputs[3]); };
  op.facts.traits.push_back(Trait::filters);
  return op;
}

/// Its attribute `opset` says which Softmax it stands for. They agree on the last axis.
Op quantized_softmax() {
  Op op = between_bytes("com.microsoft.QLinearSoftmax", "Softmax", 1, {{"axis"}, {"opset"}});
  op.infer = [infer = op.infer](Call& call, const Setting& setting) {
    call.attributes.integer("axis");
    infer(call, setting);
    require(call.attributes.integer("opset") >= 13 || call.attributes.integer("axis") == call.inputs[0].rank() - 1,
            "Softmax flattens before opset 13");
  };
  return op;
}

/// A product with a weight of 4 or 8 bits, [columns, blocks, bytes], that has a scale for each block of each column.
/// Its zero points are packed like the weight, and without them lie in the middle of the range.
Op block_product() {
  Op op{.name = "com.microsoft.MatMulNBits", .kind = OpKind::linear, .min_inputs = 3, .max_inputs = 4};
  op.attributes = {{"K"}, {"N"}, {"bits"}, {"block_size"}, {"accuracy_level", 0}};
  op.infer = [](Call& call, const Setting&) {
    const Type &x = call.inputs[0], &weight = call.inputs[1], &scales = call.inputs[2];
    const std::int64_t bits = call.attributes.integer("bits"), block = call.attributes.integer("block_size");
    require((bits == 4 || bits == 8) && weight.dtype == DataType::u8 && weight.rank() == 3 && is_static(weight.shape) &&
                weight.dim(0) == call.attributes.integer("N") && weight.dim(2) * (8 / bits) == block &&
                weight.dim(1) * block == call.attributes.integer("K") && product(weight.shape) != 0,
            "this packing is not modelled");
    require(x.rank() > 0 && is_float(x.dtype) && scales.dtype == x.dtype &&
                product(scales.shape) == weight.dim(0) * weight.dim(1),
            "the scales do not fit");
    same_extent(x.dim(-1), call.attributes.integer("K"));
    const Dim zero_bytes = weight.dim(0) * (weight.dim(1) * bits + 7).floor_divide(8);
    require(
        call.inputs.size() < 4 || (call.inputs[3].dtype == DataType::u8 && product(call.inputs[3].shape) == zero_bytes),
        "these zero points are not modelled");
  };
  op.meaning = [](Algebra& a, const Call& call, Op::Arrays x) {
    const std::int64_t bits = call.attributes.integer("bits"), depth = call.attributes.integer("K");
    const Dim &columns = x[1]->type.dim(0), &blocks = x[1]->type.dim(1);
    const auto unpacked = [&](const Array& packed) {
      const std::int64_t row = product(packed->type.shape).size() / columns.size();
      const Array bytes = a.reshape(a.cast(packed, x[0]->type.dtype), {columns, row, 1}), base = a.number(16, bytes);
      const Array high = a.apply(Fn::floor, {a.apply(Fn::div, {bytes, base})});
      const Array low = a.apply(Fn::sub, {bytes, a.apply(Fn::mul, {high, base})});
      return a.reshape(bits == 8 ? bytes : a.concat(std::vector{low, high}, 2), {columns, row * 8 / bits});
    };
    const Array zeros = x.size() < 4 ? a.number(bits == 8 ? 128 : 8, x[0])
                                     : a.reshape(a.slice(unpacked(x[3]), 1, 0, blocks), {columns, blocks, 1});
    const Array steps = a.apply(Fn::sub, {a.reshape(unpacked(x[1]), {columns, blocks, depth / blocks.size()}), zeros});
    const Array weight = a.reshape(a.apply(Fn::mul, {steps, a.reshape(x[2], {columns, blocks, 1})}), {columns, depth});
    const Array rows = a.reshape(x[0], {product(x[0]->type.shape).floor_divide(depth), depth});
    return std::vector{a.reshape(a.contract(rows, a.transpose(weight, {1, 0})), call.results[0].shape)};
  };
  op.work = [](const Call& call) { return 2 * static_cast<double>(call.attributes.integer("K")); };
  op.carries = [](const Call& call, int axis) {
    return from_first_operand(call, axis < call.inputs[0].rank() - 1, axis);
  };
  return op;
}

/// It computes in 32-bit integers, on its operands less their zero points. The second operand may have a zero point for
/// each column if `by_column`.
Op of_bytes(std::string_view name, std::string_view counterpart, std::vector<AttributeSpec> attributes,
            bool by_column) {
  Op op{.name = name, .kind = OpKind::linear, .since = 10, .min_inputs = 2, .max_inputs = 4};
  op.attributes = std::move(attributes);
  op.infer = [=](Call& call, const Setting& setting) {
    std::vector<Type> floats;
    for (std::size_t side = 0; side < 2; ++side) {
      const Type& operand = call.inputs[side];
      require(is_byte(operand.dtype), "the operands must be bytes");
      require(operand.rank() >= 2, "vectors are not modelled");
      floats.push_back({DataType::f32, operand.shape});
      if (call.inputs.size() <= side + 2) continue;
      const Type& zero = call.inputs[side + 2];
      const bool is_row = by_column && side == 1 && zero.shape == Shape{operand.dim(-1)};
      require(zero.dtype == operand.dtype && (is_single(zero) || is_row), "this zero point is not modelled");
    }
    Call plain = make_call(*find_op(counterpart), std::move(floats), call.attributes, setting);
    call.attributes = std::move(plain.attributes);
    call.results = {{DataType::i32, plain.results[0].shape}};
  };
  op.meaning = [=](Algebra& a, const Call& call, Op::Arrays x) {
    std::vector<Array> wide;
    for (std::size_t side = 0; side < 2; ++side) {
      wide.push_back(a.cast(x[side], DataType::i32));
      if (x.size() > side + 2) wide[side] = a.apply(Fn::sub, {wide[side], a.cast(x[side + 2], DataType::i32)});
    }
    return find_op(counterpart)->meaning(a, call, wide);
  };
  op.work = [=](const Call& call) { return find_op(counterpart)->work(call); };
  return op;
}

}  // namespace

std::vector<Op> quantized_ops() {
  Op conv = of_bytes("ConvInteger", "Conv", window_attributes(), false);
  conv.scratch = [](const Call& call) { return find_op("Conv")->scratch(call); };
  conv.spell = [](Call& call) { find_op("Conv")->spell(call); };
  conv.facts.traits = {Trait::filters, Trait::refuses_empty};
  return {
      conv,
      of_bytes("MatMulInteger", "MatMul", {}, true),
      conversion("QuantizeLinear", Trait::quantizes),
      conversion("DequantizeLinear", Trait::dequantizes),
      dynamic_quantizer(),
      quantized_conv(),
      between_bytes("QLinearMatMul", "MatMul", 2, {}, -1),
      between_bytes("com.microsoft.QLinearAdd", "Add", 2),
      between_bytes("com.microsoft.QLinearMul", "Mul", 2),
      between_bytes("com.microsoft.QLinearSigmoid", "Sigmoid", 1),
      between_bytes("com.microsoft.QLinearLeakyRelu", "LeakyRelu", 1, {{"alpha"}}),
      quantized_softmax(),
      block_product(),
  };
}

}  // namespace equigraph
