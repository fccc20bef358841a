// What is computed from a one-hot vector alone has as many values as the vector has places: it is a table.

#include <algorithm>
#include <map>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// `Cast(Equal(index, classes))`, where the classes count up from `first` along the last axis.
struct OneHot {
  ValueId index, classes;
  std::int64_t first, count;
};

std::optional<OneHot> one_hot_of(const Graph& graph, ValueId value) {
  const Node* cast = graph.producer(value, "Cast");
  const Node* equal = cast ? graph.producer(cast->input(), "Equal") : nullptr;
  const auto operands = equal ? with_constant(graph, *equal) : std::nullopt;
  if (!operands) return std::nullopt;
  const Type &index = graph[operands->data].type, &classes = graph[operands->constant].type;
  if (index.dtype != DataType::i32 && index.dtype != DataType::i64) return std::nullopt;
  if (classes.rank() == 0 || !is_per_channel(classes, graph[value].type, graph[value].type.rank() - 1) ||
      index.rank() < classes.rank() || index.dim(-1) != 1)
    return std::nullopt;
  const Ints values = known_ints(graph[operands->constant]).value_or(Ints{});
  constexpr std::int64_t largest = 1 << 24;
  if (values.empty() || values[0] < -largest || values[0] > largest) return std::nullopt;
  if (std::ranges::adjacent_find(values, [](auto a, auto b) { return b != a + 1; }) != values.end())
    return std::nullopt;
  return OneHot{operands->data, operands->constant, values[0], std::ssize(values)};
}

/// The nodes from `root` on that work on each row by itself, and read nothing but each other and constants. In order.
std::vector<NodeId> row_wise_from(const Graph& graph, NodeId root) {
  constexpr std::size_t most = 32;
  std::vector nodes{root};
  const auto is_inside = [&](NodeId id) { return std::ranges::count(nodes, id) > 0; };
  const auto fits = [&](NodeId id) {
    const Node& node = graph[id];
    if (layer_at(graph, id)) return node.is("MatMul");
    if (!node.op || node.op->kind != OpKind::elementwise) return false;
    const Type& result = graph[node.output()].type;
    return result.dtype == graph[graph[root].output()].type.dtype && std::ranges::all_of(node.inputs, [&](ValueId x) {
             if (!graph[x].constant) return is_inside(graph[x].producer) && graph[x].type == result;
             return is_per_channel(graph[x].type, result, result.rank() - 1);
           });
  };
  for (std::size_t next = 0; next < nodes.size() && nodes.size() < most; ++next) {
    for (const NodeId reader : graph.readers(graph[nodes[next]].output())) {
      if (!is_inside(reader) && fits(reader)) nodes.push_back(reader);
    }
  }
  return nodes;
}

/// The table's row for each index. One that is no class has the last row.
ValueId rows_for(Builder& b, const OneHot& hot) {
  const ValueId index = b.op("Squeeze", {hot.index}, {{"axes", Ints{-1}}});
  const auto number = [&](std::int64_t value) { return b.filled(static_cast<double>(value), index); };
  const ValueId last = number(hot.first + hot.count);
  const ValueId is_class = b.op("And", {b.op("Greater", {index, number(hot.first - 1)}), b.op("Less", {index, last})});
  return b.op("Sub", {b.op("Where", {is_class, index, last}), number(hot.first)});
}

void match_table(const Graph& graph, NodeId root, Sites& sites) {
  // The identity matrix is computed on the way to the table.
  constexpr std::int64_t most_classes = 1 << 11;
  const auto layer = layer_at(graph, root);
  const auto hot = layer ? one_hot_of(graph, layer->x) : std::nullopt;
  if (!hot || hot->count > most_classes) return;
  const std::vector<NodeId> nodes = row_wise_from(graph, root);
  sites.push_back({nodes, [=, x = layer->x](Builder& b) {
                     std::vector<float> identity((hot->count + 1) * hot->count);
                     for (std::int64_t i = 0; i < hot->count; ++i) identity[i * hot->count + i] = 1;
                     std::map<ValueId, ValueId> tables{
                         {x, b.constant(Tensor::of(b.type(x).dtype, {hot->count + 1, hot->count}, identity))}};
                     for (const NodeId id : nodes) {
                       std::vector<ValueId> inputs = b.graph()[id].inputs;
                       for (ValueId& input : inputs) input = tables.contains(input) ? tables[input] : input;
                       const ValueId table = b.like(b.graph()[id], inputs);
                       tables[b.graph()[id].output()] = b.reshape(table, {hot->count + 1, b.type(table).dim(-1)});
                     }
                     const ValueId rows = rows_for(b, *hot);
                     for (const NodeId id : nodes) {
                       const ValueId output = b.graph()[id].output();
                       b.replace(output, b.op("Gather", {tables[output], rows}));
                     }
                   }});
}

void sample_table(Sketch& s) {
  const DataType dtype = s.pick({DataType::i32, DataType::i64});
  Ints dims = s.between(1, 3, s.between(0, 2)), classes = iota(s.between(1, 3));
  dims.push_back(s.one_in(8) ? std::ssize(classes) : 1);
  const std::int64_t first = s.between(-2, 1), step = s.one_in(8) ? 2 : 1;
  for (std::int64_t& each : classes) each = first + each * step;
  const ValueId hot = s.op(
      "Equal", {s.input("i", {dtype, to_shape(dims)}), s.constant(Tensor::of(dtype, {std::ssize(classes)}, classes))});
  const ValueId x = sample_dense(s, s.op("Cast", {hot}, {{"to", static_cast<std::int64_t>(DataType::f32)}}), 2);
  ValueId y = s.op(sample_activation(s), {x});
  if (s.one_in(4)) s.output(y);
  if (s.one_in(2)) y = s.mul(y, s.one_in(4) ? s.data({2}) : x);
  s.output(s.one_in(2) ? y : sample_dense(s, y, s.between(1, 3)));
}

}  // namespace

Rules one_hot_as_table_rules() {
  return {make_rule(
      "one-hot-as-table", Phase::portable, Domain::reals, {"MatMul"}, match_table, sample_table,
      "Replaces what is computed from a one-hot vector with a look-up in a table that is computed beforehand.")};
}

}  // namespace equigraph
