#pragma once

// The simplifier's own steps that wait, like the rules of `Phase::late`, until after the search. Their nodes are
// foreign, so the verifier cannot check them.

#include <optional>

#include "rewrite/rule.h"

namespace equigraph {

/// A sequence that is only read at constant places, as its tensors.
std::optional<Site> unpack_sequence(const Graph& graph, NodeId id);

/// A ScatterND that overwrites every row, in order, as its updates.
std::optional<Site> remove_whole_scatter(const Graph& graph, NodeId id);

}  // namespace equigraph
