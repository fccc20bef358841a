#include "search/move_checker.h"

#include <unordered_set>

#include "check/probes.h"
#include "check/repeatable.h"
#include "ops/facts.h"
#include "search/region.h"
#include "search/thresholds.h"

namespace equigraph {
namespace {

/// A local function, like any operator that we know nothing of, may quantize.
bool may_quantize(const Node& node) {
  const auto holds_quantizer = [](const auto& attribute) {
    const Body* body = std::get_if<Body>(&attribute.second);
    return body && has_node(**body, [](const Graph&, const Node& inner) { return may_quantize(inner); });
  };
  return is_quantizer(node) || !is_pure(node) || std::ranges::any_of(node.attributes, holds_quantizer);
}

bool reaches_quantizer(const Graph& graph, std::vector<ValueId> pending) {
  std::unordered_set<NodeId> seen;
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == no_value) continue;
    for (const NodeId id : graph.readers(value)) {
      if (may_quantize(graph[id])) return true;
      if (!has_trait(graph[id], Trait::extents_only) && seen.insert(id).second)
        pending.insert(pending.end(), graph[id].outputs.begin(), graph[id].outputs.end());
    }
  }
  return false;
}

/// The check allows for rounding, so no rounding explains an error of a hundred times what it allows.
Reason reason_for(const Difference& found) {
  if (found.fault == Fault::refused) return Reason::runtime;
  return found.excess > 100 ? Reason::mismatch : Reason::precision;
}

}  // namespace

Exactness exactness_within(const Graph& graph, std::span<const BodyName> scope, Exactness exactness) {
  if (scope.empty() || exactness != Exactness::before_quantizers) return exactness;
  const std::optional<ValueId> output = graph.find(scope[0].at);
  if (!output || graph[*output].producer == no_node) return Exactness::everywhere;
  const Node& node = graph[graph[*output].producer];
  const Body* body = node.attributes.get_if<Body>(scope[0].attribute);
  if (!body || reaches_quantizer(graph, node.outputs) || (node.op_type != "If" && may_quantize(node)))
    return Exactness::everywhere;
  return exactness_within(**body, scope.subspan(1), exactness);
}

bool MoveChecker::must_be_exact(const Move& move) const {
  if (checks_.exactness != Exactness::before_quantizers) return checks_.exactness == Exactness::everywhere;
  const std::optional<ValueId> root = rewriter_.graph().find(move.steps[0].at);
  return root && reaches_quantizer(rewriter_.graph(), {*root});
}

std::optional<Reason> MoveChecker::foregone_objection(const Move& move) const {
  const auto found = records_.find(move.rule());
  if (found == records_.end()) return std::nullopt;
  const Record& record = found->second;
  if (record.spreading >= thresholds::telling_sites && record.passed.empty()) return Reason::outliers;
  const std::optional<ValueId> root = rewriter_.graph().find(move.steps[0].at);
  const bool can_be_empty = root && !is_static(rewriter_.graph()[*root].type.shape);
  const auto refused = record.refused.find(move.steps.back().variant);
  if (refused != record.refused.end() && refused->second >= thresholds::telling_sites &&
      !record.passed.contains(refused->first) && can_be_empty)
    return Reason::runtime;
  if (record.inexact >= thresholds::telling_sites && must_be_exact(move)) return Reason::precision;
  return std::nullopt;
}

// Earlier layers may bound what the move reads, and later ones may spread an outlier anyway.
bool MoveChecker::shows_spread(const Move& move, Record& record) const {
  if (!checks_.contains_outliers || (record.contained >= thresholds::telling_sites && record.spreading == 0))
    return false;
  const bool shows = !checks_.contains_outliers(move);
  ++(shows ? record.spreading : record.contained);
  return shows;
}

std::optional<Reason> MoveChecker::objection(const Move& move) {
  if (!checks_.region) return std::nullopt;
  const bool is_strict = must_be_exact(move);
  const auto compare = [&](bool with_sources) {
    const auto regions = regions_of(rewriter_, simplifier_, move, sizes_, with_sources);
    return regions ? checks_.region(regions->before, regions->after) : std::nullopt;
  };
  const auto is_wrong = [](const Difference& found) { return !found.agrees() && found.fault != Fault::spread; };
  std::optional<Difference> found = compare(false);
  // The move may rely on what its inputs can be, as when it drops a Relu after an Abs.
  if (found && is_wrong(*found)) found = compare(true).value_or(*found);
  if (!found && is_strict && move.reorders()) return Reason::precision;
  unchecked_ += found ? 0 : 1;
  if (!found) return std::nullopt;
  Record& record = records_[move.rule()];
  if (found->fault == Fault::refused) ++record.refused[move.steps.back().variant];
  if (is_wrong(*found)) return reason_for(*found);
  if (is_strict) record.inexact += found->error > 0 ? 1 : -1;
  if (is_strict && found->error > 0) return Reason::precision;
  if (!found->agrees() && shows_spread(move, record)) return Reason::outliers;
  record.passed.insert(move.steps.back().variant);
  return std::nullopt;
}

}  // namespace equigraph
