// Matrix products, and attention.

#include <cmath>

#include "ops/op.h"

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

/// Minus infinity where a query would see a later key.
Tensor causal_mask(DataType dtype, std::int64_t length) {
  std::vector<float> mask(length * length);
  for (std::int64_t at = 0; at < length * length; ++at) mask[at] = at % length > at / length ? -INFINITY : 0;
  return Tensor::of(dtype, {length, length}, std::move(mask));
}

/// The queries and the result are [batch, length, heads × width]. So are the keys and values, or with `takes_a_cache`
/// they may be [batch, heads, length, width]. It has a stated scale, and perhaps a mask to add to the scores. `causal`
/// names the attribute that stands for a causal mask.
Op attention(std::string_view name, int since, const std::vector<std::string_view>& head_counts,
             std::string_view causal, bool takes_a_cache) {
  Op op{.name = name, .kind = OpKind::linear, .since = since, .min_inputs = 3, .max_inputs = 4};
  op.attributes = {{"scale"}, {causal, 0}};
  for (const std::string_view count : head_counts) op.attributes.push_back({count});
  op.infer = [=](Call& call, const Setting&) {
    const std::int64_t heads = call.attributes.integer(head_counts[0]);
    require(heads > 0 && heads == call.attributes.integer(head_counts.back()) && call.attributes.real("scale") > 0 &&
                is_float(same_dtype(call.inputs)) && call.inputs[0].dtype != DataType::f64,
            "this attention is not modelled");
    const Type &q = call.inputs[0], &k = call.inputs[1];
    require(q.rank() == 3 && q.dim(2).size() % heads == 0 && k.rank() >= 3 && k == call.inputs[2],
            "queries, keys and values do not fit");
    const Dim keys = k.dim(-2);
    require(k.shape == Shape{q.dim(0), keys, q.dim(2)} ||
                (takes_a_cache && k.shape == Shape{q.dim(0), heads, keys, q.dim(2).size() / heads}),
            "queries and keys do not fit");
    require(call.attributes.integer(causal) == 0 || (q.dim(1) == keys && call.inputs.size() == 3),
            "only a causal attention of a sequence to itself is modelled");
    if (call.inputs.size() > 3) {
      const Shape &mask = call.inputs[3].shape, scores{q.dim(0), heads, q.dim(1), keys};
      require(
          mask.size() == 4 && broadcast_shapes(mask, scores) == scores && mask[2] == scores[2] && mask[3] == scores[3],
          "this mask is not modelled");
    }
    call.results = {q};
  };
  op.meaning = [=](Algebra& a, const Call& call, Arrays x) {
    const std::int64_t heads = call.attributes.integer(head_counts[0]);
    const auto by_head = [&](const Array& rows) {
      const Shape& shape = rows->type.shape;
      if (shape.size() == 4) return rows;
      return a.transpose(a.reshape(rows, {shape[0], shape[1], heads, shape[2].size() / heads}), {0, 2, 1, 3});
    };
    Array scores = a.contract(by_head(x[0]), a.transpose(by_head(x[1]), {0, 1, 3, 2}));
    scores = a.apply(Fn::mul, {scores, a.number(call.attributes.real("scale"), scores)});
    if (x.size() > 3) scores = a.apply(Fn::add, {scores, x[3]});
    if (call.attributes.integer(causal) != 0)
      scores = a.apply(Fn::add, {scores, a.constant(causal_mask(scores->type.dtype, scores->type.dim(3).size()))});
    const Op& softmax = *find_op("Softmax");
    const Array shares = softmax.meaning(a, {&softmax, {{"axis", 3}}}, {&scores, 1})[0];
    return std::vector{a.reshape(a.transpose(a.contract(shares, by_head(x[2])), {0, 2, 1, 3}), call.results[0].shape)};
  };
  op.work = [](const Call& call) { return 2 * twice(call.inputs[1].dim(-2)); };
  return op;
}

Op multi_head_attention() {
  Op op = attention("com.microsoft.MultiHeadAttention", 7, {"num_heads"}, "unidirectional", true);
  op.slots = {0, 1, 2, 5};
  return op;
}

}  // namespace

std::vector<Op> product_ops() {
  return {
      {.name = "MatMul",
       .kind = OpKind::linear,
       .min_inputs = 2,
       .max_inputs = 2,
       .infer = infer_matmul,
       .meaning = matmul,
       .work = [](const Call& call) { return twice(call.inputs[0].dim(-1)); }},
      {.name = "Gemm",
       .kind = OpKind::linear,
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {{"alpha", 1.0F}, {"beta", 1.0F}, {"transA", 0}, {"transB", 0}},
       .infer = infer_gemm,
       .meaning = gemm,
       .work = [](const Call& call) { return twice(call.inputs[0].dim(gemm_order(call, "transA")[1])); }},
      attention("Attention", 23, {"q_num_heads", "kv_num_heads"}, "is_causal", false),
      multi_head_attention(),
  };
}

}  // namespace equigraph
