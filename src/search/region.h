#pragma once

#include <optional>

#include "search/move.h"

namespace equigraph {

/// Two models that should compute the same: what a move removes, and what it adds. An input has one name in both.
struct Regions {
  Model before, after;
};

/// Their sample sizes are `sizes`. Leaves the graph as it was. Nothing if the move does not apply, or a value on the
/// cut has no known type. `with_sources` adds the nodes a few steps before them to both.
std::optional<Regions> regions_of(Rewriter& rewriter, const Simplifier& simplifier, const Move& move,
                                  const Sizes& sizes = {}, bool with_sources = false);

}  // namespace equigraph
