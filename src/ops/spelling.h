#pragma once

// Between the normal form of a node and the way that one opset spells it.

#include "ir/graph.h"
#include "ops/op.h"

namespace equigraph {

/// Turns a node as a file spells it into a known one, and returns its call. Returns nothing and leaves the node as it
/// is if we do not model it: another operator, a newer opset than we know, an unknown type, a computed axis.
std::optional<Call> adopt(const Graph& graph, Node& node);

/// How a file spells a known node.
struct Spelling {
  Attributes attributes;
  /// Constant inputs by slot. Slots that neither these nor the node's own inputs fill are omitted.
  std::map<int, Tensor> operands;
};
Spelling spell(Call call, int opset);

/// A node's inputs and outputs in the places where a file has them, with `no_value` for those that it omits.
std::vector<ValueId> spelled_inputs(const Node& node);
std::vector<ValueId> spelled_outputs(const Node& node);

/// Whether a file may leave the attribute out.
bool is_implied(const AttributeSpec& spec, const Attributes& attributes);

}  // namespace equigraph
