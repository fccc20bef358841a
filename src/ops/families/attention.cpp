// Attention and rotary positions as single operators. What each computes is its decomposition.

#include <cmath>
#include <utility>

#include "ops/decomposition.h"

namespace equigraph {
namespace {

/// Minus infinity where a query would see a later key.
Tensor causal_mask(DataType dtype, std::int64_t length) {
  std::vector<float> mask(length * length);
  for (std::int64_t at = 0; at < length * length; ++at) mask[at] = at % length > at / length ? -INFINITY : 0;
  return Tensor::of(dtype, {length, length}, std::move(mask));
}

/// The shape of an operand as [batch, heads, length, width]. It may be [batch, length, heads × width] instead, and the
/// attribute `count` then gives the heads.
Shape by_head(const Type& x, const Attributes& attributes, std::string_view count) {
  if (x.rank() == 4) return x.shape;
  const std::int64_t heads = attributes.integer(count);
  require(x.rank() == 3 && heads > 0 && x.dim(2).size() % heads == 0, "the heads do not fit");
  return {x.dim(0), heads, x.dim(1), x.dim(2).size() / heads};
}

/// How an operator for attention names its attributes, and which layouts it takes.
struct Dialect {
  std::string_view query_heads, key_heads, causal;
  /// Whether the operands of these ranks go together.
  bool (*takes)(int query_rank, int key_rank);
};

/// The kernels refuse extents that differ, so it is enough that they are nominally equal.
void infer_attention(Call& call, const Dialect& dialect) {
  const std::span<const Type> floats = std::span(call.inputs).first(std::min<std::size_t>(call.inputs.size(), 4));
  require(call.attributes.real("scale") > 0 && is_float(same_dtype(floats)) && call.inputs[0].dtype != DataType::f64 &&
              dialect.takes(call.inputs[0].rank(), call.inputs[1].rank()),
          "this attention is not modelled");
  const Shape q = nominal(by_head(call.inputs[0], call.attributes, dialect.query_heads)),
              k = nominal(by_head(call.inputs[1], call.attributes, dialect.key_heads));
  Shape v = nominal(by_head(call.inputs[2], call.attributes, dialect.key_heads));
  same_extent(std::exchange(v[2], k[2]), k[2]);  // A cache's keys and values may name their length differently.
  const bool knows_groups = dialect.query_heads != dialect.key_heads;
  require(call.inputs[1].rank() == call.inputs[2].rank() && k == v && k[0] == q[0] && k[3] == q[3] && k[1].size() > 0 &&
              (knows_groups ? q[1].size() % k[1].size() == 0 : q[1] == k[1]),
          "queries, keys and values do not fit");
  require(call.attributes.integer(dialect.causal) == 0 ||
              (call.inputs[0].dim(-2) == call.inputs[1].dim(-2) && call.inputs.size() == 3),
          "only a causal attention of a sequence to itself is modelled");
  if (call.inputs.size() > 3) {
    const Shape mask = nominal(call.inputs[3].shape), scores{q[0], q[1], q[2], k[2]};
    require(
        mask.size() == 4 && broadcast_shapes(mask, scores) == scores && mask[2] == scores[2] && mask[3] == scores[3],
        "this mask is not modelled");
  }
  require(
      call.inputs.size() < 5 || (call.inputs[4].dtype == DataType::i32 && nominal(call.inputs[4].shape) == Shape{q[0]}),
      "only a length for each sequence is modelled");
  call.results = {call.inputs[0]};
}

/// What the runtime adds to the scores of the keys beyond each sequence's length.
ValueId beyond_lengths(Builder& b, ValueId lengths, ValueId scores) {
  const std::int64_t keys = b.type(scores).dim(3).size();
  const ValueId places = b.constant(Tensor::of(DataType::i32, {keys}, iota(keys)));
  const ValueId is_within = b.op("Less", {places, b.op("Unsqueeze", {lengths}, {{"axes", Ints{1, 2, 3}}})});
  return b.op("Where", {is_within, b.filled(0, scores), b.filled(-10000, scores)});
}

ValueId decompose_attention(Builder& b, const Attributes& attributes, Values x, const Dialect& dialect) {
  const Ints swap{0, 2, 1, 3};
  const auto apart = [&](ValueId operand, std::string_view count) {
    const Shape shape = by_head(b.type(operand), attributes, count);
    return b.type(operand).rank() == 4 ? operand : b.transpose(b.reshape(operand, permuted(shape, swap)), swap);
  };
  const ValueId q = apart(x[0], dialect.query_heads);
  const auto for_each_head = [&](ValueId operand) {
    const ValueId groups = apart(operand, dialect.key_heads);
    Ints group_of_head = iota(b.type(q).dim(1).size());
    for (std::int64_t& head : group_of_head) head /= std::ssize(group_of_head) / b.type(groups).dim(1).size();
    return b.gather(groups, 1, group_of_head);
  };
  ValueId scores = b.op("MatMul", {q, b.transpose(for_each_head(x[1]), {0, 1, 3, 2})});
  scores = b.add(with_number(b, "Mul", scores, attributes.real("scale")), x.size() > 3 ? x[3] : no_value);
  if (x.size() > 4) scores = b.add(scores, beyond_lengths(b, x[4], scores));
  if (attributes.integer(dialect.causal) != 0)
    scores = b.add(scores, b.constant(causal_mask(b.type(scores).dtype, b.type(scores).dim(3).size())));
  const ValueId y = b.op("MatMul", {b.op("Softmax", {scores}), for_each_head(x[2])});
  return b.type(x[0]).rank() == 4 ? y : b.reshape(b.transpose(y, swap), b.shape(x[0]));
}

/// It takes queries, keys, values, and perhaps a mask to add to the scores. It has a stated scale, and no cache.
Op attention(std::string_view name, int since, const Dialect& dialect) {
  Op op{.name = name, .kind = OpKind::linear, .since = since, .min_inputs = 3, .max_inputs = 4};
  op.attributes = {{"scale"}, {dialect.causal, 0}, {dialect.query_heads}};
  if (dialect.key_heads != dialect.query_heads) op.attributes.push_back({dialect.key_heads});
  op.infer = [=](Call& call, const Setting&) { infer_attention(call, dialect); };
  op.work = [](const Call& call) { return 4 * static_cast<double>(call.inputs[1].dim(-2).sample().value_or(1)); };
  return fused(std::move(op), [=](Builder& b, const Attributes& attributes, Values x) {
    return decompose_attention(b, attributes, x, dialect);
  });
}

constexpr Dialect multi_head{"num_heads", "num_heads", "unidirectional",
                             [](int query_rank, int) { return query_rank == 3; }};

/// After the mask it may take the number of keys in each sequence.
Op multi_head_attention() {
  Op op = attention("com.microsoft.MultiHeadAttention", 7, multi_head);
  op.max_inputs = 5;
  op.slots = {0, 1, 2, 5, 4};
  return op;
}

/// The same with its projections: it takes rows, one weight and one bias for all three, and perhaps a mask.
Op packed_attention() {
  Op op = attention("com.microsoft.Attention", 7, multi_head);
  op.slots = {0, 1, 2, 5};
  op.infer = [](Call& call, const Setting&) {
    const Type &x = call.inputs[0], &weight = call.inputs[1];
    require(x.rank() == 3 && weight.rank() == 2 && weight.dim(0) == x.dim(2) && weight.dim(1).size() % 3 == 0 &&
                call.inputs[2].shape == Shape{weight.dim(1)},
            "the projections do not fit");
    Call projected = call;
    std::fill_n(projected.inputs.begin(), 3,
                Type{same_dtype(call.inputs), {x.dim(0), x.dim(1), weight.dim(1).size() / 3}});
    infer_attention(projected, multi_head);
    call.results = projected.results;
  };
  op.work = [](const Call& call) {
    return static_cast<double>(4 * call.inputs[0].dim(1).sample().value_or(1) + 6 * call.inputs[1].dim(0).size());
  };
  return fused(std::move(op), [](Builder& b, const Attributes& attributes, Values x) {
    const ValueId all = b.add(b.op("MatMul", {x[0], x[1]}), x[2]);
    std::vector<ValueId> operands = b.split(all, 2, Ints(3, b.type(all).dim(2).size() / 3));
    operands.insert(operands.end(), x.begin() + 3, x.end());
    return decompose_attention(b, attributes, operands, multi_head);
  });
}

/// It turns the two halves of each row of [batch, heads, length, width] into each other. The angles' cosines and sines
/// are two matrices, from the slot `tables` on, and the slot `rows` says which of their rows each place reads.
Op rotary_embedding(std::string_view name, int since, std::size_t tables, std::size_t rows) {
  Op op{.name = name, .since = since, .min_inputs = 4, .max_inputs = 4, .work = [](const Call&) { return 3; }};
  op.infer = [=](Call& call, const Setting&) {
    const Type &x = call.inputs[0], &table = call.inputs[tables];
    require(x.rank() == 4 && (x.dtype == DataType::f32 || x.dtype == DataType::f16) && table.dtype == x.dtype &&
                table == call.inputs[tables + 1] && table.rank() == 2 && table.dim(1) * 2 == x.dim(3) &&
                call.inputs[rows] == Type{DataType::i64, {x.dim(0), x.dim(2)}},
            "this rotation is not modelled");
    call.results = {x};
  };
  return fused(std::move(op), [=](Builder& b, const Attributes&, Values x) {
    const ValueId for_all_heads = b.op("Unsqueeze", {x[rows]}, {{"axes", Ints{1}}});
    const ValueId cosines = b.op("Gather", {x[tables], for_all_heads}),
                  sines = b.op("Gather", {x[tables + 1], for_all_heads});
    const std::vector<ValueId> halves = b.split(x[0], 3, Ints(2, b.type(cosines).dim(3).size()));
    return b.concat({b.op("Sub", {b.mul(halves[0], cosines), b.mul(halves[1], sines)}),
                     b.add(b.mul(halves[1], cosines), b.mul(halves[0], sines))},
                    3);
  });
}

}  // namespace

std::vector<Op> attention_ops() {
  const auto takes = [](int query_rank, int key_rank) { return query_rank == key_rank; };
  return {attention("Attention", 23, {"q_num_heads", "kv_num_heads", "is_causal", takes}), multi_head_attention(),
          packed_attention(), rotary_embedding("RotaryEmbedding", 23, 1, 3),
          rotary_embedding("com.microsoft.RotaryEmbedding", 7, 2, 1)};
}

}  // namespace equigraph
