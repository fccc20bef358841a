#pragma once

// Steps for masks and positions, which a model with dynamic axes computes on every run although little of them varies.

#include <optional>

#include "rewrite/rule.h"

namespace equigraph {

/// A mask that is sure to be all zeros is not added, and no Max is taken with minus infinity.
std::optional<Site> remove_blank_mask(const Graph& graph, NodeId id);

/// A lookup in a table, by constant indices that are cut or repeated to the input's size, is made before they are.
std::optional<Site> look_up_ahead(const Graph& graph, NodeId id);

/// Each layer of a decoder cuts the mask to the length of its own cache. Where the file gives those lengths one name,
/// the mask is cut once, or not at all. Caches that differ in length are then refused.
std::optional<Site> cut_mask_once(const Graph& graph, NodeId id);

}  // namespace equigraph
