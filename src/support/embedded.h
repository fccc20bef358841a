#pragma once

#include <map>
#include <string_view>

namespace equigraph {

/// The text files that are compiled in, by their path in the repository: the rules, and the report's script and style.
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace equigraph
