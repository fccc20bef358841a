#include "search/scope.h"

#include "simplify/foreign.h"

namespace equigraph {

std::vector<FoundBody> bodies_in(const Graph& graph) {
  std::vector<FoundBody> found;
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (!node.domain.empty() || node.outputs.empty() || node.output() == no_value) continue;
    for (const auto& [attribute, value] : node.attributes) {
      const auto* body = std::get_if<Body>(&value);
      if (!body) continue;
      const BodyName name{graph[node.output()].name, attribute};
      found.push_back({{name}, *body});
      for (FoundBody& inner : bodies_in(**body)) {
        inner.scope.insert(inner.scope.begin(), name);
        found.push_back(std::move(inner));
      }
    }
  }
  return found;
}

bool edit_scope(Rewriter& rewriter, const Simplifier& simplifier, std::span<const BodyName> scope,
                const std::function<bool(Rewriter&)>& edit) {
  if (scope.empty()) return edit(rewriter);
  const Graph& graph = rewriter.graph();
  const std::optional<ValueId> output = graph.find(scope[0].at);
  const NodeId id = output ? graph[*output].producer : no_node;
  if (id == no_node || !graph[id].alive || !graph[id].attributes.get_if<Body>(scope[0].attribute)) return false;
  std::int64_t growth = 0;
  const auto site = edit_body(graph, id, scope[0].attribute, growth, [&](Graph& body) {
    Rewriter inner(body, body.weight_bytes() + std::min(rewriter.room(), INT64_MAX / 2));
    inner.forbid(rewriter.forbidden());
    simplifier.clean(inner);
    if (!edit_scope(inner, simplifier, scope.subspan(1), edit)) return false;
    simplifier.finish(inner);
    growth = inner.reserved();
    return true;
  });
  if (!site || rewriter.apply("simplify-subgraph", *site) != Rewriter::Outcome::applied) return false;
  rewriter.reserve(growth);
  return true;
}

}  // namespace equigraph
