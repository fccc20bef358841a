#pragma once

// What a job does for `--max-error`.

#include "driver/workbench.h"
#include "equigraph/options.h"
#include "plan/plan.h"
#include "select/selector.h"

namespace equigraph {

/// The forms that suit the target and the options.
std::vector<Form> choose_forms(const Target& target, const OptimizeOptions& options);

/// The numbers of the workloads that came from the user's real inputs, with nothing drawn. Throws `InputError` if there
/// are none.
std::vector<std::size_t> real_workloads(const Workloads& workloads, const Workloads& real, const Graph& graph);

/// The time of a graph by the estimate, for a target that measures none.
Micros estimated_time(const Graph& graph, const Target& target, const std::vector<SizedWorkload>& workloads);

/// The search for precisions, with all that it needs.
class LoweringStage {
 public:
  /// All of them must outlive this.
  struct Parts {
    const OptimizeOptions& options;
    const Replayer& replay;
    Workbench& workbench;
    Target& target;
    Narrator& narrator;
  };
  LoweringStage(const Parts& parts, ErrorBudget budget, const std::vector<SizedWorkload>& workloads, const Plan& plan,
                Instant deadline);

  PrecisionSearch& search() { return search_; }
  /// Adds the precisions and their errors to a report that has its figures and its rewrites.
  void report_on(const Outcome& outcome, Report& report) const;

 private:
  ErrorBudget budget_;
  std::vector<Form> forms_;
  std::unique_ptr<Target> estimator_;
  PrecisionSearch search_;
};

/// The share of the original's time on this workload that lower precision could save at any error, beside these moves.
/// Layers that there is no time to price count for nothing.
double gain_at_any_error(const LoweringStage::Parts& parts, const Moves& moves, const SizedWorkload& workload,
                         Instant deadline);

}  // namespace equigraph
