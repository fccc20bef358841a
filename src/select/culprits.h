#pragma once

// Finding the rewrites that make a whole model fail its check, so that only those are taken out.

#include "check/checker.h"
#include "search/rejections.h"
#include "search/replayer.h"

namespace equigraph {

/// What both searches need. Past the deadline, the rewrites that were not yet cleared are taken out with the culprits.
struct Inquiry {
  Checker& checker;
  Finding failure;
  Instant deadline;
  Rejections& rejected;
};

/// The names of the clean-ups with which the cleaned model fails.
std::set<std::string> failing_clean_ups(const Replayer& replay, const Inquiry& inquiry);

/// Which moves are left without the least valuable of those that change the rounding.
std::vector<bool> without_trifles(const std::vector<Move>& moves);

/// Those of the moves with which the model passes. It fails with all of them, and passes with none.
std::vector<Move> passing_moves(const Replayer& replay, const std::vector<Move>& moves, const Inquiry& inquiry);

}  // namespace equigraph
