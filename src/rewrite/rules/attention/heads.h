#pragma once

// Where the operands of an attention come from, and where its result goes, past any changes of layout.

#include "rewrite/regions/strided_view.h"
#include "rewrite/rules/attention/attention.h"

namespace equigraph {

/// The nominal extents of an operand, as [batch, heads, length, width].
struct Heads {
  Dim batch;
  std::int64_t count;
  Dim length;
  std::int64_t width;
  bool is_transposed = false;  ///< The operand has its last two axes swapped, as the keys have.

  Shape shape() const { return {batch, count, length, width}; }
  std::int64_t columns() const { return count * width; }
};

struct AttentionHeads {
  Heads q, k, v;
};
/// Throws `IllFormed` if a head's width is dynamic.
AttentionHeads heads_of(const Graph& graph, const Attention& attention);

/// An earlier tensor that an operand is a view of, but for some scalings.
struct Origin {
  ValueId source;
  StridedView view;
  std::vector<ValueId> passed;  ///< The values after the source, up to the operand.
  std::vector<NodeId> factors;
};
/// The farthest first. The last is the operand itself.
std::vector<Origin> origins_of(const Graph& graph, ValueId operand);

/// An origin that holds rows, [batch, length, columns], in some of whose columns the heads lie side by side.
struct Rows {
  Origin origin;
  std::int64_t columns, first_column;
  bool is_sequence_first;  ///< It is [length, batch, columns] instead.
};
/// The farthest first.
std::vector<Rows> rows_of(const Graph& graph, ValueId operand, const Heads& heads);

/// An operand in the form that a fused operator takes, with the scalings that it still lacks.
struct HeadOperand {
  ValueId value;
  std::vector<NodeId> factors;
};
/// As [batch, length, heads × width], or as [batch, heads, length, width], with as few copies as can be.
HeadOperand as_rows(Builder& b, ValueId operand, const Heads& heads);
HeadOperand as_heads(Builder& b, ValueId operand, const Heads& heads);

/// An attention's result, and the views of it that follow in a line, each with the view that it is of the same result
/// in the order [batch, length, heads, width].
std::vector<std::pair<ValueId, StridedView>> views_of_result(const Graph& graph, ValueId result, const Heads& heads);

}  // namespace equigraph
