#include "check/noise.h"

#include <algorithm>

#include "onnx/export.h"

namespace equigraph {

bool has_random_operators(const Graph& graph) {
  return std::ranges::any_of(graph.sorted(), [&](NodeId id) {
    return is_random(graph[id]) || std::ranges::any_of(graph[id].attributes, [](const auto& attribute) {
             const Body* body = std::get_if<Body>(&attribute.second);
             return body && has_random_operators(**body);
           });
  });
}

StagedModel repeatable_file(const Model& model, const fs::path& file, Stage& stage) {
  return has_random_operators(model.graph) ? stage.write(model) : std::make_shared<const fs::path>(file);
}

}  // namespace equigraph
