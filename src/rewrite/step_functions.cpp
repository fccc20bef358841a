#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "ir/precision.h"
#include "ops/op.h"
#include "rewrite/conditioning.h"
#include "rewrite/magnitude.h"

namespace equigraph {
namespace {

bool is_step(const Graph& graph, NodeId id);

bool holds_step(const Attribute& attribute) {
  const auto* body = std::get_if<Body>(&attribute);
  return body && std::ranges::any_of((*body)->sorted(), [&](NodeId id) { return is_step(**body, id); });
}

/// A node is a step if its entry says so, or turns floats into anything else, as ArgMax does. A function or a
/// custom operator may hold anything.
bool is_step(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (has_trait(node, Trait::steady)) return false;
  const auto is_discrete = [&](ValueId value) {
    return value != no_value && graph[value].type.dtype != DataType::unknown && !is_float(graph[value].type.dtype);
  };
  if (std::ranges::all_of(node.inputs, is_discrete)) return false;
  return has_trait(node, Trait::step) || std::ranges::any_of(node.outputs, is_discrete) || !is_pure(node) ||
         node.domain == "ai.onnx.ml" ||
         std::ranges::any_of(node.attributes, [](const auto& entry) { return holds_step(entry.second); });
}

/// Whether the weight holds many different numbers that are not round, as a trained one does.
bool is_trained(const Constant& weight) {
  constexpr std::int64_t sample_size = 64;
  constexpr std::size_t many = 8;
  if (!is_float(weight.type.dtype)) return false;
  if (!weight.tensor) {
    const auto bytes = [](const ConstantPtr& operand) { return operand->type.bytes(); };
    return is_trained(**std::ranges::max_element(weight.operands, {}, bytes));
  }
  const double epsilon = precision_of(weight.type.dtype).epsilon;
  const auto is_whole = [&](double value) { return std::abs(value - std::round(value)) <= value * epsilon / 2; };
  std::set<double> sizes;
  for (const double value : sample_of(*weight.tensor, sample_size)) {
    const double size = std::abs(value);
    if (std::isfinite(size) && !is_whole(size * 100) && !is_whole(size * 64)) sizes.insert(size);
  }
  return sizes.size() >= many;
}

/// A layer with trained weights gives results that lie on a step only by chance.
bool is_trained_layer(const Graph& graph, const Node& node) {
  return has_trait(node, Trait::layer) && std::ranges::any_of(node.inputs, [&](ValueId input) {
           return input != no_value && graph[input].constant && graph[input].type.rank() >= 2 &&
                  is_trained(*graph[input].constant);
         });
}

bool is_never_exact(const Graph& graph, const Node& node) {
  return has_trait(node, Trait::inexact) || is_trained_layer(graph, node);
}

}  // namespace

bool feeds_step_function(const Graph& graph, std::span<const NodeId> nodes) {
  constexpr std::size_t most_uses = 256;  // Keeps the work at one site bounded.
  if (std::ranges::any_of(nodes, [&](NodeId id) { return is_never_exact(graph, graph[id]); })) return false;
  std::vector<NodeId> reached(nodes.begin(), nodes.end());
  std::set<NodeId> seen{no_node};
  for (std::size_t next = 0, uses = 0; next < reached.size(); ++next) {
    for (const ValueId value : graph[reached[next]].outputs) {
      if (value == no_value || (graph[value].type.dtype != DataType::unknown && !is_float(graph[value].type.dtype)))
        continue;
      for (const auto [id, slot] : graph[value].uses) {
        if (++uses > most_uses + nodes.size()) return false;
        if (id == no_node) continue;
        if (operand_role(graph[id], slot) == OperandRole::size) return true;
        if (!seen.insert(id).second) continue;
        if (is_step(graph, id)) return true;
        if (!is_trained_layer(graph, graph[id])) reached.push_back(id);
      }
    }
  }
  return false;
}

std::set<NodeId> nodes_before_steps(const Graph& graph) {
  std::set<NodeId> found;
  const std::vector<NodeId> order = graph.sorted();
  for (const NodeId id : order | std::views::reverse) {
    const Node& node = graph[id];
    const bool passes_back = is_step(graph, id) || (found.contains(id) && !has_trait(node, Trait::extents_only));
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (node.inputs[slot] != no_value && (passes_back || operand_role(node, slot) == OperandRole::size))
        found.insert(graph[node.inputs[slot]].producer);
    }
  }
  return found;
}

}  // namespace equigraph
