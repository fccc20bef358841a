#pragma once

#include "ir/graph.h"

namespace equigraph {

/// Equal for windows that differ only in names and in the values of weights.
std::uint64_t fingerprint(const Graph& window);

}  // namespace equigraph
