#pragma once

// Finding `Softmax(q k + mask) v` in any exporter's spelling.

#include <optional>

#include "rewrite/sketch.h"

namespace equigraph {

/// Something that is added to the scores, or a Where that puts a very low number in the place of some.
struct MaskTerm {
  ValueId value;            ///< What is added, or the condition.
  ValueId scores;           ///< The scores in the shape that they have there.
  ValueId fill = no_value;  ///< For a Where, its low number...
  bool fills_where_true{};  ///< ...and its side.
};

/// The operands are [..., queries, width], [..., width, keys] and [..., keys, width], with nominally equal leading
/// extents.
struct Attention {
  std::vector<NodeId> nodes;  ///< From the second product back to the first.
  ValueId result, q = no_value, k = no_value, v;
  std::vector<NodeId> factors{};  ///< Scalings of the scores.
  std::vector<MaskTerm> masks{};
  bool is_guarded = false;  ///< A row that is masked out whole gives zeros, and not NaN.
};

/// The attention whose second product is `root`. Nothing else reads its scores or its shares.
std::optional<Attention> attention_at(const Graph& graph, NodeId root);

/// The attentions that have the same masks as `first`, itself among them, by their ids.
std::vector<Attention> with_same_masks(const Graph& graph, const Attention& first);

/// The operand that the node multiplies or divides by one number, if it does that. `id` may be `no_node`.
std::optional<ValueId> scaled_operand(const Graph& graph, NodeId id);

/// Attentions in many spellings, and near misses.
void sample_attention(Sketch& s);

}  // namespace equigraph
