#pragma once

#include "ir/graph.h"

namespace equigraph {

/// Whether the model defines functions of its own.
bool has_functions(const Model& model);

/// Rewrites a model's file with the nodes of its functions in place of their calls. Its external data stays as it is.
/// Returns false, and leaves the file alone, if ONNX cannot do that.
bool inline_functions(const fs::path& file);

}  // namespace equigraph
