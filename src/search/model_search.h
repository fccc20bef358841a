#pragma once

#include "search/search.h"

namespace equigraph {

/// Whether the workload is known to take every branch on the way to this body.
bool reaches(const SizedWorkload& workload, const BodyPath& scope);

/// Searches the bodies of the graph's control flow, and then the graph itself. Each gets a share of the time that
/// follows its estimated cost.
///
/// A branch is priced on the workloads that take it. One that none is known to take gets portable rules only, since no
/// timing could confirm the others.
SearchResult search_model(Rewriter& rewriter, const Rules& rules, CostModel& costs, const SearchOptions& options);

}  // namespace equigraph
