#pragma once

// Defining what an operator computes by writing it out in other operators.

#include "ops/builder.h"
#include "ops/numeric.h"
#include "ops/op.h"

namespace equigraph {

using Values = std::span<const ValueId>;

/// The results that `build` makes of these operands.
inline std::vector<Array> decomposed(Algebra& algebra, Op::Arrays operands,
                                     const std::function<std::vector<ValueId>(Builder&, Values)>& build) {
  constexpr int any_opset = 23;
  Graph graph(any_opset);
  Builder b(graph);
  std::vector<ValueId> inputs;
  for (const Array& operand : operands) inputs.push_back(b.input("x", operand->type));
  for (const ValueId result : build(b, inputs)) b.output(result);
  return evaluate(algebra, graph, operands);
}

/// `op`, whose one result is what `decompose` builds. `op.infer` says which calls are modelled.
inline Op fused(Op op, std::function<ValueId(Builder& b, const Attributes& attributes, Values operands)> decompose) {
  op.meaning = [decompose = std::move(decompose)](Algebra& a, const Call& call, Op::Arrays operands) {
    return decomposed(a, operands, [&](Builder& b, Values x) { return std::vector{decompose(b, call.attributes, x)}; });
  };
  return op;
}

inline ValueId with_number(Builder& b, const char* op, ValueId x, double number) {
  return b.op(op, {x, b.filled(number, x)});
}

}  // namespace equigraph
