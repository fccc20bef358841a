#pragma once

#include "rewrite/text/scope.h"

namespace equigraph {

/// Shapes, attributes and values on which Z3 could not rule out a difference.
struct Doubt {
  Scope scope;
  std::vector<double> values;
  bool is_certain;  ///< Whether Z3 saw the operators' full meaning, so that the rule is false over the reals.
};

struct Proof {
  std::optional<int> rank{};  ///< If set, the rule holds for all extents while no variable has a higher rank.
  std::optional<Doubt> doubt{};
};

/// Which forms must be proved for a rule to be. None if one of those is out of the prover's reach.
std::vector<std::size_t> forms_to_prove(std::span<const std::shared_ptr<const Pattern>> forms);

/// Tries to prove a form of elementwise operators, Transpose, Concat, Split and MatMul. `example` is an instance, which
/// gives the variables' element types. The effort is limited in steps, not in time, so the outcome is reproducible.
Proof prove(const Pattern& pattern, const Scope& example);

}  // namespace equigraph
