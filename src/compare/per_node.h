#pragma once

#include "compare/runner.h"
#include "equigraph/compare.h"

namespace equigraph {

/// A model with the inputs to run it on.
struct Subject {
  Runner& runner;
  const Feed& feed;
};

/// Compares the tensors inside two models' main graphs, fills in `tensors` and `divergence`, and saves the node if
/// asked. Tensors correspond by name, or by structure if the models have no inner name in common.
void compare_per_node(Subject first, Subject second, const CompareOptions& options, Comparison& result);

}  // namespace equigraph
