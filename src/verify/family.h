#pragma once

// The family of shapes and attributes on which a text rule is checked.

#include "rewrite/sketch.h"
#include "rewrite/text/scope.h"

namespace equigraph {

/// The numbers that the pattern mentions. A false rule often fails only beside one of them.
std::vector<double> landmarks_of(const Pattern& pattern);

/// Draws a type for each variable of the left side, and a value for each of its other names, such that the side is
/// well-formed. The conditions are not looked at. Throws `IllFormed` if this draw does not work out.
/// Tiny draws, with extents of 1 and 2, serve the search for a small counterexample.
Scope draw_scope(const Pattern& pattern, Sketch& random, DataType dtype, bool is_tiny = false);

}  // namespace equigraph
