#pragma once

#include <string>
#include <unordered_set>

#include "ir/graph.h"

namespace equigraph {

/// The names of the values whose every axis the file gives a size or a meaningful name: in the graph's inputs, its
/// outputs or its annotations. A runtime knows those shapes, however they are computed.
std::unordered_set<std::string> values_with_stated_shapes(const Graph& graph);

}  // namespace equigraph
