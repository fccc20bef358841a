#pragma once

// The second half of the generator: from an equation that holds at one shape to a verified rule.

#include <string>

#include "verify/generate/enumerate.h"

namespace equigraph::generate {

struct Found {
  std::string name, left, text;  ///< The text is the whole declaration.
  bool has_any_axis;             ///< Whether its axes became names.
};

/// The most general spelling of `left => right` that verifies, under the weakest conditions that were found, unless it
/// would change what happens to a NaN or an infinity.
std::optional<Found> generalize(const Forest& forest, const Equation& equation);

}  // namespace equigraph::generate
