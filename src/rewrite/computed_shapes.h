#pragma once

// Building what the model computes for itself: its extents and indices from them, and weights that are made at load.

#include "ops/builder.h"

namespace equigraph {

/// An extent, and an int64 scalar that holds it. The scalar is a constant if the extent is static, so the arithmetic
/// that follows is the same for both kinds, and the verifier sees it.
struct Extent {
  Dim dim;
  ValueId value;
};
Extent extent_of(Builder& b, ValueId x, int axis);
Extent times(Builder& b, const Extent& extent, std::int64_t number);
Extent fixed_extent(Builder& b, std::int64_t size);

Shape dims_of(const std::vector<Extent>& extents);
/// A vector of int64 that holds them.
ValueId list_of(Builder& b, const std::vector<Extent>& extents);

/// Adds a node, known or foreign. The caller vouches that its one result has this type.
ValueId add_typed(Builder& b, Node node, const Type& type);

/// The list of all the extents of `x`, and a list that holds one of them.
ValueId shape_of(Builder& b, ValueId x);
ValueId extent_as_list(Builder& b, ValueId x, int axis);

/// Arithmetic on int64 values that are not negative. The quotient is rounded down.
ValueId plus(Builder& b, ValueId x, std::int64_t number);
ValueId times(Builder& b, ValueId x, std::int64_t number);
ValueId over(Builder& b, ValueId x, std::int64_t number);

/// The vector 0, 1, ..., count - 1.
ValueId range_to(Builder& b, const Extent& count);

/// `x` in this shape.
ValueId reshape_to(Builder& b, ValueId x, const std::vector<Extent>& extents);

/// `x` in the shape of its own first extent and then these.
ValueId reshape_batch(Builder& b, ValueId x, const std::vector<Extent>& rest);

/// `x` with these extents in place of all but its first and its last, and as many. Each must be 0 only where the one
/// that it replaces is.
ValueId reshape_middle(Builder& b, ValueId x, const std::vector<Extent>& middle);

/// A foreign node again, with `x` in place of its first operand, which has the same type.
ValueId on_other_operand(Builder& b, NodeId id, ValueId x);

/// `x`, broadcast to these extents.
ValueId expanded(Builder& b, ValueId x, const std::vector<Extent>& extents);

/// `x` without `before` and `after` places along each axis. The caller vouches that it then has this `shape`.
ValueId cropped(Builder& b, ValueId x, const Ints& before, const Ints& after, const Shape& shape);

/// The first `count` places of `x` along `axis`, which has at least as many.
ValueId first_along(Builder& b, ValueId x, int axis, const Extent& count);

/// `x` with one place of zeros along each axis that is empty, and else as it is.
ValueId never_empty(Builder& b, ValueId x);

/// The start of `x` that has the extents of `like` along all axes but the last. None of its own is smaller.
ValueId rows_like(Builder& b, ValueId x, ValueId like);

/// `x + y`. The caller vouches that both have this type, although their extents may be spelled otherwise.
ValueId sum_of_type(Builder& b, ValueId x, ValueId y, const Type& type);

/// Like `Builder::op`, but a result that is much larger than its constant operands stays a node. The file then holds
/// the operands alone, and the runtime computes the result once, when it loads the model.
ValueId at_load(Builder& b, std::string_view op_type, std::vector<ValueId> inputs);

}  // namespace equigraph
