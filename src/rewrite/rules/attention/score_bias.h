#pragma once

// The masks of an attention, as the fused operators take them.

#include "rewrite/rules/attention/heads.h"

namespace equigraph {

/// Layers that have the same masks share one of these. Any member may be `no_value`.
struct ScoreBias {
  ValueId values = no_value;  ///< As [batch or 1, heads or 1, queries, keys].
  /// What each row of the result is multiplied by, as [batch or 1, heads or 1, queries or 1, 1]. It is 1, but for rows
  /// that are masked out whole: 0 under a guard, else NaN. Runtimes disagree on those.
  ValueId row_factors = no_value;
};

/// `q` and `k` are any tensors that have the extents of the batch, and of the queries and the keys as their last but
/// one.
ScoreBias score_bias(Builder& b, const Attention& attention, const AttentionHeads& heads, ValueId q, ValueId k);

/// Whether the mask is a constant that hides from each query the later keys, and does nothing else.
bool is_causal(const Graph& graph, const Attention& attention);

}  // namespace equigraph
