#include "target/estimate.h"

#include <algorithm>

#include "ops/op.h"

namespace equigraph {
namespace {

constexpr double launch_micros = 4, view_micros = 0.25, operations_per_micro = 5e6, bytes_per_micro = 4e5;

}  // namespace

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
  double operations = 0;
  if (node.op && node.op->work) {
    Call call = graph.call(id);
    for (Type& type : call.inputs) type = type.sampled_at(sizes);
    operations = node.op->work(call) * written * 8 / bit_width(graph[node.output()].type.dtype);
  }
  return Micros(launch_micros + std::max(operations / operations_per_micro, (read + written) / bytes_per_micro));
}

Micros estimate(const Graph& graph, std::span<const NodeId> nodes, const Sizes& sizes) {
  Micros total{};
  for (const NodeId id : nodes) total += estimate(graph, id, sizes);
  return total;
}

}  // namespace equigraph
