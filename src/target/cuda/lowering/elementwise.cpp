// Elementwise operators, each one launch of `Map`.

#include <algorithm>
#include <limits>

#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {
namespace {

/// `alpha` and `beta` are the defaults of the attributes of those names.
Lowering plain(Formula formula, float alpha = 0, float beta = 0) {
  return [=](Site& site) -> Operands {
    return {map(site, formula, site.inputs(), site.input().dtype, site.attribute("alpha", alpha),
                site.attribute("beta", beta))};
  };
}

Lowering test(Formula formula) {
  return [=](Site& site) -> Operands { return {map(site, formula, site.inputs(), DataType::boolean)}; };
}

Lowering chain(Formula formula) {
  return [=](Site& site) -> Operands {
    Operand result = site.input();
    for (const Operand& next : std::span(site.inputs()).subspan(1))
      result = map(site, formula, {result, next}, result.dtype);
    return {result};
  };
}

Operands clip(Site& site) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Operand x = site.input();
  if (site.inputs().size() == 1) {
    return {map(site, Formula::clip, {x}, x.dtype, site.attribute("min", -infinity), site.attribute("max", infinity))};
  }
  if (site.optional(1)) x = map(site, Formula::max, {x, site.input(1)}, x.dtype);
  return {site.optional(2) ? map(site, Formula::min, {x, site.input(2)}, x.dtype) : x};
}

Operands gelu(Site& site) {
  return plain(site.attribute<std::string>("approximate", "none") == "tanh" ? Formula::tanh_gelu : Formula::gelu)(site);
}

Operands swiglu(Site& site) {
  require(site.attribute("limit", 0.0F) <= 0, "a limit is not covered");
  return {map(site, Formula::gated_swish, {site.input(), site.input(1)}, site.input().dtype,
              site.attribute("activation_alpha", 1.0F), site.attribute("activation_beta", 0.0F))};
}

}  // namespace

Operand map(Site& site, Formula formula, const Operands& inputs, DataType result, float alpha, float beta) {
  Map work{.formula = formula, .in_floats = false, .result = result, .inputs = {}, .alpha = alpha, .beta = beta};
  require(inputs.size() <= std::size(work.inputs) && is_loadable(result), "its types are not covered");
  Shape shape;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(!inputs[i] || is_loadable(inputs[i].dtype), "its types are not covered");
    work.inputs[i] = inputs[i].dtype;
    work.in_floats |= is_float(inputs[i].dtype);
    shape = broadcast_shapes(shape, to_shape(inputs[i].dims));
  }
  require(is_float(inputs[0].dtype) || !needs_floats(formula), "only floats are covered");
  const Operand y = site.allocate(result, sizes(shape));
  std::vector<Ints> strides;
  Operands operands{y};
  for (const Operand& x : inputs) strides.push_back(broadcast_strides(operands.emplace_back(x).dims, y.dims));
  work.count = narrow(y.count());
  work.walk = Strided(y.dims, strides).walk<3>();
  site.launch(work, operands);
  return y;
}

Operand cast(Site& site, const Operand& x, DataType to) {
  return x.dtype == to ? x : map(site, Formula::identity, {x}, to);
}

Lowerings elementwise_lowerings() {
  using enum Formula;
  return {
      {"Neg", plain(neg)},
      {"Abs", plain(abs)},
      {"Relu", plain(relu)},
      {"Floor", plain(floor)},
      {"Ceil", plain(ceil)},
      {"Reciprocal", plain(reciprocal)},
      {"Sqrt", plain(sqrt)},
      {"Exp", plain(exp)},
      {"Log", plain(log)},
      {"Tanh", plain(tanh)},
      {"Sin", plain(sin)},
      {"Cos", plain(cos)},
      {"Erf", plain(erf)},
      {"Sigmoid", plain(sigmoid)},
      {"Softplus", plain(softplus)},
      {"Elu", plain(elu, 1)},
      {"LeakyRelu", plain(leaky_relu, 0.01F)},
      {"ThresholdedRelu", plain(thresholded_relu, 1)},
      {"PRelu", plain(prelu)},
      {"HardSigmoid", plain(hard_sigmoid, 0.2F, 0.5F)},
      {"HardSwish", plain(hard_swish)},
      {"Gelu", cuda::gelu},
      {"Clip", cuda::clip},
      {"Add", plain(add)},
      {"Sub", plain(sub)},
      {"Mul", plain(mul)},
      {"Div", plain(div)},
      {"Pow", plain(pow)},
      {"Sum", chain(add)},
      {"Max", chain(max)},
      {"Min", chain(min)},
      {"IsNaN", test(is_nan)},
      {"Not", test(equal)},
      {"And", test(min)},
      {"Or", test(max)},
      {"Xor", test(unequal)},
      {"Equal", test(equal)},
      {"Less", test(less)},
      {"Greater", test(greater)},
      {"LessOrEqual", test(at_most)},
      {"GreaterOrEqual", test(at_least)},
      {"Where", [](Site& site) -> Operands { return {map(site, select, site.inputs(), site.input(1).dtype)}; }},
      {"Cast",
       [](Site& site) -> Operands {
         return {cast(site, site.input(), static_cast<DataType>(site.normal_form().integer("to")))};
       }},
      {"com.microsoft.Gelu", plain(Formula::gelu)},
      {"com.microsoft.BiasGelu", plain(Formula::gelu)},
      {"com.microsoft.FastGelu", plain(tanh_gelu)},
      {"com.microsoft.QuickGelu", plain(swish, 1.702F)},
      {"com.microsoft.SwiGLU", swiglu},
  };
}

}  // namespace equigraph::cuda
