#include "onnx/annotations.h"

#include "onnx/reader.h"

namespace equigraph {
namespace {

void add_annotations(const onnx::GraphProto& graph, Annotations& annotations) {
  for (const onnx::ValueInfoProto& value : graph.value_info()) {
    if (!value.type().tensor_type().has_shape()) continue;
    std::vector<std::string> axes;
    for (const auto& axis : value.type().tensor_type().shape().dim())
      axes.push_back(axis.has_dim_value() ? std::to_string(axis.dim_value()) : axis.dim_param());
    annotations.emplace(value.name(), std::move(axes));
  }
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) add_annotations(attribute.g(), annotations);
  }
}

}  // namespace

Annotations read_annotations(const fs::path& file) {
  Annotations annotations;
  add_annotations(read_model(file).graph(), annotations);
  return annotations;
}

}  // namespace equigraph
