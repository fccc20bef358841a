// Matrix products.

#include "ops/axis_flow.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;

/// Both operands as stacks of matrices: a vector on the left is a row, and one on the right a column.
struct Stacks {
  Stacks(const Shape& a, const Shape& b) : left(a), right(b) {
    require(!a.empty() && !b.empty(), "a product of scalars");
    if (a.size() == 1) left.insert(left.begin(), 1);
    if (b.size() == 1) right.emplace_back(1);
    batch = broadcast_shapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  }
  Shape batched(const Shape& operand) const {
    Shape shape = batch;
    shape.insert(shape.end(), operand.end() - 2, operand.end());
    return shape;
  }
  Shape left, right, batch;
};

void infer_matmul(Call& call, const Setting&) {
  const Stacks stacks(call.inputs[0].shape, call.inputs[1].shape);
  same_extent(stacks.left.back(), stacks.right.end()[-2]);
  Shape shape = stacks.batch;
  if (call.inputs[0].rank() > 1) shape.push_back(stacks.left.end()[-2]);
  if (call.inputs[1].rank() > 1) shape.push_back(stacks.right.back());
  require(call.inputs[0].dtype != DataType::boolean, "a product of booleans");
  call.results = {{same_dtype(call.inputs), shape}};
}

std::vector<Array> matmul(Algebra& a, const Call& call, Arrays x) {
  const Stacks stacks(x[0]->type.shape, x[1]->type.shape);
  const auto stack = [&](const Array& operand, const Shape& shape) {
    return a.broadcast_to(a.reshape(operand, shape), stacks.batched(shape));
  };
  return {a.reshape(a.contract(stack(x[0], stacks.left), stack(x[1], stacks.right)), call.results[0].shape)};
}

Ints gemm_order(const Call& call, std::string_view flag) {
  return call.attributes.integer(flag) != 0 ? Ints{1, 0} : Ints{0, 1};
}

void infer_gemm(Call& call, const Setting& setting) {
  require(call.inputs[0].rank() == 2 && call.inputs[1].rank() == 2, "Gemm takes matrices");
  require(is_float(same_dtype(call.inputs)), "only Gemm of floats is modelled");
  require(call.inputs.size() == 3 || setting.opset >= 11, "Gemm needs its third operand before opset 11");
  call.attributes.real("alpha");
  require(call.attributes.real("beta") != 0 || call.inputs.size() < 3,
          "runtimes skip an operand that is scaled by zero");
  const Shape a = permuted(call.inputs[0].shape, gemm_order(call, "transA"));
  const Shape b = permuted(call.inputs[1].shape, gemm_order(call, "transB"));
  same_extent(a[1], b[0]);
  const Shape shape{a[0], b[1]};
  require(call.inputs.size() < 3 || broadcast_shapes(shape, call.inputs[2].shape) == shape, "the addend is too large");
  call.results = {{call.inputs[0].dtype, shape}};
}

std::vector<Array> gemm(Algebra& a, const Call& call, Arrays x) {
  const auto scaled = [&](const Array& array, std::string_view factor) {
    return a.apply(Fn::mul, {array, a.number(call.attributes.real(factor), array)});
  };
  const Array y =
      scaled(a.contract(a.transpose(x[0], gemm_order(call, "transA")), a.transpose(x[1], gemm_order(call, "transB"))),
             "alpha");
  return {x.size() < 3 ? y : a.apply(Fn::add, {y, scaled(x[2], "beta")})};
}

double twice(const Dim& depth) { return 2 * static_cast<double>(depth.sample().value_or(1)); }

/// The rows come from the left operand, the columns from the right one, and the stacks broadcast.
OperandAxes matmul_carries(const Call& call, int axis) {
  const int rank = call.results[0].rank();
  if (call.inputs[0].rank() < 2 || call.inputs[1].rank() < 2) return std::nullopt;
  const auto left = axis == rank - 1 ? whole : broadcast_axis(call, 0, axis),
             right = axis == rank - 2 ? whole : broadcast_axis(call, 1, axis);
  return left && right ? OperandAxes({*left, *right}) : std::nullopt;
}

}  // namespace

std::vector<Op> product_ops() {
  const Facts facts{{Trait::layer}, {{2, OperandRole::offset}}, MagnitudeLaw::contraction, {.integers = 9}};
  return {
      {.name = "MatMul",
       .kind = OpKind::linear,
       .min_inputs = 2,
       .max_inputs = 2,
       .infer = infer_matmul,
       .meaning = matmul,
       .work = [](const Call& call) { return twice(call.inputs[0].dim(-1)); },
       .carries = matmul_carries,
       .facts = facts},
      {.name = "Gemm",
       .kind = OpKind::linear,
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 0}},
       .infer = infer_gemm,
       .meaning = gemm,
       .work = [](const Call& call) { return twice(call.inputs[0].dim(gemm_order(call, "transA")[1])); },
       .facts = facts},
  };
}

}  // namespace equigraph
