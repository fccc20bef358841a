#include "rewrite/rules/attention/heads.h"

#include <algorithm>

#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/axes.h"

namespace equigraph {
namespace {

constexpr std::size_t longest_chain = 14;
const Ints heads_first{0, 2, 1, 3}, swap_last{0, 1, 3, 2};

/// How many heads lie along the one axis that holds the batch too.
std::int64_t stacked_heads(const Graph& graph, const Attention& attention) {
  for (const MaskTerm& term : attention.masks) {
    if (const Type& scores = graph[term.scores].type; scores.rank() == 4) return scores.dim(1).nominal().size();
  }
  const Dim run = origins_of(graph, attention.q).front().view.innermost_run(0);
  return run.is_static() ? run.size() : 1;
}

bool is_operand(const Origin& origin, const StridedView& heads_apart, const Heads& heads) {
  return origin.view.reads_as(heads.is_transposed ? heads_apart.transposed(swap_last) : heads_apart);
}

HeadOperand leaving(Builder& b, const Origin& origin, ValueId value) {
  for (const ValueId passed : origin.passed) answer_shape_readers(b, passed, {origin.source});
  return {value, origin.factors};
}

}  // namespace

AttentionHeads heads_of(const Graph& graph, const Attention& attention) {
  const Shape q = nominal(graph[attention.q].type.shape), k = nominal(graph[attention.k].type.shape),
              v = nominal(graph[attention.v].type.shape);
  const std::int64_t count = q.size() > 3 ? q.end()[-3].size() : stacked_heads(graph, attention);
  const auto batch = product(std::span(q).first(q.size() - 2)).divide_exactly(count);
  require(batch.has_value(), "the heads do not divide the batch");
  return {{*batch, count, q.end()[-2], q.back().size()},
          {*batch, count, k.back(), q.back().size(), true},
          {*batch, count, v.end()[-2], v.back().size()}};
}

std::vector<Origin> origins_of(const Graph& graph, ValueId operand) {
  std::vector<ValueId> chain{operand};
  while (chain.size() < longest_chain) {
    const NodeId id = graph[chain.back()].producer;
    const auto unscaled = scaled_operand(graph, id);
    if (!unscaled && !is_view(graph, id)) break;
    chain.push_back(unscaled ? *unscaled : graph[id].input());
  }
  std::ranges::reverse(chain);
  std::vector<Origin> origins;
  for (auto start = chain.begin(); start != chain.end(); ++start) {
    std::optional view = StridedView(graph[*start].type.shape);
    std::vector<NodeId> factors;
    for (auto next = start + 1; view && next != chain.end(); ++next) {
      const NodeId id = graph[*next].producer;
      if (is_view(graph, id)) {
        view = view->after(graph, id, std::ranges::find(graph[id].outputs, *next) - graph[id].outputs.begin());
      } else {
        factors.push_back(id);
      }
    }
    if (view) origins.push_back({*start, *view, {start + 1, chain.end()}, std::move(factors)});
  }
  return origins;
}

std::vector<Rows> rows_of(const Graph& graph, ValueId operand, const Heads& heads) {
  std::vector<Rows> found;
  for (const Origin& origin : origins_of(graph, operand)) {
    const Shape shape = nominal(graph[origin.source].type.shape);
    const auto columns = product(shape).divide_exactly(heads.batch * heads.length);
    const Dim& first = origin.view.offset();
    // Where two dynamic extents are one axis, the source no longer tells them apart.
    const bool has_length =
        heads.length.is_static() || heads.batch.is_static() || std::ranges::count(shape, heads.length) > 0;
    if (!has_length || !columns || !columns->is_static() || !first.is_static() ||
        first.size() + heads.columns() > columns->size())
      continue;
    for (const bool is_sequence_first : {false, true}) {
      StridedView rows({heads.batch, heads.length, *columns});
      if (is_sequence_first) rows = StridedView({heads.length, heads.batch, *columns}).transposed({1, 0, 2});
      auto apart = rows.cut(2, first.size(), heads.columns());
      if (apart) apart = apart->reshaped(permuted(heads.shape(), heads_first));
      if (!apart || !is_operand(origin, apart->transposed(heads_first), heads)) continue;
      found.push_back({origin, columns->size(), first.size(), is_sequence_first});
      break;
    }
  }
  return found;
}

HeadOperand as_rows(Builder& b, ValueId operand, const Heads& heads) {
  const std::vector<Rows> all = rows_of(b.graph(), operand, heads);
  if (all.empty()) {
    const HeadOperand apart = as_heads(b, operand, heads);
    return {reshape_nominally(b, b.transpose(apart.value, heads_first), {heads.batch, heads.length, heads.columns()}),
            apart.factors};
  }
  // Columns that are cut out already are not cut out again.
  const Rows& rows = *std::ranges::min_element(all, {}, [&](const Rows& each) {
    return (each.columns > heads.columns() ? 1 : 0) + (each.is_sequence_first ? 1 : 0);
  });
  const Ints order = rows.is_sequence_first ? Ints{1, 0, 2} : iota(3);
  ValueId x = reshape_nominally(b, rows.origin.source, permuted(Shape{heads.batch, heads.length, rows.columns}, order));
  x = b.slice(b.transpose(x, order), 2, rows.first_column, rows.first_column + heads.columns());
  return leaving(b, rows.origin, x);
}

HeadOperand as_heads(Builder& b, ValueId operand, const Heads& heads) {
  const std::vector<Origin> origins = origins_of(b.graph(), operand);
  const auto fills = [&](const Origin& origin) {
    return product(nominal(b.shape(origin.source))) == product(heads.shape());
  };
  for (const Origin& origin : origins) {
    if (fills(origin) && is_operand(origin, StridedView(heads.shape()), heads))
      return leaving(b, origin, reshape_nominally(b, origin.source, heads.shape()));
  }
  // The keys lie transposed. The clean-ups merge this transposition with the one that made them so.
  const Shape swapped = permuted(heads.shape(), swap_last);
  const auto same = std::ranges::find_if(
      origins, [&](const Origin& origin) { return fills(origin) && origin.view.reads_as(StridedView(swapped)); });
  require(heads.is_transposed && same != origins.end(), "the operand has another count of elements");
  return leaving(b, *same, b.transpose(reshape_nominally(b, same->source, swapped), swap_last));
}

std::vector<std::pair<ValueId, StridedView>> views_of_result(const Graph& graph, ValueId result, const Heads& heads) {
  std::vector<std::pair<ValueId, StridedView>> views;
  auto view =
      StridedView(permuted(heads.shape(), heads_first)).transposed(heads_first).reshaped(graph[result].type.shape);
  while (view && views.size() < longest_chain) {
    views.emplace_back(result, *view);
    const NodeId next = sole_element_reader(graph, result);
    if (!is_layout(graph, next)) break;
    view = view->after(graph, next);
    result = graph[next].output();
  }
  return views;
}

}  // namespace equigraph
