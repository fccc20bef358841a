#pragma once

#include <functional>
#include <string>

namespace equigraph {

/// Five operators a side would make some twenty times as many graphs as four.
inline constexpr int fewest_generated_ops = 2, most_generated_ops = 4;

/// Discovers rules of up to `max_ops` operators a side, and returns them, verified, as the text of a rule file. The
/// text is the same on every run. `progress` gets a line for each stage.
std::string generate_rules(int max_ops, const std::function<void(const std::string&)>& progress);

}  // namespace equigraph
