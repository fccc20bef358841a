// Operators that work element by element, with broadcasting.

#include "ops/axis_flow.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;
using Formula = std::function<Array(Algebra&, const Attributes&, Arrays)>;

enum class Takes : std::uint8_t { anything, numbers, signed_numbers, floats, booleans };

struct Signature {
  int inputs = 1;
  Takes takes = Takes::floats;
  bool gives_boolean = false;
  int since = 7;
  double work = 1;
};

Shape common_shape(const std::vector<Type>& types) {
  Shape shape;
  for (const Type& type : types) shape = broadcast_shapes(shape, type.shape);
  return shape;
}

Op define(std::string_view name, Signature signature, Formula formula, Facts facts = {},
          std::vector<AttributeSpec> attributes = {}) {
  return pointwise({
      .name = name,
      .since = signature.since,
      .min_inputs = signature.inputs == Op::variadic ? 1 : signature.inputs,
      .max_inputs = signature.inputs,
      .attributes = std::move(attributes),
      .infer =
          [signature](Call& call, const Setting&) {
            const DataType dtype = same_dtype(call.inputs);
            require(signature.takes != Takes::floats || is_float(dtype), "the operands must be floats");
            require(signature.takes != Takes::signed_numbers || !name_of(dtype).starts_with('u'),
                    "the operand must be signed");
            require(signature.takes == Takes::anything ||
                        (dtype == DataType::boolean) == (signature.takes == Takes::booleans),
                    "the operands have the wrong element type");
            for (const AttributeSpec& spec : call.op->attributes) {
              const auto stated = call.attributes.find(spec.name);
              require(stated == call.attributes.end() || stated->second.index() == spec.fallback.value_or(0.0F).index(),
                      "an attribute has the wrong type");
            }
            call.results = {{signature.gives_boolean ? DataType::boolean : dtype, common_shape(call.inputs)}};
          },
      .meaning = [formula = std::move(formula)](Algebra& a, const Call& call,
                                                Arrays x) { return std::vector{formula(a, call.attributes, x)}; },
      .work = [signature](const Call&) { return signature.work; },
      .facts = std::move(facts),
  });
}

Formula directly(Fn fn) {
  return [fn](Algebra& a, const Attributes&, Arrays x) { return a.map(fn, x); };
}

Formula folded_with(Fn fn) {
  return [fn](Algebra& a, const Attributes&, Arrays x) {
    Array result = x[0];
    for (const Array& next : x.subspan(1)) result = a.apply(fn, {result, next});
    return result;
  };
}

Formula ordering(bool swapped, bool or_equal) {
  return [=](Algebra& a, const Attributes&, Arrays x) {
    const Array less = a.apply(Fn::less, {x[swapped ? 1 : 0], x[swapped ? 0 : 1]});
    return or_equal ? a.apply(Fn::max, {less, a.map(Fn::equal, x)}) : less;
  };
}

Array with(Algebra& a, Fn fn, const Array& x, double number) { return a.apply(fn, {x, a.number(number, x)}); }

Array reciprocal(Algebra& a, const Array& x) { return a.apply(Fn::div, {a.number(1, x), x}); }

Array hard_sigmoid(Algebra& a, const Array& x, double alpha, double beta) {
  return with(a, Fn::max, with(a, Fn::min, with(a, Fn::add, with(a, Fn::mul, x, alpha), beta), 1), 0);
}

Array ceiling(Algebra& a, const Attributes&, Arrays x) {
  return a.apply(Fn::neg, {a.apply(Fn::floor, {a.map(Fn::neg, x)})});
}

Array sigmoid(Algebra& a, const Attributes&, Arrays x) {
  return reciprocal(a, with(a, Fn::add, a.apply(Fn::exp, {a.map(Fn::neg, x)}), 1));
}

Array clip(Algebra& a, const Attributes& attributes, Arrays operands) {
  Array x = operands[0];
  if (attributes.contains("min")) x = with(a, Fn::max, x, attributes.real("min"));
  if (attributes.contains("max")) x = with(a, Fn::min, x, attributes.real("max"));
  return x;
}

Op commuting(Op op) {
  op.commutes = true;
  return op;
}

/// Marks an operator that has no finite value on some finite operands, or that soon overflows.
Op partial(Op op) {
  op.makes_non_finite = true;
  return op;
}

Op where() {
  Op op = define("Where", {.inputs = 3, .since = 9}, directly(Fn::select), {.types_since = {.bfloat16 = 16}});
  op.infer = [](Call& call, const Setting&) {
    require(call.inputs[0].dtype == DataType::boolean, "the condition must be boolean");
    call.results = {{same_dtype(std::span(call.inputs).subspan(1)), common_shape(call.inputs)}};
  };
  return op;
}

Array elu(Algebra& a, const Attributes& attributes, Arrays x) {
  const Array below = with(a, Fn::sub, a.apply(Fn::exp, {with(a, Fn::min, x[0], 0)}), 1);
  return a.apply(Fn::add, {with(a, Fn::max, x[0], 0), with(a, Fn::mul, below, attributes.real("alpha"))});
}

/// A NaN is not above the threshold, and so gives zero.
Array thresholded_relu(Algebra& a, const Attributes& attributes, Arrays x) {
  const Array is_above = a.apply(Fn::less, {a.number(attributes.real("alpha"), x[0]), x[0]});
  return a.apply(Fn::select, {is_above, x[0], a.number(0, x[0])});
}

Array mish(Algebra& a, const Attributes&, Arrays x) {
  return a.apply(Fn::mul, {x[0], a.apply(Fn::tanh, {a.map(Fn::softplus, x)})});
}

/// Only the slope broadcasts, so rules for elementwise operators, which may hand it any operands, must not take it.
Op prelu() {
  const auto formula = [](Algebra& a, const Attributes&, Arrays x) {
    return a.apply(Fn::select, {with(a, Fn::less, x[0], 0), a.map(Fn::mul, x), x[0]});
  };
  Op op = define("PRelu", {.inputs = 2}, formula,
                 {.traits = {Trait::pointwise}, .types_since = {.integers = 9, .bfloat16 = 16}});
  op.infer = [broadcast = op.infer](Call& call, const Setting& setting) {
    broadcast(call, setting);
    require(call.results[0] == call.inputs[0], "the slope must not enlarge the result");
  };
  return op;
}

/// Of integers, with the sign of the divisor.
Op modulo() {
  const auto formula = [](Algebra& a, const Attributes&, Arrays x) {
    const Array rest = a.apply(Fn::sub, {x[0], a.apply(Fn::mul, {a.map(Fn::div, x), x[1]})});
    const Array same_sign = a.apply(Fn::equal, {with(a, Fn::less, rest, 0), with(a, Fn::less, x[1], 0)});
    const Array is_settled = a.apply(Fn::max, {same_sign, with(a, Fn::equal, rest, 0)});
    return a.apply(Fn::select, {is_settled, rest, a.apply(Fn::add, {rest, x[1]})});
  };
  Op op =
      define("Mod", {.inputs = 2, .since = 10}, formula, {{Trait::step}, {{1, OperandRole::divisor}}}, {{"fmod", 0}});
  op.infer = [](Call& call, const Setting&) {
    const DataType dtype = same_dtype(call.inputs);
    require(!is_float(dtype) && dtype != DataType::boolean && call.attributes.integer("fmod") == 0,
            "only the modulo of integers is modelled");
    call.results = {{dtype, common_shape(call.inputs)}};
  };
  return op;
}

DataType cast_target(const Attributes& attributes) {
  const std::int64_t to = attributes.integer("to");
  require(0 < to && to < 256 && is_computable(static_cast<DataType>(to)), "the target type is not modelled");
  return static_cast<DataType>(to);
}

Op cast() {
  Op op = define("Cast", {}, [](Algebra& a, const Attributes& at, Arrays x) { return a.cast(x[0], cast_target(at)); },
                 {.traits = {Trait::passes_on, Trait::keeps_sign}, .magnitude = MagnitudeLaw::copy},
                 {{"to"}, {"saturate", 1}});
  op.infer = [](Call& call, const Setting&) { call.results = {{cast_target(call.attributes), call.inputs[0].shape}}; };
  return op;
}

}  // namespace

std::vector<Op> elementwise_ops() {
  constexpr Signature transcendental{.work = 12}, arithmetic{2, Takes::numbers}, logic{2, Takes::booleans};
  constexpr Signature any_count{Op::variadic, Takes::numbers, false, 8}, comparison{2, Takes::numbers, true};
  constexpr Signature weak_comparison{2, Takes::numbers, true, 12};
  using enum OperandRole;
  const Facts step{{Trait::step}}, inexact{{Trait::inexact}}, passing{{Trait::passes_on}};
  const Facts late{.types_since = {.bfloat16 = 22}}, extreme{.types_since = {.integers = 12}};
  const Facts strict{.types_since = {.integers = 9}}, weak{.types_since = {.bfloat16 = 16}};
  const auto binary = [](MagnitudeLaw kind, OperandRole first, OperandRole second, std::vector<Trait> traits = {}) {
    return Facts{std::move(traits), {{0, first}, {1, second}}, kind, {.narrow_integers = 14}};
  };
  using At = const Attributes&;
  return {
      define(
          "Identity", {1, Takes::anything}, [](Algebra&, At, Arrays x) { return x[0]; }, passing),
      define("Neg", {1, Takes::signed_numbers}, directly(Fn::neg), {.magnitude = MagnitudeLaw::copy}),
      define("Abs", {1, Takes::numbers},
             [](Algebra& a, At, Arrays x) {
               const Array negative = with(a, Fn::less, x[0], 0);
               return a.apply(Fn::select, {negative, a.map(Fn::neg, x), with(a, Fn::add, x[0], 0)});
             },
             {{Trait::never_negative}}),
      define("Relu", {1, Takes::numbers}, [](Algebra& a, At, Arrays x) { return with(a, Fn::max, x[0], 0); },
             {.magnitude = MagnitudeLaw::bounded, .types_since = {.integers = 14}}),
      define("Floor", {}, directly(Fn::floor), step),
      define("Ceil", {}, ceiling, step),
      partial(define("Reciprocal", {}, [](Algebra& a, At, Arrays x) { return reciprocal(a, x[0]); })),
      partial(define("Sqrt", {.work = 4}, directly(Fn::sqrt), {{Trait::inexact, Trait::never_negative}})),
      partial(define("Exp", transcendental, directly(Fn::exp), {{Trait::never_negative}})),
      partial(define("Log", transcendental, directly(Fn::log), {{Trait::narrow_domain}})),
      define("Tanh", transcendental, directly(Fn::tanh), {{Trait::saturates}}),
      define("Sin", transcendental, directly(Fn::sin), late),
      define("Cos", transcendental, directly(Fn::cos), late),
      define("Erf", {.since = 9, .work = 12}, directly(Fn::erf), inexact),
      define("Sigmoid", transcendental, sigmoid, {{Trait::saturates, Trait::gates}}),
      define("LeakyRelu", {},
             [](Algebra& a, At at, Arrays x) {
               return a.apply(Fn::select, {with(a, Fn::less, x[0], 0), with(a, Fn::mul, x[0], at.real("alpha")), x[0]});
             },
             weak, {{"alpha", 0.01F}}),
      define("HardSigmoid", {},
             [](Algebra& a, At at, Arrays x) { return hard_sigmoid(a, x[0], at.real("alpha"), at.real("beta")); },
             {.traits = {Trait::saturates, Trait::gates}, .types_since = late.types_since},
             {{"alpha", 0.2F}, {"beta", 0.5F}}),
      define(
          "HardSwish", {.since = 14},
          [](Algebra& a, At, Arrays x) { return a.apply(Fn::mul, {x[0], hard_sigmoid(a, x[0], 1.0 / 6, 0.5)}); }, late),
      define("Clip", {}, clip, extreme,
             {{.name = "min", .slot = 1, .input_since = 11}, {.name = "max", .slot = 2, .input_since = 11}}),
      define("IsNaN", {.gives_boolean = true, .since = 9}, directly(Fn::is_nan), {{Trait::steady}}),
      define(
          "Not", {1, Takes::booleans}, [](Algebra& a, At, Arrays x) { return with(a, Fn::equal, x[0], 0); }, passing),
      commuting(
          define("Add", arithmetic, directly(Fn::add), binary(MagnitudeLaw::sum, offset, offset, {Trait::keeps_sign}))),
      define("Sub", arithmetic, directly(Fn::sub), binary(MagnitudeLaw::sum, offset, offset)),
      commuting(define("Mul", arithmetic, directly(Fn::mul), binary(MagnitudeLaw::product, factor, factor))),
      partial(define("Div", arithmetic, directly(Fn::div), binary(MagnitudeLaw::quotient, factor, divisor))),
      partial(define("Pow", {.inputs = 2, .work = 12}, directly(Fn::pow), extreme)),
      define("Sum", any_count, folded_with(Fn::add)),
      define("Max", any_count, folded_with(Fn::max), extreme),
      define("Min", any_count, folded_with(Fn::min), extreme),
      commuting(define("And", logic, directly(Fn::min))),
      commuting(define("Or", logic, directly(Fn::max))),
      define("Equal", {2, Takes::anything, true}, directly(Fn::equal),
             {.types_since = {.narrow_integers = 11, .unsigned_integers = 11, .floats = 11}}),
      define("Less", comparison, ordering(false, false), strict),
      define("Greater", comparison, ordering(true, false), strict),
      define("LessOrEqual", weak_comparison, ordering(false, true), weak),
      define("GreaterOrEqual", weak_comparison, ordering(true, true), weak),
      partial(modulo()),
      prelu(),
      define("ThresholdedRelu", {.since = 10}, thresholded_relu,
             {.traits = {Trait::step}, .types_since = {.bfloat16 = 22}}, {{"alpha", 1.0F}}),
      define("Elu", transcendental, elu, late, {{"alpha", 1.0F}}),
      define("Softplus", transcendental, directly(Fn::softplus), late),
      define("Mish", {.since = 18, .work = 24}, mish, late),
      where(),
      partial(cast()),
  };
}

}  // namespace equigraph
