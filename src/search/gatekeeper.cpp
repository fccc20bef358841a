#include "search/gatekeeper.h"

#include <unordered_set>

#include "check/probes.h"
#include "search/region.h"
#include "search/thresholds.h"

namespace equigraph {
namespace {

bool reaches_quantizer(const Graph& graph, ValueId start) {
  std::unordered_set<NodeId> seen;
  for (std::vector<ValueId> pending{start}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == no_value) continue;
    for (const NodeId id : graph.readers(value)) {
      if (is_quantizer(graph[id])) return true;
      if (graph[id].op_type != "Shape" && seen.insert(id).second)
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

bool Gatekeeper::must_be_exact(const Move& move) const {
  if (exactness_ != Exactness::before_quantizers) return exactness_ == Exactness::everywhere;
  const std::optional<ValueId> root = rewriter_.graph().find(move.steps[0].at);
  return root && reaches_quantizer(rewriter_.graph(), *root);
}

bool Gatekeeper::is_hopeless(const Move& move) const {
  const auto found = inexact_sites_.find(move.rule());
  return found != inexact_sites_.end() && found->second >= thresholds::most_inexact_sites && must_be_exact(move);
}

std::optional<Reason> Gatekeeper::objection(const Move& move) {
  if (!check_) return std::nullopt;
  const bool is_strict = must_be_exact(move);
  const auto compare = [&](bool with_sources) {
    const auto regions = regions_of(rewriter_, simplifier_, move, sizes_, with_sources);
    return regions ? check_(regions->before, regions->after) : std::nullopt;
  };
  std::optional<Difference> found = compare(false);
  // The move may rely on what its inputs can be, as when it drops a Relu after an Abs.
  if (found && !found->agrees()) found = compare(true).value_or(*found);
  if (!found && is_strict && move.reorders()) return Reason::precision;
  unchecked_ += found ? 0 : 1;
  if (!found) return std::nullopt;
  if (!found->agrees()) return reason_for(*found);
  if (!is_strict) return std::nullopt;
  inexact_sites_[move.rule()] += found->error > 0 ? 1 : -1;
  return found->error > 0 ? std::optional(Reason::precision) : std::nullopt;
}

}  // namespace equigraph
