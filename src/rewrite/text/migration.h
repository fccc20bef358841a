#pragma once

// All that is known of the rule files of earlier releases.

#include <string>
#include <string_view>

namespace equigraph {

/// A rule file of this version, in today's language. Every line stays where it was.
std::string migrated_rules(std::string_view text, int version);

}  // namespace equigraph
