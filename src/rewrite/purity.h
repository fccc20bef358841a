#pragma once

#include "ir/graph.h"

namespace equigraph {

/// Whether the node does nothing but compute its outputs. A custom operator may have effects of its own.
bool is_pure(const Node& node);

/// Whether it is also sure to give the same outputs on the same inputs.
bool is_deterministic(const Node& node);

}  // namespace equigraph
