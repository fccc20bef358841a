#pragma once

#include "equigraph/options.h"
#include "select/selector.h"

namespace equigraph {

/// Fills in what the check and the last timing found, for the model and for each workload.
void add_figures(const Outcome& outcome, const Workloads& workloads, const Baseline& baseline, Report& report);

void add_rejections(const Rejections& rejected, Report& report);

/// Says how the report misses `require_check` or `min_speedup`. Empty if it meets them.
std::string unmet_gate(const Report& report, bool is_checked, const OptimizeOptions& options);

}  // namespace equigraph
