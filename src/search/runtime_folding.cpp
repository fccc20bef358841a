#include "search/runtime_folding.h"

#include <algorithm>
#include <map>

#include "ir/precision.h"
#include "ops/facts.h"
#include "ops/known_values.h"
#include "search/cutter.h"

namespace equigraph {
namespace {

/// Quantized weights stay packed. Halves are left alone, since a runtime may pass them on unrounded.
bool can_fold(const Graph& graph, const Node& node) {
  if (!is_deterministic(node) || has_trait(node, Trait::quantizes) || has_trait(node, Trait::dequantizes) ||
      node.outputs.empty())
    return false;
  std::int64_t growth = 0;
  for (const ValueId input : node.inputs) {
    if (input == no_value) continue;
    if (!graph[input].constant) return false;
    growth -= graph[input].type.bytes();
  }
  for (const ValueId output : node.outputs) {
    if (output == no_value) return false;
    const Type& type = graph[output].type;
    if (!type.has_shape || !is_static(type.shape) || !is_computable(type.dtype) || is_half(type.dtype)) return false;
    growth += type.bytes();
  }
  return growth <= folding_slack_bytes;
}

class RuntimeFolder {
 public:
  RuntimeFolder(Runtime& runtime, Stage& stage) : runtime_(runtime), stage_(stage) {}

  /// Empty if the node does not run. Every candidate for the written model asks again, so the answers are kept.
  std::vector<ConstantPtr> outputs_of(const Graph& graph, NodeId id) {
    const Node& node = graph[id];
    Folded asked{node.op_type, node.attributes};
    for (const ValueId input : node.inputs)
      asked.operands.push_back(input == no_value ? nullptr : graph[input].constant);
    const auto same = [](const ConstantPtr& a, const ConstantPtr& b) { return a && b ? identical(*a, *b) : a == b; };
    Folded& kept = folded_[graph[node.output()].name];
    if (kept.op_type != asked.op_type || kept.attributes != asked.attributes ||
        !std::ranges::equal(kept.operands, asked.operands, same)) {
      asked.outputs = run(graph, id);
      kept = std::move(asked);
    }
    return kept.outputs;
  }

 private:
  struct Folded {
    std::string op_type;
    Attributes attributes;
    std::vector<ConstantPtr> operands{}, outputs{};
  };

  std::vector<ConstantPtr> run(const Graph& graph, NodeId id) try {
    const Sizes no_sizes;
    Cutter cutter(graph, no_sizes);
    cutter.copy(id);
    for (const ValueId output : graph[id].outputs) cutter.output(cutter.read(output));
    std::vector<ConstantPtr> constants;
    for (const Output& output : runtime_.open(*stage_.write(std::move(cutter).finish()), {.threads = 1}).run({}))
      constants.push_back(Constant::stored(output.parts.at(0)));
    return constants;
  } catch (const RuntimeFailure&) {
    return {};
  }

  Runtime& runtime_;
  Stage& stage_;
  std::map<std::string, Folded> folded_;
};

}  // namespace

Rule runtime_folding(Runtime& runtime, Stage& stage) {
  const auto match = [folder = std::make_shared<RuntimeFolder>(runtime, stage)](const Graph& graph, NodeId root,
                                                                                Sites& sites) {
    if (!can_fold(graph, graph[root])) return;
    const std::vector<ConstantPtr> constants = folder->outputs_of(graph, root);
    if (constants.size() != graph[root].outputs.size()) return;
    sites.push_back({{root}, [=](Builder& b) {
                       for (std::size_t i = 0; i < constants.size(); ++i)
                         b.replace(b.graph()[root].outputs[i], b.constant(constants[i]));
                     }});
  };
  return {"fold-on-runtime", Phase::cleanup, Domain::any, {"*"}, match};
}

}  // namespace equigraph
