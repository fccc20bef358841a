#include "target/static/shape_knowledge.h"

#include <algorithm>

namespace equigraph {

ShapeKnowledge::Names values_shaped_at_run_time(const Graph& spelled) {
  ShapeKnowledge::Names names;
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

}  // namespace equigraph
