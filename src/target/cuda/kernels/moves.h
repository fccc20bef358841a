#pragma once

// Kernels that copy. They know no element type, and count in units of 1, 2, 4, 8 or 16 bytes: the planner picks the
// widest that fits.

#include "target/cuda/kernels/elements.h"

namespace equigraph::cuda {

struct alignas(16) WidestUnit {
  std::uint64_t halves[2];
};

/// Copies unit `from` of the source to unit `to` of the target, or writes the low bytes of `fill` if `from` is
/// negative.
EQUIGRAPH_ANYWHERE void move(int unit, void* target, Index to, const void* source, Index from, std::uint64_t fill = 0) {
  const auto as = [=](auto filler) {
    using Unit = decltype(filler);
    static_cast<Unit*>(target)[to] = from < 0 ? filler : static_cast<const Unit*>(source)[from];
  };
  switch (unit) {
    case 1: as(static_cast<std::uint8_t>(fill)); break;
    case 2: as(static_cast<std::uint16_t>(fill)); break;
    case 4: as(static_cast<std::uint32_t>(fill)); break;
    case 8: as(fill); break;
    default: as(WidestUnit{{fill, 0}});
  }
}

/// A strided view, made dense: Transpose, Slice, Expand, Tile. Operands: the result, the source.
struct Copy {
  int unit;
  Index count, first;
  Walk<1> walk;
};

EQUIGRAPH_ANYWHERE void compute(const Copy& copy, const Addresses& x, Index position) {
  move(copy.unit, x.at[0], position, x.at[1], copy.first + copy.walk(position).of[0]);
}

/// Concat or Split, with every tensor seen as a matrix of the same height. Operands: the whole, then the parts, which
/// lie side by side in it from column `first` on.
struct Join {
  int unit;
  bool splits;
  Index count, first, whole_width;
  Divisor width;               ///< Of the parts together.
  Index edges[most_operands];  ///< Part `i` has the columns from `edges[i]` up to `edges[i + 1]` of those.
};

EQUIGRAPH_ANYWHERE void compute(const Join& join, const Addresses& x, Index position) {
  Index row = position;
  const Index column = join.width.peel(row);
  int part = 0;
  while (column >= join.edges[part + 1]) ++part;
  const Index in_whole = row * join.whole_width + join.first + column;
  const Index in_part = row * (join.edges[part + 1] - join.edges[part]) + column - join.edges[part];
  if (join.splits) {
    move(join.unit, x.at[part + 1], in_part, x.at[0], in_whole);
  } else {
    move(join.unit, x.at[0], in_whole, x.at[part + 1], in_part);
  }
}

/// Gather, GatherElements and GatherND. Operands: the result, the source, the indices. An index that is out of range
/// gives zeros.
struct Lookup {
  int unit;
  DataType index_type;
  Index count;
  Walk<2> walk;  ///< Through the source's other axes, and to the first of `depth` indices in a row.
  int depth;
  Index extents[most_axes], strides[most_axes];  ///< Of the source's axis that each of those picks from.
};

EQUIGRAPH_ANYWHERE void compute(const Lookup& lookup, const Addresses& x, Index position) {
  const Offsets<2> offsets = lookup.walk(position);
  Index from = offsets.of[0];
  for (int i = 0; i < lookup.depth && from >= 0; ++i) {
    auto index = load<std::int64_t>(x.at[2], lookup.index_type, offsets.of[1] + i);
    if (index < 0) index += lookup.extents[i];
    from = 0 <= index && index < lookup.extents[i] ? from + static_cast<Index>(index) * lookup.strides[i] : -1;
  }
  move(lookup.unit, x.at[0], position, x.at[1], from);
}

/// Pad and nearest Resize. Operands: the result, the source, and an int32 table. For each axis, innermost first, and
/// each coordinate on it, the table has what that adds to the place in the source, or -1 for `fill`.
struct Remap {
  int unit;
  Index count;
  std::uint64_t fill;
  int rank;
  Divisor extents[most_axes];
};

EQUIGRAPH_ANYWHERE void compute(const Remap& remap, const Addresses& x, Index position) {
  const auto* table = static_cast<const Index*>(x.at[2]);
  Index rest = position, from = 0;
  for (int axis = 0; axis < remap.rank && from >= 0; table += remap.extents[axis++].value()) {
    const Index step = table[remap.extents[axis].peel(rest)];
    from = step < 0 ? -1 : from + step;
  }
  move(remap.unit, x.at[0], position, x.at[1], from, remap.fill);
}

}  // namespace equigraph::cuda
