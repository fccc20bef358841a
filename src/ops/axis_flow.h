#pragma once

// The usual answers to `Op::carries` and `Op::transposed`, for the operators' definitions.

#include "ops/op.h"

namespace equigraph {

/// If `holds`, the axis comes from axis `own` of the first operand, and the other operands are read whole.
OperandAxes from_first_operand(const Call& call, bool holds, std::int64_t own);

/// The operand's axis that broadcasts to this axis of the result, or `whole`. Nothing if its extent may be either 1 or
/// the result's.
std::optional<int> broadcast_axis(const Call& call, std::size_t slot, int axis);

/// `op`, as one that works element by element, with broadcasting.
Op pointwise(Op op);

/// `op`, as one that works along the axis or axes that this attribute names, and carries all the others.
Op along(std::string_view attribute, Op op);

/// `op`, as one that works on the spatial axes of an image, and carries its batch and its channels.
Op spatial(Op op);

}  // namespace equigraph
