#pragma once

#include "driver/workbench.h"
#include "equigraph/report.h"
#include "rewrite/rule.h"
#include "support/narrator.h"

namespace equigraph {

/// What a job works with. The jobs of one command share the rules and the workbench.
struct JobSetting {
  const OptimizeOptions& options;
  Narrator& narrator;
  const Rules& rules;
  Workbench& workbench;
  Target& target;
};

/// Takes one model through the whole flow, and writes the reports. `original` is the model in `input`. It writes the
/// result too, unless the report says that a requirement is `unmet`.
Report run_job(const JobSetting& setting, Model original, ModelSummary input, const fs::path& output);

}  // namespace equigraph
