#pragma once

#include "workload/values.h"

namespace equigraph {

/// Seeded inputs for a graph. Inputs with a default, and those that are not tensors of known rank, are left out.
///
/// Variant 0 has the sample sizes and full masks, and is the one to time. The others have other sizes on the dynamic
/// axes, and masks that are padded on the right, padded on the left, and empty.
Feed draw_feed(const Graph& graph, int variant = 0);

/// Such inputs at other sizes than the sample's. Nothing if an extent has no size there.
std::optional<Feed> draw_feed_at(const Graph& graph, const Sizes& sizes);

}  // namespace equigraph
