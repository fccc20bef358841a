#pragma once

// The last word on the search's moves, from whole models.

#include "check/checker.h"
#include "search/finalist.h"
#include "search/search.h"

namespace equigraph {

/// The finalist of these moves, less the rule of the first move after which the whole model fails its check. With all
/// of them it fails by `found`.
Finalist without_culprit(const Replayer& replay, const std::vector<Move>& moves, Difference found, Checker& checker,
                         Stage& stage, Rejections& rejected);

struct Race {
  Target& target;
  Stage& stage;
  const Replayer& replay;
  const Feed& feed;
  Instant deadline;
};

/// Times whole models against each other, and takes the moves that do not pay back out, a rule at a time.
Finalist take_out_losers(const Race& race, Finalist best, Rejections& rejected);

}  // namespace equigraph
