#pragma once

#include <set>

#include "ir/graph.h"
#include "rewrite/text/syntax.h"

namespace equigraph {

/// The choices with which a clause's first result has the operators that compute `node`. Names, attributes and
/// conditions are not looked at: the form that the choices give is still to be matched. `root` is the node that the
/// site is sought at.
std::set<Choices> choices_at(const Graph& graph, const RuleText& text, std::size_t clause, NodeId node, NodeId root);

}  // namespace equigraph
