// Operators that stand for several others. What each computes is its decomposition into those.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/axis_flow.h"
#include "ops/builder.h"
#include "ops/numeric.h"

namespace equigraph {
namespace {

using Values = std::span<const ValueId>;
using Decomposition = std::function<ValueId(Builder& b, const Attributes& attributes, Values operands)>;

/// `op`, with the meaning of its decomposition. `op.infer` says which calls are modelled.
Op fused(Op op, Decomposition decompose) {
  op.meaning = [decompose = std::move(decompose)](Algebra& a, const Call& call, Op::Arrays operands) {
    constexpr int any_opset = 23;
    Graph graph(any_opset);
    Builder b(graph);
    std::vector<ValueId> inputs;
    for (const Array& operand : operands) inputs.push_back(b.input("x", operand->type));
    b.output(decompose(b, call.attributes, inputs));
    return evaluate(a, graph, operands);
  };
  return op;
}

ValueId with(Builder& b, const char* op, ValueId x, double number) { return b.op(op, {x, b.filled(number, x)}); }

/// Without `is_approximate`, its attribute says which curve it has.
Op gelu(std::string_view name, int since, std::optional<bool> is_approximate) {
  Op op{.name = name, .since = since, .work = [](const Call&) { return 16; }};
  if (!is_approximate) op.attributes = {{"approximate", "none"}};
  op.infer = [=](Call& call, const Setting&) {
    require(is_float(call.inputs[0].dtype), "the operands must be floats");
    if (!is_approximate) call.attributes.text("approximate");
    call.results = call.inputs;
  };
  return fused(pointwise(std::move(op)), [=](Builder& b, const Attributes& attributes, Values operands) {
    const ValueId x = operands[0];
    ValueId curve = no_value;
    if (is_approximate ? *is_approximate : attributes.text("approximate") == "tanh") {
      const ValueId cubic = b.add(x, with(b, "Mul", with(b, "Pow", x, 3), 0.044715));
      curve = b.op("Tanh", {with(b, "Mul", cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
    } else {
      curve = b.op("Erf", {with(b, "Div", x, std::numbers::sqrt2)});
    }
    return with(b, "Mul", b.mul(x, with(b, "Add", curve, 1)), 0.5);
  });
}

/// Over the axes from `first` on.
ValueId normalized(Builder& b, ValueId x, std::int64_t first, float epsilon, bool is_centred) {
  Ints axes = iota(b.type(x).rank());
  axes.erase(axes.begin(), axes.begin() + first);
  const auto mean = [&](ValueId of) { return b.op("ReduceMean", {of}, {{"axes", axes}}); };
  if (is_centred) x = b.op("Sub", {x, mean(x)});
  return b.op("Div", {x, b.op("Sqrt", {with(b, "Add", mean(b.mul(x, x)), epsilon)})});
}

void infer_layer_norm(Call& call, const Setting&) {
  const Type& x = call.inputs[0];
  const int axis = normal_axis(call.attributes.integer("axis"), x.rank());
  require(is_float(same_dtype(call.inputs)) && call.attributes.integer("stash_type") == 1,
          "this precision is not modelled");
  for (const Type& parameter : std::span(call.inputs).subspan(1)) {
    require(parameter.shape == Shape(x.shape.begin() + axis, x.shape.end()),
            "a parameter must cover the normalized axes");
  }
  call.attributes.real("epsilon");
  call.attributes["axis"] = axis;
  call.results = {x};
}

Op layer_norm(std::string_view name, int since, bool is_centred) {
  Op op{.name = name,
        .since = since,
        .min_inputs = 2,
        .max_inputs = is_centred ? 3 : 2,
        .attributes = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}},
        .infer = infer_layer_norm,
        .work = [](const Call&) { return 8; },
        // The runtime's fusions look for the last axis by this spelling.
        .spell = [](Call& call) { call.attributes["axis"] = call.attributes.integer("axis") - call.inputs[0].rank(); },
        .carries = [](const Call& call,
                      int axis) { return from_first_operand(call, axis < call.attributes.integer("axis"), axis); }};
  return fused(std::move(op), [=](Builder& b, const Attributes& attributes, Values x) {
    const ValueId normal = normalized(b, x[0], attributes.integer("axis"), attributes.real("epsilon"), is_centred);
    return b.add(b.mul(normal, x[1]), x.size() > 2 ? x[2] : no_value);
  });
}

Op instance_norm() {
  Op op{.name = "InstanceNormalization", .min_inputs = 3, .max_inputs = 3, .attributes = {{"epsilon", 1e-5F}}};
  op.infer = [](Call& call, const Setting&) {
    const Type& x = call.inputs[0];
    require(x.rank() >= 3 && is_float(same_dtype(call.inputs)) && x.dtype != DataType::f64,
            "only floats of at most 32 bits, with a spatial axis, are modelled");
    require(call.inputs[1].shape == Shape{x.dim(1)} && call.inputs[2].shape == Shape{x.dim(1)},
            "a parameter needs one value a channel");
    call.attributes.real("epsilon");
    call.results = {x};
  };
  op.work = [](const Call&) { return 8; };
  op.carries = [](const Call& call, int axis) {
    return axis == 1 ? OperandAxes({1, 0, 0}) : from_first_operand(call, axis == 0, 0);
  };
  return fused(std::move(op), [](Builder& b, const Attributes& attributes, Values x) {
    Shape column(b.shape(x[0]).size() - 1, 1);
    column[0] = b.type(x[0]).dim(1);
    const ValueId normal = normalized(b, x[0], 2, attributes.real("epsilon"), true);
    return b.add(b.mul(normal, b.reshape(x[1], column)), b.reshape(x[2], column));
  });
}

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
  op.work = [](const Call& call) { return 4 * static_cast<double>(call.inputs[1].dim(-2).sample().value_or(1)); };
  return fused(std::move(op), [=](Builder& b, const Attributes& attributes, Values x) {
    const std::int64_t heads = attributes.integer(head_counts[0]);
    const Ints swap{0, 2, 1, 3};
    const auto by_head = [&](ValueId rows) {
      const Shape& shape = b.shape(rows);
      return shape.size() == 4
                 ? rows
                 : b.transpose(b.reshape(rows, {shape[0], shape[1], heads, shape[2].size() / heads}), swap);
    };
    ValueId scores = b.op("MatMul", {by_head(x[0]), b.transpose(by_head(x[1]), {0, 1, 3, 2})});
    scores = b.add(with(b, "Mul", scores, attributes.real("scale")), x.size() > 3 ? x[3] : no_value);
    if (attributes.integer(causal) != 0)
      scores = b.add(scores, b.constant(causal_mask(b.type(scores).dtype, b.type(scores).dim(3).size())));
    return b.reshape(b.transpose(b.op("MatMul", {b.op("Softmax", {scores}), by_head(x[2])}), swap), b.shape(x[0]));
  });
}

Op multi_head_attention() {
  Op op = attention("com.microsoft.MultiHeadAttention", 7, {"num_heads"}, "unidirectional", true);
  op.slots = {0, 1, 2, 5};
  return op;
}

}  // namespace

std::vector<Op> fused_ops() {
  return {
      gelu("Gelu", 20, std::nullopt),
      gelu("com.microsoft.Gelu", 7, false),
      gelu("com.microsoft.FastGelu", 7, true),
      layer_norm("LayerNormalization", 17, true),
      layer_norm("RMSNormalization", 23, false),
      instance_norm(),
      attention("Attention", 23, {"q_num_heads", "kv_num_heads"}, "is_causal", false),
      multi_head_attention(),
  };
}

}  // namespace equigraph
