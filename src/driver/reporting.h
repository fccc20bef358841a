#pragma once

#include "equigraph/options.h"
#include "select/selector.h"

namespace equigraph {

/// Fills in what the check and the last timing found, for the model and for each workload.
void add_figures(const Outcome& outcome, const Workloads& workloads, const Baseline& baseline, Report& report);

void add_rejections(const Rejections& rejected, Report& report);

/// Throws `RequirementNotMet` unless the report meets `require_check` and `min_speedup`.
void require_gates(const Report& report, const OptimizeOptions& options);

}  // namespace equigraph
