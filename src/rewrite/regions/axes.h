#pragma once

// Following one axis of a tensor through the nodes around it.

#include <optional>

#include "ops/op.h"
#include "rewrite/rule.h"

namespace equigraph {

/// The places that are kept along one axis.
struct Selection {
  int axis;
  Ints indices;
};
/// What a Gather, a Slice along one axis, or a Split keeps of its operand in its result number `part`.
std::optional<Selection> selection_of(const Graph& graph, const Node& node, std::size_t part = 0);

/// In place of an axis: all of them, which are to be put in another order.
inline constexpr int every_axis = -2;

/// For each operand, the axis on which a selection gives the same selection along `axis` of the result, or `whole`.
/// Nothing if the node does not carry that axis, or for `every_axis`, if it cannot work on transposed operands.
OperandAxes operand_axes(const Graph& graph, NodeId id, int axis);
/// The known node again, on operands that have `extent` places along an axis that it carries.
ValueId with_extent(Builder& b, const Node& node, std::vector<ValueId> inputs, int axis, std::int64_t extent);
/// The node again, on operands that are transposed by `perm`.
ValueId on_transposed(Builder& b, NodeId id, std::vector<ValueId> inputs, const Ints& perm);

/// Whether the node is a reshape or a transpose. `id` may be `no_node`.
bool is_layout(const Graph& graph, NodeId id);
/// Where `axis` of a layout node's operand is in its result, if it stays an axis.
std::optional<int> axis_after(const Graph& graph, NodeId id, int axis);
/// The layout node again, on an operand of the same shape.
ValueId relaid(Builder& b, NodeId id, ValueId x);

}  // namespace equigraph
