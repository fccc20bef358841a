#include "target/static/runtime_graph.h"

#include <algorithm>
#include <utility>

#include "ops/facts.h"
#include "ops/numeric.h"
#include "ops/spelling.h"
#include "target/estimate.h"

namespace equigraph {
namespace {

Ints perm_of(const Graph& graph, const Node& transpose) {
  if (const auto* perm = transpose.attributes.get_if<Ints>("perm")) return *perm;
  Ints reversed = iota(graph[transpose.input()].type.rank());
  std::ranges::reverse(reversed);
  return reversed;
}

/// Whether ONNX's inference gives the axes of a result the names that the operands' axes have.
bool passes_names_on(const Graph& graph, const Node& node, const Type& result) {
  if (const auto* target = node.attributes.get_if<Ints>("shape"); target && node.is("Reshape")) {
    const auto inferred = std::ranges::find(*target, -1);
    return inferred == target->end() || result.dim(inferred - target->begin()).is_static();
  }
  const auto is_computed_shape = [&](ValueId input) { return input != no_value && graph[input].contents; };
  return !node.is("Flatten") && std::ranges::none_of(node.inputs, is_computed_shape);
}

}  // namespace

std::int64_t Operation::integer(std::string_view name, std::int64_t fallback) const {
  const auto* value = node->attributes.get_if<std::int64_t>(name);
  return value ? *value : fallback;
}

RuntimeGraph::RuntimeGraph(const Graph& source, std::span<const NodeId> nodes, const Sizes& sizes,
                           const ShapeKnowledge& shapes)
    : source_(source), sizes_(sizes), shapes_(shapes) {
  const std::unordered_set<NodeId> inside(nodes.begin(), nodes.end());
  for (const NodeId id : nodes) {
    const Node& node = source[id];
    Operation& operation =
        operations_.emplace_back(Operation{qualified_name(node), &node, spelled_inputs(node), spelled_outputs(node),
                                           arithmetic_of(source, id, sizes), operations_.size()});
    if (operation.type == "Transpose") operation.perm = perm_of(source, node);
    for (const ValueId input : operation.inputs) {
      if (input == no_value) continue;
      State& read = values_[input];
      read.readers.push_back(&operation);
      if (read.producer) continue;
      read.is_constant = source[input].constant != nullptr;
      read.escapes = std::ranges::any_of(source[input].uses, [&](Use use) { return !inside.contains(use.node); });
    }
    for (const ValueId output : operation.outputs) {
      if (output == no_value) continue;
      State& written = values_[output];
      written.producer = &operation;
      for (const Use use : source[output].uses) {
        written.is_output |= use.node == no_node;
        written.escapes |= !inside.contains(use.node);
      }
    }
  }
}

std::vector<Operation*> RuntimeGraph::operations() {
  std::vector<Operation*> alive;
  for_each([&](Operation& operation) { alive.push_back(&operation); });
  return alive;
}

const RuntimeGraph::State& RuntimeGraph::state(ValueId value) const {
  static const State none;
  const auto found = values_.find(value);
  return found == values_.end() ? none : found->second;
}

const Type& RuntimeGraph::type(ValueId value) const {
  static const Type unknown = Type::unknown();
  return value == no_value ? unknown : source_[value].type;
}

Ints RuntimeGraph::extents(ValueId value) const {
  Ints extents;
  for (const Dim& dim : type(value).shape) extents.push_back(dim.size_at(sizes_).value_or(1));
  return extents;
}

bool RuntimeGraph::knows_axes(ValueId value) {
  std::unordered_set<ValueId> seen;
  for (std::vector pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (next == no_value || with_known_axes_.contains(next) || !seen.insert(next).second) continue;
    const Value& each = source_[next];
    if (!each.type.has_shape) return false;
    if (is_static(each.type.shape) || shapes_.annotations.contains(each.name)) continue;
    if (std::ranges::any_of(each.type.shape, [&](const Dim& dim) { return shapes_.name_of(dim).empty(); }))
      return false;
    if (each.producer == no_node) continue;
    if (is_shaped_at_run_time(next)) return false;
    if (!passes_names_on(source_, source_[each.producer], each.type)) return false;
    std::ranges::copy(source_[each.producer].inputs, std::back_inserter(pending));
  }
  with_known_axes_.merge(seen);
  return true;
}

std::vector<std::string> RuntimeGraph::axes(ValueId value) {
  if (const auto found = shapes_.annotations.find(source_[value].name); found != shapes_.annotations.end())
    return found->second;
  const bool has_names = knows_axes(value);
  ValueId source = value;
  while (const Node* transpose = source_.producer(source, "Transpose")) source = transpose->input();
  const bool has_sizes = has_names || !is_shaped_at_run_time(source);
  std::vector<std::string> axes;
  for (const Dim& dim : type(value).shape)
    axes.push_back((dim.is_static() ? has_sizes : has_names) ? shapes_.name_of(dim) : "");
  return axes;
}

bool RuntimeGraph::have_same_axes(ValueId a, ValueId b) {
  const std::vector<std::string> first = axes(a);
  return type(a).has_shape && std::ranges::count(first, "") == 0 && first == axes(b);
}

bool RuntimeGraph::is_shaped_at_run_time(ValueId value) const {
  const NodeId id = source_[value].producer;
  return shapes_.shaped_at_run_time.contains(source_[value].name) ||
         (id != no_node && source_[id].op_type == "Reshape" && !source_[id].op);
}

std::optional<double> RuntimeGraph::number(ValueId value) const {
  return is_constant(value) && elements(value) == 1 ? uniform_value(source_[value]) : std::nullopt;
}

Operation* RuntimeGraph::producer(ValueId value, std::string_view type) const {
  Operation* found = producer(value);
  return found && found->type == type ? found : nullptr;
}

Operation* RuntimeGraph::inner(ValueId value, std::string_view type, std::size_t uses) const {
  const State& found = state(value);
  const bool is_inner = found.producer && found.producer->type == type && !found.escapes &&
                        found.readers.size() == uses && found.readers[0]->is_on_cpu == found.producer->is_on_cpu;
  return is_inner ? found.producer : nullptr;
}

double RuntimeGraph::set_inputs(Operation& operation, std::vector<ValueId> inputs) {
  const std::vector<ValueId> former = std::exchange(operation.inputs, std::move(inputs));
  for (const ValueId input : former) {
    if (input != no_value) std::erase(values_[input].readers, &operation);
  }
  for (const ValueId input : operation.inputs) {
    if (input != no_value) values_[input].readers.push_back(&operation);
  }
  double freed = 0;
  for (const ValueId input : former) {
    if (Operation* source = producer(input)) freed += remove_if_unread(*source);
  }
  return freed;
}

void RuntimeGraph::fuse(Operation& operation, std::string type, std::vector<ValueId> inputs) {
  operation.type = std::move(type);
  operation.arithmetic += set_inputs(operation, std::move(inputs));
}

void RuntimeGraph::redirect(ValueId from, ValueId to) {
  if (from == no_value || to == no_value) return;
  for (Operation* reader : std::exchange(values_[from].readers, {})) {
    *std::ranges::find(reader->inputs, from) = to;
    values_[to].readers.push_back(reader);
  }
  values_[to].escapes |= std::exchange(values_[from].escapes, false);
  values_[to].is_output |= std::exchange(values_[from].is_output, false);
}

void RuntimeGraph::fold(Operation& operation) {
  for (const ValueId output : operation.outputs) {
    if (output == no_value) continue;
    values_[output].is_constant = true;
    values_[output].producer = nullptr;
  }
  operation.outputs.clear();
  remove_if_unread(operation);
}

void RuntimeGraph::hand_over(Operation& operation, Operation& heir) {
  heir.outputs.push_back(operation.output());
  values_[operation.output()].producer = &heir;
  operation.outputs.clear();
  remove_if_unread(operation);
}

double RuntimeGraph::remove_if_unread(Operation& operation) {
  const auto is_read = [&](ValueId output) { return escapes(output) || !readers(output).empty(); };
  if (!operation.is_alive || std::ranges::any_of(operation.outputs, is_read)) return 0;
  operation.is_alive = false;
  return operation.arithmetic + set_inputs(operation, {});
}

}  // namespace equigraph
