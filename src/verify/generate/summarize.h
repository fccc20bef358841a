#pragma once

#include <string>

#include "verify/generate/enumerate.h"

namespace equigraph::generate {

/// One sentence on what `left => right` does and why that can be faster, from the operators that it drops and adds.
std::string summary_of(const Forest& forest, const Equation& equation);

}  // namespace equigraph::generate
