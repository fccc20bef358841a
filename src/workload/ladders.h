#pragma once

// The sizes at which a model is tried.

#include "workload/axes.h"

namespace equigraph {

/// Lists of sizes for the roles that `settled` leaves open, each from small to large. The first ends at the sizes that
/// such a model is usually given. The second is for a model that refuses the largest of those, and the others for one
/// that refuses all.
std::vector<std::vector<SizeChoice>> size_ladders(const Graph& graph, const InputAxes& axes, const SizeChoice& settled);

/// Sizes for the ends of the range around `typical`, the farthest first. They differ from it in the roles that
/// `settled` leaves open, but for the batch.
struct RangeEnds {
  std::vector<SizeChoice> small, large;
};
RangeEnds range_ends(const Graph& graph, const SizeChoice& typical, const SizeChoice& settled);

/// For a model that refuses all the usual sizes, since a layer far from the inputs needs a certain one: `settled`, with
/// one axis at a size that follows from the extents inside the model. The likeliest come first.
std::vector<SizeChoice> sizes_from_within(const Graph& graph, const InputAxes& axes, const SizeChoice& settled);

/// Sizes other than those of `shapes` for a variant from 1 on, the most different first. The last are `shapes`
/// themselves. For a slow model they are smaller.
std::vector<InputShapes> varied_shapes(const InputAxes& axes, const InputShapes& shapes, int variant, bool is_slow);

}  // namespace equigraph
