#pragma once

// Proposing what is left of a model that fails its check, so that only the rewrites that are to blame are taken out.
// Past the deadline, those that were not yet cleared go with them.

#include "check/difference.h"
#include "search/replayer.h"

namespace equigraph {

/// Whether a whole model passes the part of the check that failed.
using Passes = std::function<bool(const Model&)>;

/// The names of the clean-ups with which the cleaned model fails.
std::set<std::string> failing_clean_ups(const Replayer& replay, const Passes& passes, Instant deadline);

/// The moves without the least valuable of those that change the rounding.
std::vector<Move> without_trifles(const std::vector<Move>& moves);

/// Those of the moves with which the model passes. With all of them it fails by `failure`, and it passes with none.
std::vector<Move> passing_moves(const Replayer& replay, const std::vector<Move>& moves, const Difference& failure,
                                const Passes& passes, Instant deadline);

}  // namespace equigraph
