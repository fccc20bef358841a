#pragma once

// Building a side of a pattern in a graph.

#include "ops/builder.h"
#include "rewrite/text/scope.h"

namespace equigraph {

/// What a pattern stands for in one graph.
struct Binding {
  std::vector<std::vector<ValueId>> values;  ///< The results of each term; empty while it has none.
  Scope scope;
};

/// Adds the terms of one side that have no values yet, and returns that side's results. Throws `IllFormed`.
std::vector<ValueId> build_side(Builder& builder, const Pattern& pattern, std::span<const Operand> side,
                                Binding& binding);

}  // namespace equigraph
