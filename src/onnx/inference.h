#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace equigraph {

using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

/// A model's local functions that are not overloads, by `domain:name`.
using Functions = std::unordered_map<std::string, const onnx::FunctionProto*>;
Functions functions_of(const onnx::ModelProto& model);

/// Types the outputs of foreign nodes, with ONNX's own inference.
class ForeignInference {
 public:
  /// `functions` must outlive this.
  ForeignInference(const Opsets& opsets, const Functions& functions);

  /// Whether the node calls one of the model's own functions.
  bool is_function(const Node& node) const;
  /// One type for each output of `proto`, whose inputs and attributes are those of `node`.
  std::vector<Type> operator()(const Graph& graph, const Node& node, onnx::NodeProto& proto) const;

 private:
  std::vector<Type> by_schema(const Graph& graph, const Node& node, onnx::NodeProto& proto) const;

  std::unordered_map<std::string, int> opsets_;
  const Functions& functions_;
};

/// A declared type. Only numbered extents are kept; every other is a new unknown.
Type declared_type(const onnx::TypeProto& proto);

/// The same element type and rank, with unknown extents.
Type without_extents(Type type);

/// Dynamic extents are named by their formulas.
void write_type(const Type& type, onnx::TypeProto& proto);

}  // namespace equigraph
