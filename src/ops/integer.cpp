// Convolutions and products of bytes: those of floats, on the operands less their zero points, in 32-bit integers.

#include "ops/integer.h"

namespace equigraph {
namespace {

/// `counterpart` is the operator of floats. The second operand may have a zero point for each column if `by_column`.
Op of_bytes(std::string_view name, std::string_view counterpart, std::vector<AttributeSpec> attributes,
            bool by_column) {
  Op op{.name = name, .kind = OpKind::linear, .since = 10, .min_inputs = 2, .max_inputs = 4};
  op.attributes = std::move(attributes);
  op.infer = [=](Call& call, const Setting& setting) {
    std::vector<Type> floats;
    for (std::size_t side = 0; side < 2; ++side) {
      const Type& operand = call.inputs[side];
      require(operand.dtype == DataType::u8 || operand.dtype == DataType::i8, "the operands must be bytes");
      require(operand.rank() >= 2, "vectors are not modelled");
      floats.push_back({DataType::f32, operand.shape});
      if (call.inputs.size() <= side + 2) continue;
      const Type& zero = call.inputs[side + 2];
      const bool is_row = by_column && side == 1 && zero.shape == Shape{operand.dim(-1)};
      require(zero.dtype == operand.dtype && (zero.rank() == 0 || zero.shape == Shape{1} || is_row),
              "this zero point is not modelled");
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

std::vector<Op> integer_ops() {
  Op conv = of_bytes("ConvInteger", "Conv",
                     {{"group", 1}, {"kernel_shape"}, {"auto_pad"}, {"strides"}, {"pads"}, {"dilations"}}, false);
  conv.scratch = [](const Call& call) { return find_op("Conv")->scratch(call); };
  conv.spell = [](Call& call) { find_op("Conv")->spell(call); };
  return {conv, of_bytes("MatMulInteger", "MatMul", {}, true)};
}

}  // namespace equigraph
