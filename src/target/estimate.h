#pragma once

#include "ir/graph.h"
#include "support/time.h"

namespace equigraph {

/// A roofline estimate of one node's time on a notional accelerator: a launch, plus its arithmetic or its memory
/// traffic, whichever takes longer. It ranks rewrites, and is never shown as a measurement.
Micros estimate(const Graph& graph, NodeId node, const Sizes& sizes = {});
Micros estimate(const Graph& graph, std::span<const NodeId> nodes, const Sizes& sizes = {});

}  // namespace equigraph
