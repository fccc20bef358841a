#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <vector>

namespace equigraph {

/// The names that a node's bodies, and theirs in turn, read from outside the node.
std::vector<std::string> captured_names(const onnx::NodeProto& node);

/// The names that a graph reads and does not define.
std::vector<std::string> free_names(const onnx::GraphProto& graph);

/// The indices of a graph's nodes, each after those that it or its bodies read from. A sorted graph keeps its order.
/// Throws `InputError` for a cycle, or for a tensor that is written twice.
std::vector<int> execution_order(const onnx::GraphProto& graph);

/// Like `the Relu node 'stem/act'`, for messages.
std::string describe(const onnx::NodeProto& node);

}  // namespace equigraph
