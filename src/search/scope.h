#pragma once

// The graphs of a model that are searched: its own, and the bodies of its If, Loop and Scan nodes.

#include <functional>
#include <span>

#include "search/move.h"

namespace equigraph {

/// A body that could be searched.
struct FoundBody {
  BodyPath scope;
  Body graph;
};

/// Every body in the graph, at any depth, each before those inside it.
std::vector<FoundBody> bodies_in(const Graph& graph);

/// Gives `edit` a rewriter for the graph at `scope`. There, the outer weights that a body reads are constants. If
/// `edit` returns true, the edited body is put in place. Returns whether it was.
bool edit_scope(Rewriter& rewriter, const Simplifier& simplifier, std::span<const BodyName> scope,
                const std::function<bool(Rewriter&)>& edit);

}  // namespace equigraph
