#pragma once

// Facts about ONNX Runtime's CUDA provider. tests/target/test_launches.py holds them against the real one.

#include "target/known_provider.h"
#include "target/static/runtime_graph.h"

namespace equigraph {

/// Whether it has a kernel for the operation, at the graph's opset and for these element types.
bool has_cuda_kernel(const RuntimeGraph& graph, const Operation& operation);
/// Whether the kernel wants this input in the host's memory, as it does shapes, axes and conditions.
bool reads_on_host(const Operation& operation, std::size_t slot);
/// Whether the results are in the host's memory.
bool writes_on_host(const Operation& operation);
/// Leaves to the CPU what has no kernel, and the arithmetic on shapes.
void place_as_cuda_provider(RuntimeGraph& graph);

/// A call into cuDNN or cuBLAS, a memset and a copy within the device count as one launch each.
struct Traffic {
  int launches = 0;
  int transfers = 0;  ///< Copies between the host and the device.
};
/// What one run of the operation's kernel takes, without the transfers of its operands.
Traffic traffic_of(const RuntimeGraph& graph, const Operation& operation, KnownProvider provider);
/// The same for an attention, if it is one.
std::optional<int> attention_launches(const RuntimeGraph& graph, const Operation& operation, KnownProvider provider);

}  // namespace equigraph
