#include "driver/explanation.h"

#include <algorithm>
#include <array>
#include <set>

#include "ops/op.h"
#include "precision/assembly.h"
#include "rewrite/conditioning.h"
#include "search/scope.h"
#include "target/estimate.h"

namespace equigraph {
namespace {

/// The edits that are no rules.
const std::map<std::string, std::string> step_summaries{
    {"cast-like-to-cast", "States the type of a CastLike, so that it can be folded."},
    {"cut-mask-once", "Cuts the attention mask to the cache's length once, and not in each layer."},
    {"fold-constants", "Computes what depends on no input now, and not in each run."},
    {"inline-branch", "Puts the branch that a constant condition takes in the place of its If."},
    {"keep-weights-tied", "Stores a weight that two layers share only once."},
    {"look-up-ahead", "Looks up a table's constant rows before they are cut to the input's size."},
    {"merge-duplicates", "Computes once what two nodes computed alike."},
    {"remove-blank-mask", "Leaves out a mask that is sure to change nothing."},
    {"remove-dead-code", "Removes nodes whose results nothing reads."},
    {"remove-dropout", "Removes Dropout, which does nothing at inference."},
    {"remove-whole-scatter", "Takes the updates of a ScatterND that overwrites everything."},
    {"scalar-range-operands", "Makes scalars of the bounds of a Range, as the runtime needs them."},
    {"share-extents", "Computes each dynamic size once."},
    {"simplify-function", "Cleans up the body of a local function."},
    {"simplify-subgraph", "Holds the changes inside the body of an If, a Loop or a Scan."},
    {"unpack-sequence", "Reads the tensors of a sequence directly."},
    {carrying_step, "Keeps the values after a lowered layer in its precision, which saves conversions."}};

/// Exporters put a node's module in the path of its name, or in the name of its weight.
std::string module_of(const Graph& graph, const Node& node) {
  const std::size_t start = node.name.find_first_not_of('/'), end = node.name.rfind('/');
  if (end != std::string::npos && start < end) return node.name.substr(start, end - start);
  for (const ValueId input : node.inputs) {
    const std::string name = input != no_value && graph[input].producer == no_node ? graph[input].name : "";
    if (name.ends_with(".weight") || name.ends_with(".bias")) return name.substr(0, name.rfind('.'));
  }
  return "";
}

struct Naming {
  std::string module, node;
};

void add_namings(const Graph& graph, const BodyPath& scope, std::map<std::string, Naming>& namings) {
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (node.outputs.empty() || node.output() == no_value) continue;
    const std::string& output = graph[node.output()].name;
    namings[scoped_name(scope, output)] = {module_of(graph, node), node.name.empty() ? output : node.name};
  }
}

/// A fused kernel goes by its last node, so the layer that it is named after may be a few nodes before.
NodeId layer_at_or_before(const Graph& graph, NodeId id) {
  constexpr int most_fused = 6;
  for (int hop = 0; hop < most_fused && id != no_node && graph[id].input() != no_value; ++hop) {
    if (graph[id].op && graph[id].op->kind == OpKind::linear) return id;
    const ValueId first = graph[id].input();
    id = graph[graph[first].constant && graph[id].input(1) != no_value ? graph[id].input(1) : first].producer;
  }
  return no_node;
}

std::string cause_of(const KernelTime& kernel, const Graph& graph, const Sizes& sizes,
                     const std::set<NodeId>& guarded) {
  constexpr double trifle_ms = 0.004, operations_for_each_byte = 4;
  constexpr std::array layer_words{"Conv", "MatMul", "Gemm", "Attention", "LSTM", "GRU", "RNN"};
  if (kernel.ms < trifle_ms) return "overhead";
  const std::optional<ValueId> value = graph.find(kernel.node);
  const NodeId id = value ? graph[*value].producer : no_node;
  if (std::ranges::any_of(layer_words,
                          [&](const char* word) { return kernel.op_type.find(word) != std::string::npos; })) {
    const NodeId layer = layer_at_or_before(graph, id);
    if (layer == no_node) return "arithmetic";
    double bytes = 0;
    for (const ValueId each : {graph[layer].input(), graph[layer].input(1), graph[layer].output()})
      bytes += static_cast<double>(graph[each].type.sampled_at(sizes).bytes());
    return arithmetic_of(graph, layer, sizes) < operations_for_each_byte * bytes ? "memory" : "arithmetic";
  }
  if (id == no_node) return "memory";
  return guarded.contains(id) ? "quantizer" : !graph[id].op ? "foreign" : "memory";
}

}  // namespace

void explain_rewrites(std::vector<Rewrite>& rewrites, const Rules& rules, const Graph& original) {
  std::map<std::string, Naming> namings;
  add_namings(original, {}, namings);
  for (const FoundBody& body : bodies_in(original)) add_namings(*body.graph, body.scope, namings);
  for (Rewrite& rewrite : rewrites) {
    const auto rule = std::ranges::find(rules, rewrite.rule, &Rule::name);
    if (rule != rules.end()) rewrite.summary = rule->summary;
    if (step_summaries.contains(rewrite.rule)) rewrite.summary = step_summaries.at(rewrite.rule);
    std::set<std::string> seen{""};
    for (const Rewrite::Region& site : rewrite.sites) {
      const bool has_module =
          std::ranges::any_of(site.before, [&](const std::string& name) { return !namings[name].module.empty(); });
      for (const std::string& name :
           std::span(site.before)
               .first(has_module ? site.before.size() : std::min<std::size_t>(site.before.size(), 1))) {
        const std::string& layer = has_module ? namings[name].module : namings[name].node;
        if (seen.insert(layer).second) rewrite.layers.push_back(layer);
      }
    }
  }
}

std::vector<RemainingTime> remaining_time(const std::vector<KernelTime>& kernels, const Graph& graph,
                                          const Sizes& sizes, bool guards_quantizers) {
  const std::set<NodeId> guarded = guards_quantizers ? nodes_before_steps(graph) : std::set<NodeId>{};
  std::map<std::pair<std::string, std::string>, double> sums;
  for (const KernelTime& kernel : kernels) sums[{kernel.op_type, cause_of(kernel, graph, sizes, guarded)}] += kernel.ms;
  std::vector<RemainingTime> remaining;
  for (const auto& [key, ms] : sums) remaining.push_back({key.first, ms, key.second});
  std::ranges::stable_sort(remaining, std::greater(), &RemainingTime::ms);
  return remaining;
}

std::optional<Suggestion> best_suggestion(std::vector<Suggestion> suggestions) {
  constexpr double least_worth = 1.03;
  std::erase_if(suggestions, [](const Suggestion& each) { return each.speedup && *each.speedup < least_worth; });
  if (suggestions.empty()) return std::nullopt;
  return std::ranges::max(suggestions, {}, &Suggestion::speedup);
}

}  // namespace equigraph
