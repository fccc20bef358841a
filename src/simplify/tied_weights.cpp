#include "simplify/tied_weights.h"

#include <algorithm>
#include <set>

#include "ops/known_values.h"
#include "ops/op.h"

namespace equigraph {
namespace {

std::set<ValueId> large_weights(const Graph& graph) {
  std::set<ValueId> weights;
  for (const NodeId id : graph.sorted()) {
    for (const ValueId input : graph[id].inputs) {
      if (input != no_value && graph[input].constant && graph[input].producer == no_node &&
          graph[input].type.bytes() > folding_slack_bytes)
        weights.insert(input);
    }
  }
  return weights;
}

Site as_transpose_of(const Graph& graph, ValueId copy, ValueId source) {
  return {graph.readers(copy), [=](Builder& b) {
            const Value& weight = b.graph()[copy];
            const ValueId output = b.editable().add_value({weight.name, weight.type, weight.constant});
            const Call& call = weight.constant->call;
            b.editable().add_node({"Transpose", call.op, {source}, call.attributes, {output}});
            b.replace_everywhere(copy, output);
          }};
}

}  // namespace

void keep_weights_tied(Rewriter& rewriter) {
  const Graph& graph = rewriter.graph();
  const std::set<ValueId> weights = large_weights(graph);
  for (const ValueId copy : weights) {
    const Constant& constant = *graph[copy].constant;
    if (!constant.call.op || constant.call.op->name != "Transpose") continue;
    const auto source = std::ranges::find_if(
        weights, [&](ValueId other) { return identical(*graph[other].constant, *constant.operands[0]); });
    if (source != weights.end()) rewriter.apply("keep-weights-tied", as_transpose_of(graph, copy, *source));
  }
}

}  // namespace equigraph
