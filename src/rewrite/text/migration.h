#pragma once

// All that is known of the rule files of earlier releases.

#include <string>
#include <string_view>

namespace equigraph {

/// That of a file which names none.
inline constexpr int unstated_rules_version = 1;

/// A rule file of this version, in today's language. Every line stays where it was.
std::string migrated_rules(std::string_view text, int version);

}  // namespace equigraph
