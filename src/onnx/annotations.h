#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "support/files.h"

namespace equigraph {

/// For the name of a value, the size or the name of each of its axes. An axis that has neither has an empty one.
using Annotations = std::unordered_map<std::string, std::vector<std::string>>;

/// What a file says of the shapes of its inner values, in its bodies too. We do not trust it, but a runtime does.
Annotations read_annotations(const fs::path& file);

}  // namespace equigraph
