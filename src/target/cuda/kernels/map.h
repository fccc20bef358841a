#pragma once

// The elementwise kernel.

#include <cmath>
#include <type_traits>

#include "target/cuda/kernels/elements.h"

namespace equigraph::cuda {

enum class Formula : std::uint8_t {
  // On integers and floats.
  identity,
  neg,
  abs,
  relu,
  add,
  sub,
  mul,
  div,
  max,
  min,
  equal,
  unequal,
  less,
  greater,
  at_most,
  at_least,
  select,
  // On floats alone.
  floor,
  ceil,
  reciprocal,
  sqrt,
  exp,
  log,
  tanh,
  sin,
  cos,
  erf,
  pow,
  is_nan,
  sigmoid,
  softplus,
  elu,
  leaky_relu,
  thresholded_relu,
  prelu,
  hard_sigmoid,
  hard_swish,
  clip,
  swish,
  gated_swish,
  gelu,
  tanh_gelu,
};

inline bool needs_floats(Formula formula) { return formula > Formula::select; }

/// Operands: the result, and up to three inputs. An absent input reads as zero.
struct Map {
  Formula formula;
  bool in_floats;  ///< Computes in float32, and otherwise in int64.
  DataType result;
  DataType inputs[3];  ///< Unknown for an absent one.
  float alpha, beta;
  Index count;
  Walk<3> walk;
};

EQUIGRAPH_ANYWHERE float float_formula(Formula formula, float alpha, float beta, float a, float b) {
  const float biased = a + b;
  switch (formula) {
    case Formula::floor: return floorf(a);
    case Formula::ceil: return ceilf(a);
    case Formula::reciprocal: return 1 / a;
    case Formula::sqrt: return sqrtf(a);
    case Formula::exp: return expf(a);
    case Formula::log: return logf(a);
    case Formula::tanh: return tanhf(a);
    case Formula::sin: return sinf(a);
    case Formula::cos: return cosf(a);
    case Formula::erf: return erff(a);
    case Formula::pow: return b == 2 ? a * a : powf(a, b);
    case Formula::is_nan: return is_nan(a);
    case Formula::sigmoid: return 1 / (1 + expf(-a));
    case Formula::softplus: return larger(a, 0.0F) + log1pf(expf(-fabsf(a)));
    case Formula::elu: return a < 0 ? alpha * expm1f(a) : a;
    case Formula::leaky_relu: return a < 0 ? alpha * a : a;
    case Formula::thresholded_relu: return a > alpha ? a : 0;
    case Formula::prelu: return a < 0 ? b * a : a;
    case Formula::hard_sigmoid: return larger(smaller(alpha * a + beta, 1.0F), 0.0F);
    case Formula::hard_swish: return a * larger(smaller(a / 6 + 0.5F, 1.0F), 0.0F);
    case Formula::clip: return smaller(larger(a, alpha), beta);
    case Formula::swish: return a / (1 + expf(-alpha * a));
    case Formula::gated_swish: return a / (1 + expf(-alpha * a)) * (b + beta);
    case Formula::gelu: return 0.5F * biased * (1 + erff(biased * 0.70710678F));
    default: return 0.5F * biased * (1 + tanhf(0.79788456F * (biased + 0.044715F * biased * biased * biased)));
  }
}

/// The result's element at `position`, in `T`. A caller that passes a constant formula, or `all_float32` as true, gets
/// code without those branches.
template <class T>
EQUIGRAPH_ANYWHERE T mapped(const Map& map, const Addresses& x, Index position, Formula formula, bool all_float32) {
  const Offsets<3> offsets = map.walk(position);
  T in[3] = {};
  for (int i = 0; i < 3; ++i) {
    if (x.at[i + 1]) in[i] = load<T>(x.at[i + 1], all_float32 ? DataType::f32 : map.inputs[i], offsets.of[i]);
  }
  const T a = in[0], b = in[1];
  switch (formula) {
    case Formula::identity: return a;
    case Formula::neg: return -a;
    case Formula::abs: return a <= 0 ? 0 - a : a;
    case Formula::relu: return larger(a, T{0});
    case Formula::add: return a + b;
    case Formula::sub: return a - b;
    case Formula::mul: return a * b;
    case Formula::div: return std::is_integral_v<T> && b == 0 ? 0 : a / b;
    case Formula::max: return larger(a, b);
    case Formula::min: return smaller(a, b);
    case Formula::equal: return a == b;
    case Formula::unequal: return a != b;
    case Formula::less: return a < b;
    case Formula::greater: return a > b;
    case Formula::at_most: return a <= b;
    case Formula::at_least: return a >= b;
    case Formula::select: return a != 0 ? b : in[2];
    default:
      if constexpr (std::is_integral_v<T>) {
        return 0;
      } else {
        return float_formula(formula, map.alpha, map.beta, a, b);
      }
  }
}

EQUIGRAPH_ANYWHERE void compute(const Map& map, const Addresses& x, Index position) {
  if (map.in_floats) {
    store(x.at[0], map.result, position, mapped<float>(map, x, position, map.formula, false));
  } else {
    store(x.at[0], map.result, position, mapped<std::int64_t>(map, x, position, map.formula, false));
  }
}

}  // namespace equigraph::cuda
