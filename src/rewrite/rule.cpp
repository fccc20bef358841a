#include "rewrite/rule.h"

#include <algorithm>

#include "ops/op.h"
#include "support/fail.h"
#include "support/interrupt.h"

namespace equigraph {
namespace {

/// Runtimes fuse these with the node between them, into a kernel that computes on integers.
bool is_quantization(const Graph& graph, NodeId id) {
  return id != no_node && graph[id].outputs.size() == 1 &&
         (has_trait(graph[id], Trait::quantizes) || has_trait(graph[id], Trait::dequantizes));
}

/// Whether the node computes on floats, and has no quantization node beside it. Indices and conditions may be among its
/// operands.
bool is_over_reals(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_real = [&](ValueId value) { return value != no_value && is_float(graph[value].type.dtype); };
  const auto is_dequantized = [&](ValueId value) {
    return value != no_value && is_quantization(graph, graph[value].producer);
  };
  const auto is_quantized = [&](ValueId value) {
    return value != no_value &&
           std::ranges::any_of(graph[value].uses, [&](Use use) { return is_quantization(graph, use.node); });
  };
  return std::ranges::any_of(node.inputs, is_real) && std::ranges::none_of(node.inputs, is_dequantized) &&
         std::ranges::none_of(node.outputs, is_quantized);
}

}  // namespace

void RuleIndex::add(const Rule& rule) {
  if (rule.pattern) return patterns_.add(rule);
  for (const std::string& root : rule.roots) {
    if (root != "*" && !find_facts(root)) fail<std::logic_error>("the root {} of {} is no operator", root, rule.name);
    by_root_[root].push_back(&rule);
  }
}

std::vector<Match> RuleIndex::match(const Graph& graph, NodeId root) const {
  check_interrupt();
  std::vector<Match> matches;
  if (!is_pure(graph[root])) return matches;
  std::vector<const Rule*> rules = patterns_.candidates(graph, root);
  if (const auto native = by_root_.find(qualified_name(graph[root])); native != by_root_.end()) {
    rules.insert(rules.begin(), native->second.begin(), native->second.end());
  }
  // The root "*" stands for every foreign operator.
  if (const auto any = by_root_.find("*"); any != by_root_.end() && !graph[root].op)
    rules.insert(rules.end(), any->second.begin(), any->second.end());
  for (const Rule* rule : rules) {
    Sites sites;
    try {
      rule->match(graph, root, sites);
    } catch (const IllFormed&) {
      continue;
    }
    for (Site& site : sites) {
      if (rule->domain == Domain::any ||
          std::ranges::all_of(site.nodes, [&](NodeId id) { return is_over_reals(graph, id); })) {
        matches.push_back({rule, std::move(site)});
      }
    }
  }
  return matches;
}

}  // namespace equigraph
