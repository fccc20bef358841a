#include "simplify/foreign.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "onnx/control_flow.h"
#include "ops/numeric.h"

namespace equigraph {
namespace {

void redirect_all(Graph& graph, ValueId from, ValueId to) {
  for (const Use use : std::vector(graph[from].uses)) graph.redirect(use, to);
}

/// `to` is new, and takes over the readers and the name of `from`.
void take_over(Graph& graph, ValueId from, ValueId to) {
  redirect_all(graph, from, to);
  graph.swap_names(from, to);
}

/// Adds `node` with new values that take over from its outputs.
void substitute(Graph& graph, Node node) {
  const std::vector<ValueId> former = node.outputs;
  for (ValueId& output : node.outputs) output = output == no_value ? no_value : graph.add_value(graph[output]);
  const NodeId id = graph.add_node(std::move(node));
  for (std::size_t slot = 0; slot < former.size(); ++slot) {
    if (former[slot] != no_value) take_over(graph, former[slot], graph[id].outputs[slot]);
  }
}

bool is_foreign(const Node& node, std::string_view op_type) {
  return !node.op && node.domain.empty() && node.op_type == op_type && node.outputs.size() == 1 &&
         node.output() != no_value && !node.inputs.empty() && std::ranges::count(node.inputs, no_value) == 0;
}

/// The outer value that a node's bodies read under `name`, or `no_value`.
ValueId captured(const Node& node, const std::string& name) {
  const auto place = std::ranges::lower_bound(node.captures, name);
  return place == node.captures.end() || *place != name ? no_value
                                                        : *(node.inputs.end() - (node.captures.end() - place));
}

void inline_into(Graph& graph, const Node& branching, const Graph& body) {
  std::unordered_map<ValueId, ValueId> copies{{no_value, no_value}};
  for (const Port& port : body.captures()) copies[port.value] = captured(branching, port.name);
  const auto copy_of = [&](ValueId id) {
    const auto [copy, is_new] = copies.try_emplace(id);
    return is_new ? copy->second = graph.add_value(body[id]) : copy->second;
  };
  std::vector<ValueId> unnamed;
  for (const NodeId id : body.sorted()) {
    Node node = body[id];
    std::ranges::transform(node.inputs, node.inputs.begin(), copy_of);
    std::ranges::transform(node.outputs, node.outputs.begin(), copy_of);
    unnamed.insert(unnamed.end(), node.outputs.begin(), node.outputs.end());
    graph.add_node(std::move(node));
  }
  for (std::size_t slot = 0; slot < branching.outputs.size(); ++slot) {
    const ValueId from = branching.outputs[slot], to = copy_of(body.outputs()[slot].value);
    if (from == no_value) continue;
    if (graph[from].type != graph[to].type) {  // Its readers were typed before the condition was known.
      substitute(graph, {.op_type = "Identity", .inputs = {to}, .outputs = {from}});
    } else if (std::erase(unnamed, to) > 0) {
      take_over(graph, from, to);
    } else {
      redirect_all(graph, from, to);
    }
  }
}

/// How many of the node's bodies read each name that it captures.
std::map<std::string, int> readers_of_captures(const Node& node) {
  std::map<std::string, int> readers;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<Body>(&attribute);
    if (!body) continue;
    for (const Port& port : (*body)->captures()) readers[port.name] += (**body)[port.value].uses.empty() ? 0 : 1;
  }
  return readers;
}

void drop_unread_captures(Node& node) {
  auto readers = readers_of_captures(node);
  const Node before = node;
  node.inputs.resize(node.inputs.size() - node.captures.size());
  std::erase_if(node.captures, [&](const std::string& name) { return readers[name] == 0; });
  for (const std::string& name : node.captures) node.inputs.push_back(captured(before, name));
}

Site replacement(NodeId id, Node node) {
  drop_unread_captures(node);
  return {{id}, [id, node](Builder& b) {
            substitute(b.editable(), node);
            b.editable().remove_node(id);  // A vendor's node is never taken for dead, since it may have effects.
          }};
}

/// Outer weights that stand in a body as its own constants, while it is edited.
class Loans {
 public:
  /// Weights that others read too are lent only `with_shared`. A node then holds them in the body, so that rules see
  /// them as shared, and a weight that is derived from one counts as growth.
  Loans(const Graph& outer, const Node& node, const std::map<std::string, int>& readers, Graph& body,
        bool with_shared) {
    std::vector<ValueId> shared;
    for (const Port& port : body.captures()) {
      const ValueId weight = captured(node, port.name);
      if (weight == no_value || !outer[weight].constant || body[port.value].constant) continue;
      const bool is_shared = outer[weight].uses.size() > 1 || readers.at(port.name) > 1;
      if (is_shared && !with_shared) continue;
      loans_.emplace_back(port.value, body.add_value({port.name, outer[weight].type, outer[weight].constant}));
      redirect_all(body, port.value, loans_.back().second);
      if (is_shared) shared.push_back(loans_.back().second);
    }
    if (shared.empty()) return;
    const ValueId nothing = body.add_value({"held", Type::unknown()});
    holder_ = body.add_node({.op_type = "Hold", .inputs = shared, .outputs = {nothing}, .domain = "equigraph"});
  }

  /// What was not folded stays outside.
  void give_back(Graph& body) const {
    if (holder_ != no_node) body.remove_node(holder_);
    for (const auto& [capture, loan] : loans_) redirect_all(body, loan, capture);
  }

 private:
  std::vector<std::pair<ValueId, ValueId>> loans_;
  NodeId holder_ = no_node;
};

}  // namespace

std::optional<Site> inline_branch(const Graph& graph, NodeId id) {
  const Graph* body = taken_branch(graph, graph[id]);
  if (!body) return std::nullopt;
  const auto is_sparse_weight = [&](const Port& port) {
    return !(*body)[port.value].uses.empty() && captured(graph[id], port.name) == no_value;
  };
  if (std::ranges::any_of(body->captures(), is_sparse_weight)) return std::nullopt;
  return Site{{id}, [=](Builder& b) { inline_into(b.editable(), b.graph()[id], *body); }};
}

std::optional<Site> edit_bodies(const Graph& graph, NodeId id, const std::function<bool(Graph&)>& edit) {
  if (graph[id].op) return std::nullopt;
  Node node = graph[id];
  const auto readers = readers_of_captures(node);
  bool is_changed = false;
  for (auto& [name, attribute] : node.attributes) {
    if (!std::holds_alternative<Body>(attribute)) continue;
    Graph body = *std::get<Body>(attribute);
    const Loans loans(graph, node, readers, body, false);
    if (!edit(body)) continue;
    loans.give_back(body);
    attribute = std::make_shared<const Graph>(std::move(body));
    is_changed = true;
  }
  return is_changed ? std::optional(replacement(id, std::move(node))) : std::nullopt;
}

std::optional<Site> edit_body(const Graph& graph, NodeId id, const std::string& attribute, std::int64_t& growth,
                              const std::function<bool(Graph&)>& edit) {
  Node node = graph[id];
  Graph body = **node.attributes.get_if<Body>(attribute);
  const std::int64_t stored = body.weight_bytes();
  const Loans loans(graph, node, readers_of_captures(node), body, true);
  if (!edit(body)) return std::nullopt;
  loans.give_back(body);
  growth += body.weight_bytes() - stored;
  node.attributes[attribute] = std::make_shared<const Graph>(std::move(body));
  return replacement(id, std::move(node));
}

std::optional<Site> untyped_sum_to_add(const Graph& graph, NodeId id) {
  if (!is_foreign(graph[id], "Sum") || graph.opset() < 7) return std::nullopt;
  return Site{{id}, [=](Builder& b) {
                const Node& sum = b.graph()[id];
                const Value& result = b.graph()[sum.output()];
                ValueId total = sum.input();
                for (std::size_t term = 1; term + 1 < sum.inputs.size(); ++term) {
                  const ValueId partial = b.editable().add_value({result.name + "/Add", Type::unknown()});
                  b.editable().add_node({.op_type = "Add", .inputs = {total, sum.inputs[term]}, .outputs = {partial}});
                  total = partial;
                }
                Node last{.op_type = "Add", .inputs = {total, sum.inputs.back()}, .outputs = sum.outputs};
                if (sum.inputs.size() == 1) last = {.op_type = "Identity", .inputs = {total}, .outputs = sum.outputs};
                substitute(b.editable(), last);
              }};
}

std::optional<Site> remove_foreign_copy(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool expands = is_foreign(node, "Expand");
  if ((!expands && !is_foreign(node, "Identity")) || node.input() == no_value) return std::nullopt;
  const Type& type = graph[node.input()].type;
  if (type != graph[node.output()].type || (expands && !type.is_known())) return std::nullopt;
  return Site{{id}, [=](Builder& b) { b.replace(b.graph()[id].output(), b.graph()[id].input()); }};
}

std::optional<Site> scalar_range_operands(const Graph& graph, NodeId id) {
  const auto is_vector = [&graph](ValueId operand) {
    return graph[operand].constant && graph[operand].type.shape == Shape{1};
  };
  if (!is_foreign(graph[id], "Range") || std::ranges::none_of(graph[id].inputs, is_vector)) return std::nullopt;
  return Site{{id}, [=](Builder& b) {
                Node range = b.graph()[id];
                for (ValueId& operand : range.inputs) {
                  if (is_vector(operand)) operand = b.constant(evaluate(*b.graph()[operand].constant).reshaped({}));
                }
                substitute(b.editable(), range);
              }};
}

}  // namespace equigraph
