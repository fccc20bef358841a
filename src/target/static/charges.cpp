#include "target/static/charges.h"

#include <algorithm>
#include <set>

#include "ir/precision.h"
#include "target/static/runtime_optimizer.h"

namespace equigraph {
namespace {

/// Round figures for a data-centre GPU, a few cores of a processor, and the bus between them.
struct Speeds {
  double start_micros, operations_per_micro, bytes_per_micro;
};
constexpr Speeds gpu_speeds{5, 5e7, 1.5e6}, cpu_speeds{1, 2e5, 3e4}, bus_speeds{10, 1, 2e4};
/// What the runtime spends on a node that launches nothing.
constexpr Micros dispatch{0.25};

double bytes_in(const RuntimeGraph& graph, const std::vector<ValueId>& values) {
  double bytes = 0;
  for (const ValueId value : values)
    bytes += static_cast<double>(graph.elements(value)) * bit_width(graph.type(value).dtype) / 8;
  return bytes;
}

/// A roofline. Each launch after the first is taken to read and write the result once more.
Micros time_of(const RuntimeGraph& graph, const Operation& operation, int launches, const Speeds& speeds) {
  if (launches == 0) return dispatch;
  const double written = bytes_in(graph, operation.outputs);
  const double read = is_among(operation.type, "Gather Slice") ? written : bytes_in(graph, operation.inputs);
  // A GPU's tensor cores do twice as much in float16 as in TF32.
  const bool is_doubled =
      !operation.is_on_cpu && operation.input() != no_value && is_half(graph.type(operation.input()).dtype);
  const double arithmetic = operation.arithmetic / (is_doubled ? 2 : 1);
  return Micros(launches * speeds.start_micros + (launches - 1) * 2 * written / speeds.bytes_per_micro +
                std::max(arithmetic / speeds.operations_per_micro, (read + written) / speeds.bytes_per_micro));
}

Micros time_on_cpu(const RuntimeGraph& graph, const Operation& operation) {
  const bool is_view = is_among(operation.type, "Reshape Flatten Squeeze Unsqueeze Identity Shape Size");
  return time_of(graph, operation, is_view ? 0 : 1, cpu_speeds);
}

/// A value is copied once if it is wanted on the other side. Inputs are put where they are read, and outputs are
/// wanted on the device.
void add_transfers(RuntimeGraph& graph, std::vector<Charge>& charges) {
  std::set<ValueId> on_host, on_device;
  graph.for_each([&](const Operation& operation) {
    const std::size_t own_inputs = operation.inputs.size() - operation.node->captures.size();
    for (std::size_t slot = 0; slot < own_inputs; ++slot) {
      const ValueId input = operation.inputs[slot];
      if (input == no_value || graph.is_constant(input)) continue;
      (reads_on_host(operation, slot) ? on_host : on_device).insert(input);
      const Value& value = graph.source()[input];
      if (!graph.producer(input) && value.producer != no_node) (value.contents ? on_host : on_device).insert(input);
    }
    for (const ValueId output : operation.outputs) {
      if (output == no_value) continue;
      (writes_on_host(operation) ? on_host : on_device).insert(output);
      // What is read outside the region is wanted on the device, unless it is a shape.
      if (graph.is_output(output) || (graph.escapes(output) && !graph.source()[output].contents))
        on_device.insert(output);
    }
  });
  for (const ValueId value : on_host) {
    if (on_device.contains(value)) {
      charges.push_back(
          {"Memcpy", Micros(bus_speeds.start_micros + bytes_in(graph, {value}) / bus_speeds.bytes_per_micro), {0, 1}});
    }
  }
}

}  // namespace

std::vector<Charge> charges_of(RuntimeGraph graph, KnownProvider provider) {
  simplify_as_runtime(graph, provider);
  if (provider != KnownProvider::cpu) place_as_cuda_provider(graph);
  fuse_as_runtime(graph, provider);
  std::vector<Charge> charges;
  graph.for_each([&](const Operation& operation) {
    if (provider == KnownProvider::cpu || operation.is_on_cpu) {
      const bool lacks_kernel = operation.is_on_cpu && !has_cuda_kernel(graph, operation);
      charges.push_back({operation.type, time_on_cpu(graph, operation), {}, operation.node, lacks_kernel});
      return;
    }
    const Traffic traffic = traffic_of(graph, operation, provider);
    const Micros uploads(traffic.transfers * bus_speeds.start_micros);
    charges.push_back(
        {operation.type, time_of(graph, operation, traffic.launches, gpu_speeds) + uploads, traffic, operation.node});
  });
  if (provider != KnownProvider::cpu) add_transfers(graph, charges);
  return charges;
}

std::vector<Charge> charges_of(const Graph& graph, KnownProvider provider) {
  return charges_of(RuntimeGraph(graph, graph.sorted(), {}, ShapeKnowledge::of(graph)), provider);
}

}  // namespace equigraph
