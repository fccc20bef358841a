#pragma once

#include "rewrite/rule.h"
#include "rewrite/text/pattern.h"

namespace equigraph {

/// The site of a pattern whose first result this node computes.
std::optional<Site> site_of(const Graph& graph, const std::shared_ptr<const Pattern>& pattern, NodeId result);

}  // namespace equigraph
