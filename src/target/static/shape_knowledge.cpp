#include "target/static/shape_knowledge.h"

#include <algorithm>

#include "onnx/import.h"

namespace equigraph {
namespace {

std::unordered_set<std::string> values_shaped_at_run_time(const Graph& spelled) {
  std::unordered_set<std::string> names;
  std::unordered_set<ValueId> from_extents;
  const auto is_from_extents = [&](ValueId value) { return from_extents.contains(value); };
  for (const NodeId id : spelled.sorted()) {
    const Node& node = spelled[id];
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<Body>(&attribute)) names.merge(values_shaped_at_run_time(**body));
    }
    if (node.input() == no_value || node.outputs.empty() || node.output() == no_value) continue;
    const Type& first = spelled[node.input()].type;
    if (node.op_type == "Shape"
            ? !first.has_shape || !is_static(first.shape)
            : spelled[node.output()].type.rank() <= 1 && std::ranges::any_of(node.inputs, is_from_extents))
      from_extents.insert(node.output());
    if ((node.op_type == "Reshape" || node.op_type == "Slice") &&
        std::any_of(node.inputs.begin() + 1, node.inputs.end(), is_from_extents))
      names.insert(spelled[node.output()].name);
  }
  return names;
}

}  // namespace

ShapeKnowledge ShapeKnowledge::of(const Graph& graph) {
  ShapeKnowledge knowledge;
  for (const Port& input : graph.inputs()) {
    const std::vector<std::string> declared = declared_axis_names(graph, input);
    for (std::size_t axis = 0; axis < declared.size(); ++axis) {
      if (const auto own = graph[input.value].type.shape[axis].name()) knowledge.axis_names[*own] = declared[axis];
    }
  }
  return knowledge;
}

ShapeKnowledge ShapeKnowledge::of(const Graph& graph, const fs::path& file) {
  ShapeKnowledge knowledge = of(graph);
  knowledge.annotations = read_annotations(file);
  knowledge.shaped_at_run_time = values_shaped_at_run_time(import_onnx(file, {.keep_spelling = true}).graph);
  return knowledge;
}

std::string ShapeKnowledge::name_of(const Dim& extent) const {
  if (extent.is_static()) return std::to_string(extent.size());
  if (const auto own = extent.name()) return axis_names.contains(*own) ? axis_names.at(*own) : "";
  const std::vector<Dim> members = extent.arguments_of("broadcast");
  const std::string first = members.empty() ? "" : name_of(members[0]);
  return std::ranges::all_of(members, [&](const Dim& each) { return name_of(each) == first; }) ? first : "";
}

}  // namespace equigraph
