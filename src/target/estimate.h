#pragma once

#include "ir/graph.h"
#include "support/time.h"

namespace equigraph {

/// How many operations a node's arithmetic takes. None if its operator does not say.
double arithmetic_of(const Graph& graph, NodeId node, const Sizes& sizes = {});

/// A roofline estimate of one node's time on a notional accelerator: a launch, plus its arithmetic or its memory
/// traffic, whichever takes longer. It ranks rewrites, and is never shown as a measurement.
Micros estimate(const Graph& graph, NodeId node, const Sizes& sizes = {});
Micros estimate(const Graph& graph, std::span<const NodeId> nodes, const Sizes& sizes = {});

/// The estimate, bent so that a graph takes its measured time. On a processor a launch then counts for far less beside
/// arithmetic than on an accelerator. With no latency it is the estimate itself.
class FittedEstimate {
 public:
  FittedEstimate(const Graph& graph, Sizes sizes, Micros latency);
  Micros operator()(const Graph& graph, std::span<const NodeId> nodes) const;

 private:
  Sizes sizes_;
  double launch_factor_ = 1, work_factor_ = 1;
};

}  // namespace equigraph
