#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/attributes.h"

namespace equigraph {

struct Op;

/// One application of an operator in normal form: all that its meaning and its cost depend on, bar the elements.
struct Call {
  const Op* op = nullptr;
  Attributes attributes;
  std::vector<Type> inputs;
  std::vector<Type> results;
};

struct Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

/// A tensor that is known before the model runs: stored, or derived from other constants.
///
/// A derived weight is an expression that is computed when it is needed, so trying a rewrite copies no tensor, and the
/// verifier can compute it exactly. `evaluate` in `ops/numeric.h` gives the elements.
struct Constant {
  Type type;
  std::optional<Tensor> tensor;  ///< The elements of a stored constant.
  Call call;                     ///< For a derived one: it is result number `result` of `call` on `operands`.
  std::vector<ConstantPtr> operands;
  std::size_t result = 0;
  int depth = 0;           ///< Of the expression; 0 for a stored constant.
  std::uint64_t hash = 0;  ///< Equal for constants that are `identical`.

  static ConstantPtr stored(Tensor tensor);
  static ConstantPtr derived(Call call, std::vector<ConstantPtr> operands, std::size_t result);
};

/// Whether both are the same elements, or the same expression over the same elements.
bool identical(const Constant& a, const Constant& b);

}  // namespace equigraph
