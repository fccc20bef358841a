#pragma once

// Sets of moves that windows cannot judge. Each is only a proposal: the `Selector` decides.

#include <functional>
#include <optional>
#include <string>

#include "search/search.h"

namespace equigraph {

using Moves = std::vector<Move>;

/// Given the best set of moves so far, returns another to set against it. Nothing once it has no more.
using Proposer = std::function<std::optional<Moves>(const Moves& best)>;

/// The best move at one site can stand in the way of a better chain, as when neighbouring layers would share a layout.
/// So for each rule that is `contested`, this proposes what a search finds without it, and without those that lost so.
Proposer alternatives(std::map<std::string, Micros> contested,
                      std::function<std::optional<Moves>(const std::set<std::string>& rules)> search_without);

/// A window finds more in the cache than a model does. So this proposes the best set without each rule in turn.
Proposer omissions();

/// Proposes the best set with a rule added at all the sites where it nearly won, if those are at least `fewest`.
/// `joined` appends those moves that fit and pass their check.
Proposer sweeps(const std::vector<NearMiss>& misses, std::size_t fewest,
                std::function<Moves(const Moves& best, const Moves& more)> joined);

/// What is left to try if a result is no faster than the original: its portable moves alone, and then none.
Moves fallback(Moves moves);

}  // namespace equigraph
