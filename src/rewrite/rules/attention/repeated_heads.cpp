#include "rewrite/rules/attention/repeated_heads.h"

#include <algorithm>

#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/attention/attention.h"
#include "rewrite/rules/families.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

bool is_scaling(const Graph& graph, NodeId id) { return scaled_operand(graph, id).has_value(); }

bool swaps_rows_and_columns(const Graph& graph, NodeId id) {
  return id != no_node && graph[id].is("Transpose") && graph[id].attributes.ints("perm") == Ints{0, 1, 3, 2};
}

/// The operand of a scaling or a transpose.
ValueId data_of(const Graph& graph, NodeId id) {
  return graph[id].is("Transpose") ? graph[id].input() : with_constant(graph, graph[id])->data;
}

ValueId again_on(Builder& b, NodeId id, ValueId x) {
  const Node& node = b.graph()[id];
  std::vector<ValueId> inputs = node.inputs;
  std::ranges::replace(inputs, data_of(b.graph(), id), x);
  return b.like(node, inputs);
}

/// The heads of a group become further rows of one product, so nothing is copied.
void fold_heads(Builder& b, NodeId root, const RepeatedHeads& heads) {
  const Graph& graph = b.graph();
  const Node& product = graph[root];
  const std::int64_t all = b.type(heads.repeated).dim(1).size(), groups = b.type(heads.groups).dim(1).size();
  ValueId right = without_copies(b, heads);
  // Every factor goes to the left operand, which is the smaller in a step with a cache.
  const Extent rows = extent_of(b, product.input(), 2);
  const NodeId before = graph[product.input()].producer;
  const bool is_scaled = is_scaling(graph, before) && graph[data_of(graph, before)].type.rank() == 4;
  ValueId left = reshape_middle(b, is_scaled ? data_of(graph, before) : product.input(),
                                {fixed_extent(b, groups), times(b, rows, all / groups)});
  if (is_scaled) left = again_on(b, before, left);
  for (const NodeId id : heads.steps) {
    ValueId& side = graph[id].is("Transpose") ? right : left;
    side = again_on(b, id, side);
  }
  b.replace(product.output(), reshape_middle(b, b.op("MatMul", {left, right}), {fixed_extent(b, all), rows}));
}

void match_repeated_heads(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  const Type& left = graph[graph[root].input()].type;
  const auto heads = left.rank() == 4 ? repeated_heads(graph, graph[root].input(1)) : std::nullopt;
  if (!heads || left.dim(1) != graph[heads->repeated].type.dim(1)) return;
  std::vector<NodeId> nodes = heads->steps;
  nodes.push_back(graph[heads->repeated].producer);
  sites.push_back({rooted(root, nodes), [=](Builder& b) { fold_heads(b, root, *heads); }});
}

void sample_repeated_heads(Sketch& s) {
  const std::int64_t batch = s.between(1, 2), groups = s.between(1, 2), copies = s.between(2, 3),
                     keys = s.between(1, 3), width = s.between(1, 3);
  const auto scaled = [&](ValueId x) {
    return s.one_in(2)
               ? x
               : s.op(s.pick({"Mul", "Div"}), {x, s.weight(s.one_in(6) ? Ints{groups * copies, 1, 1} : Ints{})});
  };
  const bool is_tiled = s.one_in(6), is_swapped = s.one_in(2);
  ValueId x = s.op("Unsqueeze", {s.data({batch, groups, keys, width})}, {{"axes", Ints{is_tiled ? 1 : 2}}});
  x = s.op("Expand", {x},
           {{"shape", Ints{batch, is_tiled ? copies : groups, is_tiled ? groups : copies, keys, width}}});
  x = scaled(s.reshape(x, {batch, groups * copies, keys, width}));
  if (is_swapped) x = scaled(s.transpose(x, {0, 1, 3, 2}));
  const Ints left{s.between(1, batch), s.one_in(6) ? 1 : groups * copies, s.between(1, 3), is_swapped ? width : keys};
  s.output(s.op("MatMul", {scaled(s.data(left)), x}));
}

}  // namespace

std::optional<RepeatedHeads> repeated_heads(const Graph& graph, ValueId x) {
  std::vector<NodeId> steps;
  for (; is_scaling(graph, graph[x].producer) || swaps_rows_and_columns(graph, graph[x].producer);
       x = data_of(graph, steps.back())) {
    if (graph[x].type.rank() != 4) return std::nullopt;
    steps.push_back(graph[x].producer);
  }
  if (graph[x].type.rank() != 4 || !is_reshape(graph, graph[x].producer)) return std::nullopt;
  const Value& copies = graph[graph[graph[x].producer].input()];
  if (copies.producer == no_node || copies.type.rank() != 5) return std::nullopt;
  const Node& expand = graph[copies.producer];
  if (expand.op_type != "Expand" || !expand.domain.empty() || !graph[expand.input()].type.is_known())
    return std::nullopt;
  const Shape& all = copies.type.shape;
  const bool fits = all[1].is_static() && all[2].is_static() && all[1].size() * all[2].size() > 0 &&
                    graph[expand.input()].type.shape == Shape{all[0], all[1], 1, all[3], all[4]} &&
                    graph[x].type.shape == Shape{all[0], all[1] * all[2], all[3], all[4]};
  return fits ? std::optional(RepeatedHeads{expand.input(), x, std::move(steps)}) : std::nullopt;
}

ValueId without_copies(Builder& b, const RepeatedHeads& heads) {
  const Node* unsqueeze = b.graph().producer(heads.groups, "Unsqueeze");
  const ValueId x = unsqueeze && unsqueeze->attributes.ints("axes") == Ints{2}
                        ? unsqueeze->input()
                        : b.op("Squeeze", {heads.groups}, {{"axes", Ints{2}}});
  answer_shape_readers(b, heads.repeated, {x});
  return x;
}

Rules repeated_heads_rules() {
  return {make_rule(
      "fold-repeated-heads", Phase::portable, Domain::reals, {"MatMul"}, match_repeated_heads, sample_repeated_heads,
      "Multiplies all the heads that share their keys or values at once, so that those are not copied for each head.")};
}

}  // namespace equigraph
