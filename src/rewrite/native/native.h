#pragma once

// The rules that a pattern cannot say, by family.

#include "rewrite/rule.h"

namespace equigraph {

Rules cleanup_rules();

Rules native_rules();

}  // namespace equigraph
