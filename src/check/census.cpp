#include "check/census.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>

#include "check/taps.h"
#include "ops/facts.h"
#include "ops/numeric.h"

namespace equigraph {
namespace {

/// A count's name starts with one of these, and goes on with its value's.
const std::string of_selection = "the count of the selection ", of_value = "the count of the value ";

bool is_float_data(const Graph& graph, ValueId id) {
  return id != no_value && !graph[id].constant && is_float(graph[id].type.dtype);
}

/// Whether a value is plainly a sum of squares or the like, as under the root of a normalization.
bool is_never_negative(const Graph& graph, ValueId id, int depth = 6) {
  if (graph[id].constant) return uniform_value(graph[id]).value_or(-1) >= 0;
  if (graph[id].contents) return true;
  if (graph[id].producer == no_node || depth == 0) return false;
  const Node& node = graph[graph[id].producer];
  if (node.is("Mul") && node.input(0) == node.input(1)) return true;
  if (node.is("Pow")) return uniform_value(graph[node.input(1)]) == 2;
  if (has_trait(node, Trait::never_negative)) return true;
  return has_trait(node, Trait::keeps_sign) &&
         std::ranges::all_of(node.inputs, [&](ValueId input) { return is_never_negative(graph, input, depth - 1); });
}

/// Whether noise is likely to lie outside the operator's domain.
bool may_make_nan(const Graph& graph, const Node& node) {
  if (node.is("Div")) return is_float_data(graph, node.input(1)) && !is_never_negative(graph, node.input(1));
  if (!node.domain.empty() || !is_float_data(graph, node.input())) return false;
  const double power = node.is("Pow") ? uniform_value(graph[node.input(1)]).value_or(0.5) : 1;
  const bool takes_root = node.is("Sqrt") || power != std::floor(power);
  return has_trait(node, Trait::narrow_domain) || (takes_root && !is_never_negative(graph, node.input()));
}

/// Whether the node makes integers or truth values of floats, which show no NaN.
bool discretizes(const Graph& graph, const Node& node) {
  if (has_trait(node, Trait::extents_only) || !is_float_data(graph, node.input())) return false;
  if (node.op_type == "IsNaN" && graph.producer(node.input(), "Softmax")) return false;  // It guards masked rows.
  return std::ranges::any_of(node.outputs, [&](ValueId id) {
    return id != no_value && graph[id].type.dtype != DataType::unknown && !is_float(graph[id].type.dtype);
  });
}

/// A list of two numbers: how many elements a value has, and how many of those are finite.
ValueId add_count(Graph& graph, ValueId value) {
  constexpr DataType real = DataType::f32;
  const auto number = [&](float x) { return add_stored(graph, Tensor::of(real, {1}, std::vector{x})); };
  const auto joined = [&](ValueId a, ValueId b) {
    return add_untyped(graph, "Concat", {a, b}, real, {{"axis", std::int64_t{0}}});
  };
  const ValueId list = add_flattened(graph, add_cast(graph, value, real));
  const ValueId is_finite = add_untyped(
      graph, "Less", {add_untyped(graph, "Abs", {list}, real), number(std::numeric_limits<float>::infinity())},
      DataType::boolean);
  return joined(add_cast(graph, add_untyped(graph, "Shape", {list}, DataType::i64), real),
                add_untyped(graph, "ReduceSum", {joined(add_cast(graph, is_finite, real), number(0))}, real));
}

/// Whether the node is an If whose condition follows from the elements of data, and not only from flags and sizes.
bool branches_on_data(const Graph& graph, const Node& node) {
  if (!has_trait(node, Trait::branches)) return false;
  std::set<ValueId> seen{no_value};
  for (std::vector pending{node.input()}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || graph[id].constant || graph[id].contents) continue;
    if (graph[id].producer == no_node) {
      if (product(graph[id].type.shape) != 1) return true;
    } else if (const Node& source = graph[graph[id].producer]; !has_trait(source, Trait::extents_only)) {
      pending.insert(pending.end(), source.inputs.begin(), source.inputs.end());
    }
  }
  return false;
}

// The runtime works back from the last node that nothing reads. With the earliest value's count there, it takes each
// count as soon as it can, and need not hold all the values at once.
Taps counts_in(Graph& graph, CensusTaker::Choice counted) {
  std::vector<std::pair<std::string, ValueId>> values;
  for (const NodeId id : graph.sorted()) {
    for (const ValueId value : selections_at(graph, graph[id]))
      values.emplace_back(of_selection + graph[value].name, value);
    for (const ValueId value : counted(graph, graph[id])) values.emplace_back(of_value + graph[value].name, value);
  }
  Taps taps;
  Census::Names names;
  for (const auto& [name, value] : values | std::views::reverse) {
    if (names.insert(name).second) taps.outputs.push_back({name, add_count(graph, value), true});
  }
  return taps;
}

}  // namespace

std::vector<ValueId> selections_at(const Graph& graph, const Node& node) {
  if (branches_on_data(graph, node)) return results_at(graph, node);
  const bool takes_some = operand_role(node, 1) == OperandRole::size && has_trait(node, Trait::picks) &&
                          node.input(1) != no_value && !graph[node.input(1)].constant;
  const bool selects = (takes_some || has_trait(node, Trait::selects)) && node.output() != no_value &&
                       is_computable(graph[node.output()].type.dtype);
  return selects ? std::vector{node.output()} : std::vector<ValueId>{};
}

std::vector<ValueId> suspects_at(const Graph& graph, const Node& node) {
  if (may_make_nan(graph, node)) return results_at(graph, node);
  return discretizes(graph, node) ? std::vector{node.input()} : std::vector<ValueId>{};
}

std::vector<ValueId> results_at(const Graph& graph, const Node& node) {
  // What a constant is spread into may be a mask, all of whose elements are infinite.
  if (node.op_type == "Expand" && graph[node.input()].constant) return {};
  if (node.op_type == "ConstantOfShape") return {};
  std::vector<ValueId> results;
  std::ranges::copy_if(node.outputs, std::back_inserter(results), [&](ValueId id) {
    return id != no_value && !graph[id].constant && is_computable(graph[id].type.dtype) && !graph[id].contents;
  });
  return results;
}

bool is_empty(const Output& output) {
  return std::ranges::all_of(output.parts, [](const Tensor& part) { return part.count() == 0; });
}

bool has_no_number(const Output& output) {
  return !is_empty(output) && std::ranges::all_of(output.parts, [](const Tensor& part) {
    return is_float(part.dtype()) &&
           std::ranges::none_of(part.values<double>(), [](double x) { return std::isfinite(x); });
  });
}

CensusTaker::CensusTaker(const Model& model, Choice counted, Runtime& runtime, Stage& stage)
    : own_outputs_(model.graph.outputs().size()),
      session_(runtime,
               stage.write(tapped(model, [&](Graph& graph, const BodyPath&) { return counts_in(graph, counted); })),
               Level::none, has_random_operators(model.graph)) {}

std::optional<Census> CensusTaker::operator()(const Feed& feed, std::optional<Seconds> patience) {
  constexpr double nearly_all = 1 - 1e-6;  // A count in float32 is exact only so far.
  std::optional<Outputs> outputs = session_.attempt(feed, patience);
  if (!outputs) return std::nullopt;
  Census census;
  for (const Output& count : std::span(*outputs).subspan(own_outputs_)) {
    const std::vector<double> pairs = count.parts.at(0).values<double>();
    if (pairs.empty()) continue;
    std::array<double, 2> sums{};
    for (std::size_t i = 0; i < pairs.size(); ++i) sums.at(i % 2) += pairs[i];
    const auto [elements, finite] = sums;
    if (count.name.starts_with(of_selection)) {
      (elements > 0 ? census.found : census.found_nothing).insert(count.name.substr(of_selection.size()));
      continue;
    }
    const std::string name = count.name.substr(of_value.size());
    (elements == 0 ? census.empty : finite < elements * nearly_all ? census.tainted : census.finite).insert(name);
    if (elements > 0 && finite == 0) census.no_number.insert(name);
  }
  outputs->resize(own_outputs_);
  census.outputs = std::move(*outputs);
  return census;
}

}  // namespace equigraph
