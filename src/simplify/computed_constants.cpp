#include "simplify/computed_constants.h"

#include <algorithm>
#include <cmath>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/value_range.h"

namespace equigraph {
namespace {

const Node* foreign_producer(const Graph& graph, ValueId value, std::string_view type) {
  const NodeId id = graph[value].producer;
  const bool fits = id != no_node && !graph[id].op && graph[id].op_type == type && graph[id].domain.empty();
  return fits && graph[value].type.is_known() ? &graph[id] : nullptr;
}

bool holds(const Graph& graph, ValueId list, const Ints& values) { return known_ints(graph[list]) == values; }

/// The computed length that a Slice keeps of its operand's last axis, from the start.
std::optional<Dim> kept_length(const Graph& graph, const Node& node) {
  if (node.op || node.op_type != "Slice" || !node.domain.empty() || node.inputs.size() < 4 ||
      std::ranges::count(node.inputs, no_value) > 0 || !graph[node.output()].type.is_known())
    return std::nullopt;
  const auto& end = graph[node.input(2)].contents;
  const bool fits =
      end && end->size() == 1 && holds(graph, node.input(1), {0}) &&
      (holds(graph, node.input(3), {-1}) || holds(graph, node.input(3), {graph[node.input()].type.rank() - 1})) &&
      (node.inputs.size() == 4 || holds(graph, node.input(4), {1}));
  return fits ? std::optional(end->front()) : std::nullopt;
}

/// Whether `mask` is only added to scores of this length, perhaps after arithmetic with numbers.
bool only_masks(const Graph& graph, ValueId mask, const Dim& length, int steps = 4) {
  return std::ranges::all_of(graph[mask].uses, [&](Use use) {
    if (use.node == no_node || steps == 0) return false;
    const Node& node = graph[use.node];
    if (!node.op || node.op->kind != OpKind::elementwise) return false;
    if (node.is("Add")) {
      const Type& scores = graph[node.input(1 - use.slot)].type;
      if (scores.rank() > 0 && scores.dim(-1) == length) return true;
    }
    const auto is_number = [&](ValueId input) { return input == mask || product(graph[input].type.shape) == 1; };
    return std::ranges::all_of(node.inputs, is_number) && only_masks(graph, node.output(), length, steps - 1);
  });
}

}  // namespace

std::optional<Site> remove_blank_mask(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  for (std::size_t slot = 0; slot < 2 && (node.is("Add") || (node.is("Max") && node.inputs.size() == 2)); ++slot) {
    const ValueId x = node.input(slot), mask = node.input(1 - slot);
    if (graph[x].type == graph[node.output()].type && graph[mask].type != graph[x].type &&
        (node.is("Max") || !graph[mask].constant) && range_of(graph, mask).is(node.is("Add") ? 0 : -INFINITY))
      return Site{{id}, [=](Builder& b) { b.replace(b.graph()[id].output(), x); }};
  }
  return std::nullopt;
}

std::optional<Site> look_up_ahead(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!node.is("Gather") || node.attributes.integer("axis") != 0 || !graph[node.input()].constant) return std::nullopt;
  const ValueId table = node.input(), indices = node.input(1), result = node.output();
  const Type& rows = graph[table].type;
  if (const Node* cut = foreign_producer(graph, indices, "Slice"); cut && graph[cut->input()].constant) {
    const auto axes = cut->input(3) == no_value ? std::optional(Ints{}) : known_ints(graph[cut->input(3)]);
    // The rows that are looked up take the table's place, and must not be more.
    if (!axes || std::ranges::any_of(*axes, [](std::int64_t axis) { return axis < 0; }) ||
        graph[table].uses.size() > 1 || product(graph[cut->input()].type.shape).size() > rows.dim(0).size())
      return std::nullopt;
    return Site{{id}, [=, inputs = cut->inputs](Builder& b) {
                  Node slice{.op_type = "Slice", .inputs = inputs};
                  slice.inputs[0] = b.op("Gather", {table, inputs[0]});
                  b.replace(result, add_typed(b, std::move(slice), Type(b.type(result))));
                }};
  }
  const Node* repeat = foreign_producer(graph, indices, "Expand");
  if (!repeat || graph[repeat->input(1)].contents != graph[indices].type.shape) return std::nullopt;
  const ValueRange index = range_of(graph, indices);
  if (index.low != index.high) return std::nullopt;
  return Site{{id}, [=, shape = repeat->input(1), rank = rows.rank()](Builder& b) {
                const ValueId row = b.op("Gather", {table, b.filled(index.low, indices)});
                const ValueId target = b.concat({shape, b.constant(Tensor::ints(Ints(rank - 1, 1)))}, 0);
                b.replace(result, add_typed(b, {.op_type = "Expand", .inputs = {row, target}}, Type(b.type(result))));
              }};
}

std::optional<Site> cut_mask_once(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const std::optional<Dim> length = kept_length(graph, node);
  if (!length || !only_masks(graph, node.output(), *length)) return std::nullopt;
  const bool counts_cache =
      std::ranges::count_if(length->terms(), [](const auto& term) { return !term.first.empty(); }) > 1;
  const auto is_same = [&](const Dim& extent) {
    return counts_cache ? extent.nominal() == length->nominal() : extent == length;
  };
  ValueId other = is_same(graph[node.input()].type.dim(-1)) ? node.input() : no_value;
  for (const NodeId sibling : graph.readers(node.input())) {
    const std::optional<Dim> cut =
        other == no_value && sibling < id ? kept_length(graph, graph[sibling]) : std::nullopt;
    if (cut && graph[sibling].input() == node.input() && is_same(*cut) &&
        !graph.depends_on(graph[sibling].output(), {&id, 1}))
      other = graph[sibling].output();
  }
  if (other == no_value) return std::nullopt;
  return Site{{id}, [=](Builder& b) {
                for (const Use use : std::vector(b.graph()[b.graph()[id].output()].uses))
                  b.editable().redirect(use, other);
              }};
}

}  // namespace equigraph
