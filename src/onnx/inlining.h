#pragma once

#include "ir/graph.h"

namespace onnx {
class ModelProto;
}

namespace equigraph {

/// Whether the model defines functions of its own.
bool has_functions(const Model& model);

/// Puts the nodes of the model's functions in place of their calls if a layer lies in one, or next to a call. That is
/// where the rules apply. It leaves the model alone if ONNX cannot inline it, or if it would have too many nodes.
void inline_around_layers(onnx::ModelProto& model);

/// Rewrites a model's file with the nodes of its functions in place of their calls. Its external data stays as it is.
/// Returns false, and leaves the file alone, if ONNX cannot do that.
bool inline_functions(const fs::path& file);

}  // namespace equigraph
