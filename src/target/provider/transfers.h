#pragma once

// Copies between the host's memory and a device's, which the runtime adds around the nodes that it leaves to the CPU.

#include <algorithm>

#include "target/target.h"

namespace equigraph {

/// A transfer makes the device wait, which a window shows less of than a model does. So it is charged the time of a
/// trip to the device. Arithmetic on sizes that stays on the CPU needs none.
inline const Kernel transfer_kernel{"a transfer", "Transfer to or from the CPU"};

inline bool is_transfer(std::string_view op_type) { return op_type == "MemcpyToHost" || op_type == "MemcpyFromHost"; }

/// The runtime adds no copy for an input or output that is on the host, but around a window its model would. Vectors
/// and integers are mostly sizes and scales, which are on the host anyway.
inline int transfers_at_edges(const Graph& graph, const Placement& placement) {
  return static_cast<int>(std::ranges::count_if(placement.on_host, [&](const std::string& name) {
    const auto id = graph.find(name);
    return id && !graph[*id].uses.empty() && is_float(graph[*id].type.dtype) && graph[*id].type.rank() > 1;
  }));
}

}  // namespace equigraph
