// Reductions, and the normalizations built from them.

#include <algorithm>

#include "ops/op.h"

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
Op reduction(std::string_view name, int axes_input_since, std::optional<Fn> fn) {
  return {.name = name,
          .attributes = {{.name = "axes", .slot = 1, .input_since = axes_input_since},
                         {"keepdims", 1},
                         {"noop_with_empty_axes", 0}},
          .infer = infer_reduction,
          .meaning =
              [fn](Algebra& a, const Call& call, Arrays x) {
                const Ints& axes = call.attributes.ints("axes");
                return std::vector{
                    a.reshape(fn ? a.reduce_axes(*fn, x[0], axes) : mean(a, x[0], axes), call.results[0].shape)};
              },
          .work = elements_per_result};
}

void infer_global_pool(Call& call, const Setting&) {
  Type result = call.inputs[0];
  require(result.rank() >= 3 && is_float(result.dtype), "a pool takes floats with a spatial axis");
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

std::vector<Array> batch_norm(Algebra& a, const Call& call, Arrays x) {
  Shape per_channel(x[0]->type.shape.size() - 1, 1);
  per_channel[0] = x[0]->type.dim(1);
  const auto parameter = [&](int slot) { return a.reshape(x[slot], per_channel); };
  const Array normal = a.apply(Fn::div, {a.apply(Fn::sub, {x[0], parameter(3)}), deviation(a, call, parameter(4))});
  return {a.apply(Fn::add, {a.apply(Fn::mul, {normal, parameter(1)}), parameter(2)})};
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

std::vector<Array> layer_norm(Algebra& a, const Call& call, Arrays x) {
  const Ints axes = axes_from(call.attributes.integer("axis"), x[0]->type.rank());
  const Array centred = a.apply(Fn::sub, {x[0], mean(a, x[0], axes)});
  const Array normal =
      a.apply(Fn::div, {centred, deviation(a, call, mean(a, a.apply(Fn::mul, {centred, centred}), axes))});
  const Array scaled = a.apply(Fn::mul, {normal, x[1]});
  return {x.size() < 3 ? scaled : a.apply(Fn::add, {scaled, x[2]})};
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      reduction("ReduceSum", 13, Fn::add),
      reduction("ReduceMax", 18, Fn::max),
      reduction("ReduceMin", 18, Fn::min),
      reduction("ReduceMean", 18, std::nullopt),
      {.name = "GlobalAveragePool",
       .infer = infer_global_pool,
       .meaning = [](Algebra& a, const Call&,
                     Arrays x) { return std::vector{mean(a, x[0], axes_from(2, x[0]->type.rank()))}; },
       .work = elements_per_result},
      {.name = "Softmax",
       .attributes = {{"axis"}},
       .infer = infer_softmax,
       .meaning = softmax,
       .work = [](const Call&) { return 16; }},
      {.name = "BatchNormalization",
       .min_inputs = 5,
       .max_inputs = 5,
       .attributes = {{"epsilon", 1e-5F}, {"momentum"}, {"training_mode", 0}, {"spatial", 1}},
       .infer = infer_batch_norm,
       .meaning = batch_norm},
      {.name = "LayerNormalization",
       .since = 17,
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {{"axis", -1}, {"epsilon", 1e-5F}, {"stash_type", 1}},
       .infer = infer_layer_norm,
       .meaning = layer_norm,
       .work = [](const Call&) { return 8; },
       // The runtime's fusions look for the last axis by this spelling.
       .spell = [](Call& call) { call.attributes["axis"] = call.attributes.integer("axis") - call.inputs[0].rank(); }},
  };
}

}  // namespace equigraph
