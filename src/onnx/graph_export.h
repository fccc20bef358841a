#pragma once

// From one of our graphs to a file's. Only `src/onnx` includes this.

#include <onnx/onnx_pb.h>

#include "onnx/export.h"

namespace equigraph {

void export_graph(const Model& model, onnx::GraphProto& proto, const ExportOptions& options, std::int64_t ir_version);

/// For the body of a function, which can have no weights but Constant nodes.
void export_function_body(const Graph& graph, onnx::GraphProto& proto);

/// Reads back fields that we only carry.
void restore(google::protobuf::MessageLite& message, const std::string& envelope);

}  // namespace equigraph
