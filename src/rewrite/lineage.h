#pragma once

#include "ir/graph.h"

namespace equigraph {

/// Gives each node that an edit added the metadata and the documentation of the node that it stands for: of those that
/// the edit removed or matched, the one with its weight, else its operator, else its result.
void inherit_envelopes(Graph& graph, const Graph::Changes& changes, std::span<const NodeId> matched);

}  // namespace equigraph
