#pragma once

// What a provider does to run a graph, and how long that would take on a notional device.

#include "support/time.h"
#include "target/static/cuda_provider.h"

namespace equigraph {

/// One kernel of the runtime, or one copy between the host and the device.
struct Charge {
  std::string type;  ///< Of the operator, like `com.microsoft.BiasGelu`, or else `Memcpy`.
  Micros time;       ///< It ranks rewrites, and is never shown as a measurement.
  Traffic traffic{};
  const Node* node = nullptr;  ///< One of those that it stands for.
  bool lacks_kernel = false;   ///< The CUDA provider leaves it to the CPU for that reason.
};

/// Runs the runtime's optimizer over the graph, and gives what is left to do. Bodies are not looked into.
std::vector<Charge> charges_of(RuntimeGraph graph, KnownProvider provider);
/// For a whole graph as we write it, at its sample sizes.
std::vector<Charge> charges_of(const Graph& graph, KnownProvider provider);

}  // namespace equigraph
