#include "onnx/annotations.h"

#include <algorithm>

#include "onnx/graph_export.h"

namespace equigraph {

std::unordered_set<std::string> values_with_stated_shapes(const Graph& graph) {
  onnx::GraphProto proto;
  restore(proto, graph.envelope);
  std::unordered_set<std::string> names;
  for (const auto* ports : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *ports) {
      if (!port.declaration.empty()) {
        onnx::ValueInfoProto& declared = *proto.add_value_info();
        restore(declared, port.declaration);
        declared.set_name(graph[port.value].name);
      } else if (ports == &graph.inputs()) {
        names.insert(port.name);
      }
    }
  }
  // Shape inference makes up names like `unk__7` for the axes that it knows nothing of.
  const auto is_stated = [](const onnx::TensorShapeProto::Dimension& axis) {
    return axis.has_dim_value() || (!axis.dim_param().empty() && !axis.dim_param().starts_with("unk__"));
  };
  for (const onnx::ValueInfoProto& annotation : proto.value_info()) {
    const auto& tensor = annotation.type().tensor_type();
    if (tensor.has_shape() && std::ranges::all_of(tensor.shape().dim(), is_stated)) names.insert(annotation.name());
  }
  return names;
}

}  // namespace equigraph
