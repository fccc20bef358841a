#pragma once

#include "rewrite/rule.h"
#include "rewrite/text/syntax.h"

namespace equigraph {

/// `rule`, with the forms, the roots and the matcher of this text. Throws `BadForm`.
Rule with_text(Rule rule, RuleText text);

/// The same for one form.
Rule with_pattern(Rule rule, Pattern pattern);

}  // namespace equigraph
