#pragma once

// Steps that make foreign nodes, which a rule cannot. Each returns the edit to make at a node, if there is one.

#include <functional>
#include <optional>

#include "rewrite/rule.h"

namespace equigraph {

/// An If whose condition is constant becomes the nodes of its branch.
std::optional<Site> inline_branch(const Graph& graph, NodeId id);

/// Passes a copy of each of the node's bodies to `edit`, which says whether it changed it. There, the outer weights
/// that only that body reads are constants. The node stops capturing what its bodies no longer read.
std::optional<Site> edit_bodies(const Graph& graph, NodeId id, const std::function<bool(Graph&)>& edit);

/// The same for the body in one attribute, where all outer weights are constants. `growth` is raised by what the body
/// then stores more.
std::optional<Site> edit_body(const Graph& graph, NodeId id, const std::string& attribute, std::int64_t& growth,
                              const std::function<bool(Graph&)>& edit);

/// A Sum whose operands have no known types becomes Adds.
std::optional<Site> untyped_sum_to_add(const Graph& graph, NodeId id);

/// An Identity whose operand has no known type, or an Expand to a computed shape that its operand has already.
std::optional<Site> remove_foreign_copy(const Graph& graph, NodeId id);

/// The runtime takes a vector of one element for an operand of Range, but not once all three are constant.
std::optional<Site> scalar_range_operands(const Graph& graph, NodeId id);

}  // namespace equigraph
