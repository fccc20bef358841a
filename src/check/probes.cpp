#include "check/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "check/rounding.h"

namespace equigraph {
namespace {

// A probe's name starts with one of these, and goes on with the name of the watched operator's result.
const std::string quantized = "what is quantized to ", saturated = "what saturates in ",
                  compared = "what is compared for ", chosen = "the choice ";

/// The result that says what the node picked, or `no_value`.
ValueId choice_of(const Graph& graph, const Node& node) {
  if (!node.domain.empty() || node.input() == no_value || !is_float(graph[node.input()].type.dtype)) return no_value;
  if (node.op_type == "TopK") return node.outputs.size() > 1 ? node.outputs[1] : no_value;
  const bool picks = node.op_type == "ArgMax" || node.op_type == "ArgMin" || node.op_type == "NonMaxSuppression";
  return picks ? node.output() : no_value;
}

/// Every so-many-th element. A change of rounding moves a large share of the elements, so these show it.
ValueId sample_of(Graph& graph, ValueId whole) {
  constexpr std::int64_t stride = 7, large_stride = 61, large_bytes = 1 << 18;
  const Type type = graph[whole].type;
  const auto list = [&](std::int64_t number) {
    const ConstantPtr constant = Constant::stored(Tensor::ints({number}));
    return graph.add_value({"sampling", constant->type, constant});
  };
  const auto add = [&](const char* op_type, std::vector<ValueId> inputs) {
    const ValueId result = graph.add_value({"sampling", Type::unknown(type.dtype)});
    graph.add_node({.op_type = op_type, .inputs = std::move(inputs), .outputs = {result}});
    return result;
  };
  const bool is_small = type.is_known() && is_static(type.shape) && type.bytes() < large_bytes;
  return add("Slice", {add("Reshape", {whole, list(-1)}), list(0), list(INT64_MAX), list(0),
                       list(is_small ? stride : large_stride)});
}

void add_probe(Graph& graph, const std::string& name, ValueId value) {
  // The runtime infers the shape, and must not hold it against one that we declare.
  const ValueId copy = graph.add_value({name, Type::unknown(graph[value].type.dtype)});
  graph.add_node({.op_type = "Identity", .inputs = {value}, .outputs = {copy}});
  graph.add_output({name, copy});
}

const Output* find(const Outputs& outputs, const std::string& name) {
  const auto found = std::ranges::find(outputs, name, &Output::name);
  return found == outputs.end() ? nullptr : &*found;
}

/// A rewrite may move a sigmoid across a change of layout, which puts the same values in another order.
Tensor in_order(const Tensor& tensor) {
  std::vector<double> values = tensor.values<double>();
  std::ranges::sort(values, [](double a, double b) { return std::strong_order(a, b) < 0; });
  return Tensor::of(tensor.dtype(), {tensor.count()}, std::move(values));
}

Difference of_probe(const std::string& name, const Tensor& want, const Tensor& got, const Tolerance& tolerance) {
  if (name.starts_with(chosen)) return {};
  if (name.starts_with(saturated))
    return want.count() == got.count() ? difference(in_order(want), in_order(got), tolerance) : Difference{};
  if (name.starts_with(compared)) return difference(want, got, tolerance);
  Difference found = difference(want, got, {0, 0});
  if (!found.agrees() && found.fault == Fault::values) found.cause = "its last bits differ, which moves whole steps";
  return found;
}

}  // namespace

bool is_quantizer(const Node& node) { return node.op_type.ends_with("QuantizeLinear"); }

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.sorted(), [&](NodeId id) {
    const std::string& type = graph[id].op_type;
    return type.find("uantize") != std::string::npos || type.starts_with("QLinear") || type == "MatMulNBits";
  });
}

std::string first_choice(const Graph& graph) {
  for (const NodeId id : graph.sorted()) {
    if (choice_of(graph, graph[id]) != no_value) return graph[id].op_type;
  }
  return "";
}

Model with_probes(Model model, const Watch& watch) {
  Graph& graph = model.graph;
  const auto is_computed_float = [&](ValueId id) {
    return id != no_value && graph[id].producer != no_node && !graph[id].constant && is_float(graph[id].type.dtype);
  };
  const std::vector<NodeId> nodes = graph.sorted();
  for (const Port& port : std::vector(graph.outputs())) {
    const Node* source = watch.saturations ? saturating_source(graph, port.value) : nullptr;
    if (source && is_computed_float(source->input())) add_probe(graph, saturated + port.name, source->input());
  }
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    if (watch.quantizers && is_quantizer(node) && is_computed_float(node.input()))
      add_probe(graph, quantized + graph[node.output()].name, sample_of(graph, node.input()));
    const ValueId choice = watch.choices ? choice_of(graph, node) : no_value;
    if (choice == no_value) continue;
    add_probe(graph, chosen + graph[choice].name, choice);
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (is_computed_float(node.inputs[slot]))
        add_probe(graph, fmt::format("{}{} ({})", compared, graph[choice].name, slot), node.inputs[slot]);
    }
  }
  return model;
}

Model following(Model model, const Watch& watch, const Outputs& original) {
  model = with_probes(std::move(model), watch);
  Graph& graph = model.graph;
  for (const NodeId id : graph.sorted()) {
    const ValueId choice = choice_of(graph, graph[id]);
    if (choice == no_value || !find(original, chosen + graph[choice].name)) continue;
    const std::string name = "given " + chosen + graph[choice].name;
    const ValueId given = graph.add_value({name, Type::unknown(DataType::i64)});
    graph.add_input({name, given});
    for (const Use use : std::vector(graph[choice].uses)) graph.redirect(use, given);
  }
  return model;
}

Feed with_choices(Feed feed, const Model& follower, const Outputs& original) {
  for (const Output& output : original) {
    const std::string name = "given " + output.name;
    if (output.name.starts_with(chosen) && follower.graph.find(name)) feed[name] = output.parts.at(0);
  }
  return feed;
}

Difference probed_difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance,
                             const std::vector<double>& floors) {
  const auto own = std::ssize(floors);
  Difference worst =
      difference({want.begin(), want.begin() + own}, {got.begin(), got.begin() + own}, tolerance, floors);
  const double of_outputs = worst.error;
  for (auto probe = want.begin() + own; probe != want.end(); ++probe) {
    const Output* other = find(got, probe->name);
    Difference found = other ? of_probe(probe->name, probe->parts.at(0), other->parts.at(0), tolerance) : Difference{};
    if (found.agrees()) continue;
    found.cause = probe->name + ": " + found.cause;
    if (worst.agrees()) worst = std::move(found);
  }
  worst.error = of_outputs;
  return worst;
}

}  // namespace equigraph
