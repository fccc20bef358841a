#include "target/estimate.h"

#include <algorithm>

#include "ops/op.h"

namespace equigraph {
namespace {

constexpr double launch_micros = 4, view_micros = 0.25, operations_per_micro = 5e6, bytes_per_micro = 4e5;

Micros launch_in(Micros time) { return std::min(time, Micros(launch_micros)); }

}  // namespace

double arithmetic_of(const Graph& graph, NodeId id, const Sizes& sizes) {
  const Node& node = graph[id];
  if (!node.op || !node.op->work) return 0;
  Call call = graph.call(id);
  for (Type& type : call.inputs) type = type.sampled_at(sizes);
  double elements = 1;
  for (const Dim& dim : call.results.at(0).shape) elements *= static_cast<double>(dim.size_at(sizes).value_or(0));
  return node.op->work(call) * elements;
}

Micros estimate(const Graph& graph, NodeId id, const Sizes& sizes) {
  const Node& node = graph[id];
  if (node.op ? node.op->kind == OpKind::reshape : node.op_type == "Reshape") return Micros(view_micros);
  const auto bytes_of = [&](const std::vector<ValueId>& values) {
    double total = 0;
    for (const ValueId value : values)
      total += value == no_value ? 0 : static_cast<double>(graph[value].type.sampled_at(sizes).bytes());
    return total;
  };
  const double written = bytes_of(node.outputs);
  const double read = node.is("Gather") || node.is("Slice") ? written : bytes_of(node.inputs);
  const double operations = arithmetic_of(graph, id, sizes);
  return Micros(launch_micros + std::max(operations / operations_per_micro, (read + written) / bytes_per_micro));
}

Micros estimate(const Graph& graph, std::span<const NodeId> nodes, const Sizes& sizes) {
  Micros total{};
  for (const NodeId id : nodes) total += estimate(graph, id, sizes);
  return total;
}

FittedEstimate::FittedEstimate(const Graph& graph, Sizes sizes, Micros latency) : sizes_(std::move(sizes)) {
  constexpr double most_in_launches = 0.3;
  Micros launches{}, work{};
  for (const NodeId id : graph.sorted()) {
    const Micros time = estimate(graph, id, sizes_);
    launches += launch_in(time);
    work += time - launch_in(time);
  }
  if (latency == Micros{} || work == Micros{}) return;
  launch_factor_ = std::min(1.0, most_in_launches * latency / launches);
  work_factor_ = (latency - launch_factor_ * launches) / work;
}

Micros FittedEstimate::operator()(const Graph& graph, std::span<const NodeId> nodes) const {
  Micros total{};
  for (const NodeId id : nodes) {
    const Micros time = estimate(graph, id, sizes_);
    total += launch_factor_ * launch_in(time) + work_factor_ * (time - launch_in(time));
  }
  return total;
}

}  // namespace equigraph
