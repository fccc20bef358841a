#include "driver/reporting.h"

#include <array>

#include "driver/summary.h"
#include "support/fail.h"

namespace equigraph {

void add_figures(const Outcome& outcome, const Workloads& workloads, const Baseline& baseline, Report& report) {
  const fs::path destination = report.optimized.file;
  report.optimized = summary_of(outcome.file);
  report.optimized.file = destination;
  report.notes = outcome.finding.notes;
  const auto& errors = outcome.finding.errors;
  for (const auto& [workload, error] : errors) report.max_error = std::max(report.max_error.value_or(0), error);
  for (std::size_t i = 0; i < workloads.size() && workloads[i].is_timed; ++i) {
    WorkloadReport& entry = report.workloads.emplace_back(WorkloadReport{workloads[i].name});
    for (const auto& [name, tensor] : workloads[i].feed) entry.shapes[name] = tensor.dims();
    if (errors.contains(i)) entry.max_error = errors.at(i);
  }
  if (!outcome.timings) return;
  for (std::size_t i = 0; i < baseline.workloads.size(); ++i) {
    const Timing& timing = outcome.timings->workloads[i];
    WorkloadReport& entry = report.workloads.at(baseline.workloads[i]);
    entry.speedup = timing.speedup;
    entry.original_ms = timing.latencies[0].count() / 1000;
    entry.optimized_ms = timing.latencies[1].count() / 1000;
  }
  const WorkloadReport& first = report.workloads.at(baseline.workloads[0]);
  report.speedup = first.speedup;
  report.original.latency_ms = first.original_ms;
  report.optimized.latency_ms = first.optimized_ms;
  report.original.nodes_on_cpu = outcome.timings->nodes_on_cpu[0];
  report.optimized.nodes_on_cpu = outcome.timings->nodes_on_cpu[1];
}

void add_rejections(const Rejections& rejected, Report& report) {
  constexpr std::array reasons{"slower", "size", "precision", "mismatch", "runtime", "outliers"};
  for (const auto& [key, sites] : rejected)
    report.rejected.push_back({key.first, reasons.at(static_cast<std::size_t>(key.second)), sites});
}

std::string unmet_gate(const Report& report, bool is_checked, const OptimizeOptions& options) {
  if (options.require_check && !is_checked) return "the result could not be checked, which --require-check asks for";
  if (!options.min_speedup) return "";
  if (!report.speedup) return "no speed-up was measured, which --min-speedup asks for";
  if (report.speedup->low >= *options.min_speedup) return "";
  return fmt::format("the speed-up is {:.3f}x and may be as low as {:.3f}x, and --min-speedup asks for {:g}",
                     report.speedup->median, report.speedup->low, *options.min_speedup);
}

}  // namespace equigraph
