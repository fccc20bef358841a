#pragma once

#include "equigraph/report.h"
#include "search/replayer.h"

namespace equigraph {

/// The edits of a result by rule, in the order of first use, each with the nodes of the original that led to it and
/// the nodes of the result that came of it. Gains are given only if they were `measured`.
std::vector<Rewrite> rewrites_of(const Graph& original, const RewrittenModel& rewritten, bool measured);

}  // namespace equigraph
