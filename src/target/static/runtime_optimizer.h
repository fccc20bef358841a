#pragma once

// What ONNX Runtime's optimizer does to a graph by itself, as far as that changes which kernels run.

#include "target/known_provider.h"
#include "target/static/runtime_graph.h"

namespace equigraph {

/// What it folds, shares and removes before it places the nodes.
void simplify_as_runtime(RuntimeGraph& graph, KnownProvider provider);
/// The part of that which moves transposes down to others, and merges them.
void move_transposes(RuntimeGraph& graph);

/// The patterns that it then replaces with one kernel of the provider.
void fuse_as_runtime(RuntimeGraph& graph, KnownProvider provider);

/// Whether the type is one of those in `types`, which are separated by spaces.
bool is_among(std::string_view type, std::string_view types);

}  // namespace equigraph
