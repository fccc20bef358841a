#pragma once

#include "rewrite/rule.h"

namespace equigraph {

/// What a rule was seen to do, in float32, to the values that the reals lack; empty if nothing. A NaN must reach
/// the same elements. An infinity must keep its effect, and the lowest float must not become NaN, wherever an attention
/// mask could be: in any operand but a constant, or one that flows into a product or a convolution.
std::string effect_on_non_finite(const Rule& rule);

}  // namespace equigraph
