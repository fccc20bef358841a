#include "rewrite/rules/attention/score_bias.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/value_range.h"

namespace equigraph {
namespace {

/// The operators broadcast a mask themselves, or are given it at the size that they need.
ValueId before_expansion(const Graph& graph, ValueId x) {
  const NodeId id = graph[x].producer;
  const bool expands = id != no_node && graph[id].op_type == "Expand" && graph[id].domain.empty();
  return expands && graph[graph[id].input()].type.is_known() ? graph[id].input() : x;
}

/// `x`, which broadcasts to `scores`, with one axis for the batch and one for the heads.
ValueId with_four_axes(Builder& b, ValueId x, const Shape& scores, const Heads& heads) {
  if (const int missing = static_cast<int>(scores.size()) - b.type(x).rank(); missing > 0)
    x = b.op("Unsqueeze", {x}, {{"axes", iota(missing)}});
  const Shape shape = nominal(b.shape(x));
  if (scores.size() == 4 && scores[1] == heads.count) return x;
  const auto leading = [](const Shape& all) { return product(std::span(all).first(all.size() - 2)); };
  if (leading(shape) == 1) return reshape_nominally(b, x, {1, 1, shape.end()[-2], shape.back()});
  if (leading(shape) != leading(scores)) throw IllFormed("the mask repeats in a way that the operators do not");
  return reshape_nominally(b, x, {heads.batch, heads.count, shape.end()[-2], shape.back()});
}

/// What is added to the scores once this term has been applied too. `bias` may be `no_value`.
ValueId with_term(Builder& b, ValueId bias, const MaskTerm& term, const Heads& heads) {
  const ValueId x = with_four_axes(b, before_expansion(b.graph(), term.value), nominal(b.shape(term.scores)), heads);
  if (term.fill == no_value) return b.add(bias, x);
  const ValueId low = b.filled(uniform_value(b.graph()[term.fill]).value(), term.fill);
  const ValueId kept = bias == no_value ? b.filled(0, low) : bias;
  return b.op("Where", {x, term.fills_where_true ? low : kept, term.fills_where_true ? kept : low});
}

double lowest_of(const Builder& b, ValueId x) { return -precision_of(b.type(x).dtype).largest; }

/// A bound on the highest element of each row: a row whose first key is seen is not masked out whole.
double lowest_peak(const Builder& b, ValueId x) {
  return range_of(b.graph(), x, {.first_column = true, .as_flags = true}).low;
}

/// Kernels take the type's lowest number for minus infinity, or overflow on it. A row that holds nothing else would
/// then give zeros or NaN, where a Softmax gives equal shares. Half of it swallows the scores as well.
ValueId above_lowest(Builder& b, ValueId bias) {
  const double lowest = lowest_of(b, bias);
  if (lowest_peak(b, bias) > lowest ||
      range_of(b.graph(), bias, {.as_flags = true, .without_infinities = true}).low > lowest)
    return bias;
  const ValueId half = b.filled(lowest / 2, bias);
  // Where the number comes in at the last step, it is changed there, at no cost.
  if (const NodeId id = b.graph()[bias].producer;
      id != no_node && (b.graph()[id].is("Mul") || b.graph()[id].is("Where"))) {
    std::vector<ValueId> inputs = b.graph()[id].inputs;
    for (ValueId& input : inputs) {
      if (b.type(input).rank() == 0 && uniform_value(b.graph()[input]) == lowest) input = half;
    }
    const ValueId changed = b.like(b.graph()[id], inputs);
    if (range_of(b.graph(), changed, {.as_flags = true}).low > lowest) return changed;
  }
  return b.op("Where", {b.op("Equal", {bias, b.filled(lowest, bias)}), half, bias});
}

/// The operators do not broadcast a mask along the queries or the keys.
ValueId spanning(Builder& b, ValueId bias, ValueId q, ValueId k) {
  const Shape shape = b.shape(bias);
  if (shape[2] == b.type(q).dim(-2) && shape[3] == b.type(k).dim(-2)) return bias;
  const std::vector<Extent> extents{extent_of(b, q, b.type(q).rank() - 2), extent_of(b, k, b.type(k).rank() - 2)};
  const Shape wanted{shape[0], shape[1], extents[0].dim, extents[1].dim};
  if (is_static(wanted)) return b.op("Expand", {bias}, {{"shape", sizes(wanted)}});
  require(b.graph().opset() >= find_op("Expand")->since, "this opset has no Expand");
  return add_typed(b, {.op_type = "Expand", .inputs = {bias, list_of(b, extents)}}, {b.type(bias).dtype, wanted});
}

}  // namespace

ScoreBias score_bias(Builder& b, const Attention& attention, const AttentionHeads& heads, ValueId q, ValueId k) {
  ScoreBias bias;
  for (const MaskTerm& term : std::views::reverse(attention.masks))
    bias.values = with_term(b, bias.values, term, heads.q);
  if (bias.values == no_value) return bias;
  bias.values = above_lowest(b, bias.values);
  if (std::isinf(lowest_peak(b, bias.values))) {
    const ValueId x = bias.values, highest = b.op("ReduceMax", {x}, {{"axes", Ints{3}}});
    const ValueId is_hidden = b.op("Less", {highest, b.filled(lowest_of(b, x), x)});
    bias.row_factors = b.op("Where", {is_hidden, b.filled(attention.is_guarded ? 0 : NAN, x), b.filled(1, x)});
    if (attention.is_guarded) bias.values = b.op("Where", {is_hidden, b.filled(0, x), x});
  }
  bias.values = spanning(b, bias.values, q, k);
  return bias;
}

bool is_causal(const Graph& graph, const Attention& attention) {
  if (attention.masks.size() != 1 || !graph[attention.masks[0].value].constant) return false;
  const MaskTerm& term = attention.masks[0];
  const Type &mask = graph[term.value].type, &scores = graph[term.scores].type;
  if (mask.rank() < 2 || mask.dim(-1) != scores.dim(-1) || mask.dim(-2) != scores.dim(-2) ||
      mask.dim(-1) != mask.dim(-2))
    return false;
  // It may hold any number so low that no score makes up for it.
  const float hidden = mask.dtype == DataType::f16 ? -6e4F : -1e9F;
  const std::int64_t length = mask.dim(-1).size();
  const std::vector<float> values = evaluate(*graph[term.value].constant).values<float>();
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    const float added = term.fill == no_value ? values[at] : (values[at] != 0) == term.fills_where_true ? hidden : 0;
    if (at % length > at / length % length ? !(added <= hidden) : added != 0) return false;
  }
  return true;
}

}  // namespace equigraph
