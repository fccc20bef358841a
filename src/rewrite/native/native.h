#pragma once

// The rules that a pattern cannot say, by family.

#include "rewrite/rule.h"

namespace equigraph {

Rules cleanup_rules();
Rules folding_rules();
Rules layout_rules();
Rules sibling_rules();
Rules split_concat_rules();
Rules sum_rules();

Rules native_rules();

}  // namespace equigraph
