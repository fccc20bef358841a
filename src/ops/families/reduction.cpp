// Reductions, running sums, Softmax, batch norm and LRN.

#include <algorithm>
#include <utility>

#include "ops/axis_flow.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;

Ints axes_from(std::int64_t first, int rank) {
  const Ints all = iota(rank);
  return {all.begin() + first, all.end()};
}

Array mean(Algebra& a, const Array& x, const Ints& axes) {
  const Dim count = product(permuted(x->type.shape, axes));
  return a.apply(Fn::div, {a.reduce_axes(Fn::add, x, axes), a.number(static_cast<double>(count.size()), x)});
}

void infer_reduction(Call& call, const Setting&) {
  const Type& x = call.inputs[0];
  require(x.dtype != DataType::boolean && product(x.shape) != 0, "this reduction is not modelled");
  Ints axes = call.attributes.contains("axes") ? normal_axes(call.attributes.ints("axes"), x.rank()) : Ints{};
  require(!axes.empty() || (call.attributes.integer("noop_with_empty_axes") == 0 && x.rank() > 0),
          "nothing is reduced");
  if (axes.empty()) axes = iota(x.rank());
  Type result{x.dtype, {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) {
      result.shape.push_back(x.dim(axis));
    } else if (call.attributes.integer("keepdims") != 0) {
      result.shape.emplace_back(1);
    }
  }
  call.attributes["axes"] = axes;
  call.attributes["noop_with_empty_axes"] = 0;
  call.results = {result};
}

double elements_per_result(const Call& call) {
  return static_cast<double>(call.inputs[0].bytes()) /
         static_cast<double>(std::max<std::int64_t>(call.results[0].bytes(), 1));
}

/// `fn` is unset for the mean.
Op reduction(std::string_view name, int axes_input_since, std::optional<Fn> fn, Facts facts = {}) {
  return along("axes",
               {.name = name,
                .attributes = {{.name = "axes", .slot = 1, .input_since = axes_input_since, .from_back_since = 11},
                               {.name = "keepdims", .fallback = 1, .is_flag = true},
                               {"noop_with_empty_axes", 0}},
                .infer = infer_reduction,
                .meaning =
                    [fn](Algebra& a, const Call& call, Arrays x) {
                      const Ints& axes = call.attributes.ints("axes");
                      return std::vector{
                          a.reshape(fn ? a.reduce_axes(*fn, x[0], axes) : mean(a, x[0], axes), call.results[0].shape)};
                    },
                .work = elements_per_result,
                .facts = std::move(facts)});
}

void infer_global_pool(Call& call, const Setting&) {
  Type result = call.inputs[0];
  require(result.rank() >= 3 && is_float(result.dtype) && result.dtype != DataType::f64,
          "a pool takes floats of at most 32 bits, with a spatial axis");
  std::fill(result.shape.begin() + 2, result.shape.end(), 1);
  call.results = {result};
}

void infer_softmax(Call& call, const Setting& setting) {
  const Type& x = call.inputs[0];
  call.attributes.emplace("axis", setting.opset < 13 ? 1 : -1);
  const int axis = normal_axis(call.attributes.integer("axis"), x.rank());
  // Before opset 13 it covers every axis from its own onward.
  require(setting.opset >= 13 || product(std::span(x.shape).subspan(axis + 1)) == 1,
          "Softmax flattens before opset 13");
  require(is_float(x.dtype), "Softmax takes floats");
  call.attributes["axis"] = axis;
  call.results = {x};
}

std::vector<Array> softmax(Algebra& a, const Call& call, Arrays x) {
  const Ints axes{call.attributes.integer("axis")};
  const Array powers = a.apply(Fn::exp, {a.apply(Fn::sub, {x[0], a.reduce_axes(Fn::max, x[0], axes)})});
  return {a.apply(Fn::div, {powers, a.reduce_axes(Fn::add, powers, axes)})};
}

Array deviation(Algebra& a, const Call& call, const Array& variance) {
  return a.apply(Fn::sqrt, {a.apply(Fn::add, {variance, a.number(call.attributes.real("epsilon"), variance)})});
}

void infer_batch_norm(Call& call, const Setting&) {
  const Type& x = call.inputs[0];
  require(x.rank() >= 2 && is_float(same_dtype(call.inputs)), "batch norm takes floats with a channel axis");
  require(call.attributes.integer("training_mode") == 0 && call.attributes.integer("spatial") == 1,
          "only inference is modelled");
  for (const Type& parameter : std::span(call.inputs).subspan(1)) {
    require(parameter.shape == Shape{x.dim(1)}, "a parameter needs one value a channel");
  }
  call.attributes.real("epsilon");
  call.attributes.erase("momentum");
  call.results = {x};
}

Array along_channels(Algebra& a, const Array& vector, const Array& image) {
  Shape shape(image->type.shape.size() - 1, 1);
  shape[0] = image->type.dim(1);
  return a.reshape(vector, shape);
}

std::vector<Array> batch_norm(Algebra& a, const Call& call, Arrays x) {
  const auto parameter = [&](int slot) { return along_channels(a, x[slot], x[0]); };
  const Array normal = a.apply(Fn::div, {a.apply(Fn::sub, {x[0], parameter(3)}), deviation(a, call, parameter(4))});
  return {a.apply(Fn::add, {a.apply(Fn::mul, {normal, parameter(1)}), parameter(2)})};
}

/// Each element is divided by a power of the sum of the squares in the channels around it.
Op response_norm() {
  Op op{.name = "LRN", .attributes = {{"size"}, {"alpha", 1e-4F}, {"beta", 0.75F}, {"bias", 1.0F}}};
  op.infer = [](Call& call, const Setting&) {
    constexpr std::int64_t widest = 255;
    const std::int64_t size = call.attributes.integer("size");
    require(call.inputs[0].dtype == DataType::f32 && call.inputs[0].rank() == 4 && size % 2 == 1 && size <= widest,
            "only images of float32 and odd sizes are modelled");
    require(call.attributes.real("alpha") > 0 && call.attributes.real("beta") > 0 && call.attributes.real("bias") > 0,
            "the divisor may be zero");
    call.results = call.inputs;
  };
  op.meaning = [](Algebra& a, const Call& call, Arrays x) {
    const std::int64_t size = call.attributes.integer("size");
    const auto number = [&](std::string_view name) { return a.number(call.attributes.real(name), x[0]); };
    Array sum = a.number(0, x[0]);
    const Array squares = a.pad(a.apply(Fn::mul, {x[0], x[0]}), {0, size / 2, 0, 0, 0, size / 2, 0, 0}, sum);
    for (std::int64_t shift = 0; shift < size; ++shift)
      sum = a.apply(Fn::add, {sum, a.slice(squares, 1, shift, x[0]->type.dim(1))});
    const Array mean_square = a.apply(Fn::div, {sum, a.number(static_cast<double>(size), sum)});
    const Array level = a.apply(Fn::add, {number("bias"), a.apply(Fn::mul, {number("alpha"), mean_square})});
    // The usual power is written with roots, of which exact arithmetic knows more.
    const Array root = a.apply(Fn::sqrt, {level});
    const Array divisor = call.attributes.real("beta") == 0.75F ? a.apply(Fn::mul, {root, a.apply(Fn::sqrt, {root})})
                                                                : a.apply(Fn::pow, {level, number("beta")});
    return std::vector{a.apply(Fn::div, {x[0], divisor})};
  };
  op.work = [](const Call&) { return 32; };
  return with_facts(std::move(op), {.traits = {Trait::inexact}});
}

Op cumulative_sum() {
  Op op{.name = "CumSum",
        .since = 14,
        .attributes = {{.name = "axis", .slot = 1},
                       {.name = "exclusive", .fallback = 0, .is_flag = true},
                       {.name = "reverse", .fallback = 0, .is_flag = true}}};
  op.infer = [](Call& call, const Setting&) {
    const Type& x = call.inputs[0];
    require(bit_width(x.dtype) >= 32 && product(x.shape) != 0, "this running sum is not modelled");
    call.attributes["axis"] = normal_axis(call.attributes.integer("axis"), x.rank());
    call.results = {x};
  };
  op.meaning = [](Algebra& a, const Call& call, Arrays x) {
    const auto axis = static_cast<int>(call.attributes.integer("axis"));
    const std::int64_t count = x[0]->type.dim(axis).size();
    const bool is_exclusive = call.attributes.integer("exclusive") != 0;
    std::vector<Array> sums(count);
    Array total = a.broadcast_to(a.number(0, x[0]), a.slice(x[0], axis, 0, 1)->type.shape);
    for (std::int64_t step = 0; step < count; ++step) {
      const std::int64_t place = call.attributes.integer("reverse") != 0 ? count - 1 - step : step;
      const Array before = std::exchange(total, a.apply(Fn::add, {total, a.slice(x[0], axis, place, 1)}));
      sums[place] = is_exclusive ? before : total;
    }
    return std::vector{a.concat(sums, axis)};
  };
  return along("axis", std::move(op));
}

}  // namespace

std::vector<Op> reduction_ops() {
  const Facts extreme{.types_since = {.narrow_integers = 12, .booleans = 20}};
  const Facts pooling{.magnitude = MagnitudeLaw::bounded, .types_since = {.bfloat16 = 22}};
  return {
      reduction("ReduceSum", 13, Fn::add, {.traits = {Trait::keeps_sign}, .magnitude = MagnitudeLaw::total}),
      reduction("ReduceMax", 18, Fn::max, extreme),
      reduction("ReduceMin", 18, Fn::min, extreme),
      reduction("ReduceMean", 18, std::nullopt, {{Trait::keeps_sign}}),
      spatial({.name = "GlobalAveragePool",
               .infer = infer_global_pool,
               .meaning = [](Algebra& a, const Call&,
                             Arrays x) { return std::vector{mean(a, x[0], axes_from(2, x[0]->type.rank()))}; },
               .work = elements_per_result,
               .facts = pooling}),
      spatial({.name = "GlobalMaxPool",
               .infer = infer_global_pool,
               .meaning =
                   [](Algebra& a, const Call&, Arrays x) {
                     return std::vector{a.reduce_axes(Fn::max, x[0], axes_from(2, x[0]->type.rank()))};
                   },
               .work = elements_per_result,
               .facts = pooling}),
      along("axis", {.name = "Softmax",
                     .attributes = {{"axis"}},
                     .infer = infer_softmax,
                     .meaning = softmax,
                     .work = [](const Call&) { return 16; },
                     .facts = {{Trait::inexact}}}),
      {.name = "BatchNormalization",
       .min_inputs = 5,
       .max_inputs = 5,
       .attributes = {{"epsilon", 1e-5F}, {"momentum"}, {"training_mode", 0}, {"spatial", 1}},
       .infer = infer_batch_norm,
       .meaning = batch_norm,
       .carries =
           [](const Call& call, int axis) {
             return axis == 1 ? OperandAxes({1, 0, 0, 0, 0}) : from_first_operand(call, true, axis);
           },
       .makes_non_finite = true,
       .facts = {.roles = {{2, OperandRole::offset}, {3, OperandRole::offset}}, .types_since = {.bfloat16 = 14}}},
      response_norm(),
      cumulative_sum(),
  };
}

}  // namespace equigraph
