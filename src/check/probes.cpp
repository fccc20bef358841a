#include "check/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>

#include "check/repeatable.h"
#include "check/rounding.h"
#include "check/taps.h"
#include "ops/facts.h"

namespace equigraph {
namespace {

// A probe's name starts with one of these, and goes on with the name of the watched operator's result.
const std::string quantized = "what is quantized to ", saturated = "what saturates in ",
                  compared = "what is compared for ", chosen = "the choice ", witnessed = "the value ";
/// An input that stands in for a probe has this before the probe's name.
const std::string given = "given ";

bool is_varying_float(const Graph& graph, ValueId id) {
  return id != no_value && !graph[id].constant && is_float(graph[id].type.dtype);
}

/// The result that says what the node picked, or `no_value`.
ValueId choice_of(const Graph& graph, const Node& node) {
  if (!has_trait(node, Trait::picks) || node.input() == no_value || node.outputs.empty()) return no_value;
  const ValueId last = node.outputs.back();
  return is_float(graph[node.input()].type.dtype) && last != no_value && !is_float(graph[last].type.dtype) ? last
                                                                                                           : no_value;
}

/// Every so-many-th element. A change of rounding moves a large share of the elements, so these show it.
ValueId sample_of(Graph& graph, ValueId whole) {
  constexpr std::int64_t stride = 7, large_stride = 61, large_bytes = 1 << 18;
  const Type type = graph[whole].type;
  const auto list = [&](std::int64_t number) { return add_stored(graph, Tensor::ints({number})); };
  const bool is_small = type.is_known() && is_static(type.shape) && type.bytes() < large_bytes;
  const ValueId sample = add_untyped(
      graph, "Slice",
      {add_flattened(graph, whole), list(0), list(INT64_MAX), list(0), list(is_small ? stride : large_stride)},
      type.dtype);
  return add_cast(graph, sample, DataType::f32);  // Its own type may not be known.
}

bool quantizes_as_it_runs(const Graph& graph, const Node& node) {
  if (!is_quantizer(node) || node.input() == no_value) return false;
  const Value& operand = graph[node.input()];
  return is_varying_float(graph, node.input()) || (!operand.constant && operand.type.dtype == DataType::unknown);
}

/// The watched values of one graph. It takes as inputs those choices for which `is_given` says so.
Taps probes_in(Graph& graph, const Watch& watch, const std::function<bool(const std::string&)>& is_given) {
  Taps taps;
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (watch.quantizers && quantizes_as_it_runs(graph, node))
      taps.outputs.push_back({quantized + graph[node.output()].name, sample_of(graph, node.input()), true});
    const ValueId choice = watch.choices ? choice_of(graph, node) : no_value;
    if (choice == no_value) continue;
    const std::string name = graph[choice].name;
    taps.outputs.push_back({chosen + name, choice});
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (is_varying_float(graph, node.inputs[slot]))
        taps.outputs.push_back({fmt::format("{}{} ({})", compared, name, slot), node.inputs[slot]});
    }
    if (!is_given(chosen + name)) continue;
    Type type = graph[choice].type;  // A Scan must know the ranks in its body.
    std::ranges::generate(type.shape, [] { return Dim::unknown(); });
    taps.inputs.push_back({given + chosen + name, graph.add_value({"given", type})});
    for (const Use use : std::vector(graph[choice].uses)) graph.redirect(use, taps.inputs.back().value);
  }
  return taps;
}

Model probed(Model model, const Watch& watch, const std::function<bool(const std::string&)>& is_given) {
  Graph& graph = model.graph;
  const auto add_probe = [&](const std::string& name, ValueId value) {
    graph.add_output({name, add_untyped(graph, "Identity", {value}, graph[value].type.dtype)});
  };
  for (const Port& port : std::vector(graph.outputs())) {
    const Node* source = watch.saturations ? saturating_source(graph, port.value) : nullptr;
    if (source && is_varying_float(graph, source->input())) add_probe(saturated + port.name, source->input());
  }
  for (const std::string& name : watch.witnesses) {
    const std::optional<ValueId> value = graph.find(name);
    if (value && graph[*value].producer != no_node && graph[graph[*value].producer].alive)
      add_probe(witnessed + name, *value);
  }
  return tapped(std::move(model), [&](Graph& scope, const BodyPath&) { return probes_in(scope, watch, is_given); });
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
  if (name.starts_with(compared) || name.starts_with(witnessed)) return difference(want, got, tolerance);
  Difference found = difference(want, got, {0, 0});
  if (!found.agrees() && found.fault == Fault::values) found.cause = "its last bits differ, which moves whole steps";
  return found;
}

}  // namespace

bool is_quantizer(const Node& node) { return has_trait(node, Trait::quantizes); }

bool has_quantizer(const Graph& graph) { return has_node(graph, quantizes_as_it_runs); }

bool shows_every_quantizer(const Graph& graph, const std::vector<const Outputs*>& probed) {
  std::set<std::string> shown;
  for (const Outputs* outputs : probed) {
    for (const Output& output : outputs ? *outputs : Outputs{}) {
      // A body that does not run gives nothing, or zeros.
      if (output.name.starts_with(quantized) && magnitude_of(output.parts.at(0)) > 0) shown.insert(output.name);
    }
  }
  std::size_t count = 0;
  return !has_node(graph, [&](const Graph& scope, const Node& node) {
    return quantizes_as_it_runs(scope, node) && ++count > shown.size();
  });
}

bool is_quantized(const Graph& graph) {
  return has_node(graph, [](const Graph&, const Node& node) { return has_trait(node, Trait::quantized); });
}

std::string first_choice(const Graph& graph) {
  std::string first;
  has_node(graph, [&](const Graph& scope, const Node& node) {
    if (choice_of(scope, node) != no_value) first = node.op_type;
    return !first.empty();
  });
  return first;
}

Model with_probes(Model model, const Watch& watch) {
  return probed(std::move(model), watch, [](const std::string&) { return false; });
}

Model following(Model model, const Watch& watch, const Outputs& original) {
  return probed(std::move(model), watch, [&](const std::string& name) { return find(original, name) != nullptr; });
}

Feed with_choices(Feed feed, const Model& follower, const Outputs& original) {
  for (const Output& output : original) {
    const std::string name = given + output.name;
    if (std::ranges::count(follower.graph.inputs(), name, &Port::name) > 0) feed[name] = output.parts.at(0);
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
    if (!other && probe->name.starts_with(witnessed))
      found = {.excess = std::numeric_limits<double>::infinity(), .cause = "it is gone", .fault = Fault::form};
    if (found.agrees()) continue;
    found.cause = probe->name + ": " + found.cause;
    if (worst.agrees()) worst = std::move(found);
  }
  worst.error = of_outputs;
  return worst;
}

}  // namespace equigraph
