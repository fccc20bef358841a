#pragma once

#include "workload/axes.h"
#include "workload/workload.h"

namespace equigraph {

/// The timed workloads cut to the sizes at which kernels are likeliest to refuse them: each dynamic axis at 0 and at 1,
/// and axes of one name at different sizes. A model need not take any of them. The likeliest to run come first.
Workloads edge_workloads(const Graph& graph, const InputAxes& axes, const Workloads& workloads);

/// The size that a feed gives to the extent of each dynamic axis.
Sizes extents_of(const Feed& feed, const InputAxes& axes);

}  // namespace equigraph
