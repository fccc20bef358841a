// Activations and normalizations that stand for several operators. What each computes is its decomposition into those.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/axis_flow.h"
#include "ops/decomposition.h"

namespace equigraph {
namespace {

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
      const ValueId cubic = b.add(x, with_number(b, "Mul", with_number(b, "Pow", x, 3), 0.044715));
      curve = b.op("Tanh", {with_number(b, "Mul", cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
    } else {
      curve = b.op("Erf", {with_number(b, "Div", x, std::numbers::sqrt2)});
    }
    return with_number(b, "Mul", b.mul(x, with_number(b, "Add", curve, 1)), 0.5);
  });
}

/// Over the axes from `first` on.
ValueId normalized(Builder& b, ValueId x, std::int64_t first, float epsilon, bool is_centred) {
  Ints axes = iota(b.type(x).rank());
  axes.erase(axes.begin(), axes.begin() + first);
  const auto mean = [&](ValueId of) { return b.op("ReduceMean", {of}, {{"axes", axes}}); };
  if (is_centred) x = b.op("Sub", {x, mean(x)});
  return b.op("Div", {x, b.op("Sqrt", {with_number(b, "Add", mean(b.mul(x, x)), epsilon)})});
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

/// A normalization of the sum of its first two operands, and of a bias that may come last. A second result is that sum.
/// The second operand may have one sequence for the whole batch. The kernels refuse other extents that differ.
Op skip_norm(std::string_view name, bool is_centred) {
  Op op{.name = name,
        .min_inputs = 3,
        .max_inputs = is_centred ? 5 : 4,
        .attributes = {{"epsilon"}},
        .work = [](const Call&) { return 9; },
        .result_slots = {0, 3}};
  op.infer = [](Call& call, const Setting& setting) {
    const Type& x = call.inputs[0];
    same_dtype(call.inputs);
    Shape skip = call.inputs[1].shape;
    if (x.rank() == 3 && skip.size() == 2) skip.insert(skip.begin(), 1);
    if (x.rank() == 3 && skip.size() == 3 && broadcast(x.dim(0), skip[0]) == x.dim(0)) skip[0] = x.dim(0);
    require((x.dtype == DataType::f32 || x.dtype == DataType::f16) && (x.rank() == 2 || x.rank() == 3) &&
                nominal(x.shape) == nominal(skip) && (x.rank() == 2 || x.dim(0) == skip[0]) &&
                call.attributes.real("epsilon") >= 0 && setting.output_count <= 2,
            "this sum is not modelled");
    for (const Type& parameter : std::span(call.inputs).subspan(2))
      require(parameter.shape == Shape{x.dim(-1)}, "a parameter must cover the last axis");
    call.results.assign(setting.output_count, x);
  };
  op.meaning = [=](Algebra& a, const Call& call, Op::Arrays operands) {
    std::vector<Array> results = decomposed(a, operands, [&](Builder& b, Values x) {
      const bool has_bias = std::ssize(x) == call.op->max_inputs;
      const ValueId sum = b.add(b.add(x[0], x[1]), has_bias ? x.back() : no_value);
      const ValueId normal = normalized(b, sum, b.type(sum).rank() - 1, call.attributes.real("epsilon"), is_centred);
      return std::vector{b.add(b.mul(normal, x[2]), is_centred && x.size() > 3 ? x[3] : no_value), sum};
    });
    results.resize(call.results.size());
    return results;
  };
  return op;
}

/// A convolution, a tensor of its shape that may be added, and a Relu. The CUDA provider has no other activation for
/// it, and no other type than float32.
Op fused_conv() {
  const std::vector<Op> windows = window_ops();
  const Op conv = *std::ranges::find(windows, "Conv", &Op::name);
  Op op{.name = "com.microsoft.FusedConv",
        .kind = OpKind::linear,
        .min_inputs = 2,
        .max_inputs = 4,
        .attributes = conv.attributes,
        .work = conv.work,
        .scratch = conv.scratch,
        .spell = conv.spell};
  op.attributes.push_back({"activation"});
  op.infer = [=](Call& call, const Setting& setting) {
    Call plain = call;
    plain.inputs.resize(std::min<std::size_t>(call.inputs.size(), 3));
    conv.infer(plain, setting);
    require(call.attributes.text("activation") == "Relu" && call.inputs[0].dtype == DataType::f32 &&
                (call.inputs.size() < 4 || call.inputs[3] == plain.results[0]),
            "this fusion is not modelled");
    call.attributes = plain.attributes;
    call.results = plain.results;
  };
  return fused(std::move(op), [](Builder& b, Attributes attributes, Values x) {
    attributes.erase("activation");
    const ValueId y = b.op("Conv", {x[0], x[1], x.size() > 2 ? x[2] : no_value}, attributes);
    return b.op("Relu", {b.add(y, x.size() > 3 ? x[3] : no_value)});
  });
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
      fused_conv(),
      skip_norm("com.microsoft.SkipLayerNormalization", true),
      skip_norm("com.microsoft.SkipSimplifiedLayerNormalization", false),
  };
}

}  // namespace equigraph
