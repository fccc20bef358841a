#pragma once

#include "rewrite/rule.h"

namespace equigraph {

/// The rules in `rules/`.
Rules shipped_text_rules();

}  // namespace equigraph
