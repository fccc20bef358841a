#include "plan/anchors.h"

#include <algorithm>

namespace equigraph {

Anchor Anchors::of(const std::string& name) const {
  for (std::size_t end = name.size(); end > 0 && end != std::string::npos; end = name.rfind('/', end - 1)) {
    if (names_.contains(name.substr(0, end))) return {name.substr(0, end), name.substr(std::min(end + 1, name.size()))};
  }
  return {name};
}

void Anchors::add(const Graph& graph) {
  for (const NodeId id : graph.sorted()) {
    for (const ValueId output : graph[id].outputs) {
      if (output != no_value) names_.insert(graph[output].name);
    }
    for (const auto& [name, attribute] : graph[id].attributes) {
      if (const auto* body = std::get_if<Body>(&attribute)) add(**body);
    }
  }
}

}  // namespace equigraph
