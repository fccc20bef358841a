#pragma once

// Outputs that are near zero, whose own size says nothing of how much rounding can move them.

#include <vector>

#include "check/repeatable.h"

namespace equigraph {

/// Whether it is one tensor of floats, all of which are near zero.
bool is_near_zero(const Output& output);

/// The Sigmoid or HardSigmoid whose results a graph's output holds, perhaps moved about; else null.
const Node* saturating_source(const Graph& graph, ValueId output);

/// For each output that is near zero, the error that rounding alone causes in the model itself, and 0 for the others.
/// `outputs` are what `run` gives for `feed`. It is run again, on inputs that differ in their last bits.
std::vector<double> rounding_floors(const Graph& graph, const Feed& feed, const Outputs& outputs, const RunModel& run);

}  // namespace equigraph
