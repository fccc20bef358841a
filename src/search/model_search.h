#pragma once

#include "search/replayer.h"
#include "search/search.h"

namespace equigraph {

/// Searches the bodies of the graph's control flow, and then the graph itself. Each gets a share of the time that
/// follows its estimated cost.
///
/// A branch is priced on the workloads that take it. One that none is known to take gets portable rules only, since no
/// timing could confirm the others.
SearchResult search_model(Rewriter& rewriter, const Rules& rules, CostModel& costs, const SearchOptions& options);

/// Those of the moves that fit, and pass the check of their regions as a move that is found must. The first `trusted`
/// have passed it. Outliers are left to the check of the whole model, if there is one and it sees the move.
std::vector<Move> checked_moves(const Replayer& replay, const std::vector<Move>& moves, std::size_t trusted,
                                const SearchOptions& options, bool has_last_check, Rejections& rejected);

}  // namespace equigraph
