#pragma once

// Why a result is faster, and why it is not faster still.

#include "equigraph/report.h"
#include "rewrite/rule.h"

namespace equigraph {

/// Gives each rewrite its sentence, and the layers of the original that it touched.
void explain_rewrites(std::vector<Rewrite>& rewrites, const Rules& rules, const Graph& original);

/// Sums the kernels of a graph by operator and by what bounds them. With `guards_quantizers`, no rewrite that changes
/// a bit was allowed before a quantizer.
std::vector<RemainingTime> remaining_time(const std::vector<KernelTime>& kernels, const Graph& graph,
                                          const Sizes& sizes, bool guards_quantizers);

/// The one that promises most, if that is worth a run. One without a figure is the last choice.
std::optional<Suggestion> best_suggestion(std::vector<Suggestion> suggestions);

}  // namespace equigraph
