#include "target/static/estimate.h"

#include <algorithm>

#include "ops/op.h"

namespace equigraph {
namespace {

constexpr double launch_micros = 4, view_micros = 0.25, operations_per_micro = 5e6, bytes_per_micro = 4e5;

std::string signature(const Graph& graph, const Node& node) {
  std::string text = node.op_type + "(" + to_text(node.attributes) + ")";
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *values) text += id == no_value ? " _" : " " + graph[id].type.text();
  }
  return text;
}

class StaticTarget : public Target {
 public:
  const TargetIdentity& identity() const override { return identity_; }

  std::vector<Kernel> lower(const Model& model) override {
    std::vector<Kernel> kernels;
    for (const NodeId id : model.graph.sorted())
      kernels.push_back({signature(model.graph, model.graph[id]), model.graph[id].op_type});
    return kernels;
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    KernelTimes times;
    for (const Model* model : models) {
      for (const NodeId id : model->graph.sorted())
        times[signature(model->graph, model->graph[id])] = estimate(model->graph, id);
    }
    return times;
  }

  std::unique_ptr<Executable> load(const fs::path& /*model*/, const Feed& /*feed*/) override {
    throw InputError("the static target runs nothing; use --target cpu or --target cuda");
  }

 private:
  TargetIdentity identity_{"static"};
};

}  // namespace

Micros estimate(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.op ? node.op->kind == OpKind::reshape : node.op_type == "Reshape") return Micros(view_micros);
  const auto bytes_of = [&](const std::vector<ValueId>& values) {
    double total = 0;
    for (const ValueId value : values) total += value == no_value ? 0 : static_cast<double>(graph[value].type.bytes());
    return total;
  };
  const double written = bytes_of(node.outputs);
  const double read = node.is("Gather") || node.is("Slice") ? written : bytes_of(node.inputs);
  double operations = 0;
  if (node.op && node.op->work)
    operations = node.op->work(graph.call(id)) * written * 8 / bit_width(graph[node.output()].type.dtype);
  return Micros(launch_micros + std::max(operations / operations_per_micro, (read + written) / bytes_per_micro));
}

Micros estimate(const Graph& graph, std::span<const NodeId> nodes) {
  Micros total{};
  for (const NodeId id : nodes) total += estimate(graph, id);
  return total;
}

std::unique_ptr<Target> make_static_target() { return std::make_unique<StaticTarget>(); }

}  // namespace equigraph
