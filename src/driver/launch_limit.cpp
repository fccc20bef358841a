#include "driver/launch_limit.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/fail.h"

namespace equigraph {

LaunchLimit::LaunchLimit(const Target& target, const Model& original, const Reference& reference,
                         std::vector<SizedWorkload> workloads)
    : workloads_(std::move(workloads)),
      is_for_cuda_(!target.measures() && target.estimated_providers().size() == 1),
      is_converted_(reference.unconverted != nullptr),
      original_has_data_files_(original.external_data) {
  if (!is_for_cuda_) return;
  provider_ = target.estimated_providers()[0];
  if (workloads_.empty()) workloads_.emplace_back();
  const Model& as_it_came = reference.unconverted ? *reference.unconverted : original;
  const auto shapes = ShapeKnowledge::of(as_it_came.graph, *reference.file);
  for (const SizedWorkload& workload : workloads_) limits_.push_back(count_on(as_it_came.graph, workload, &shapes));
  if (&as_it_came == &original) return;
  std::set<std::string> lost = count_on(original.graph, workloads_[0]).without_kernel;
  for (const std::string& type : limits_[0].without_kernel) lost.erase(type);
  if (lost.empty()) return;
  fail<InputError>(
      "in opset {} ONNX Runtime's CUDA provider has no kernel for {}, and would copy the data to the CPU and back; ask "
      "for an older opset, or leave out --opset",
      original.graph.opset(), fmt::join(lost, ", "));
}

LaunchCount LaunchLimit::count_on(const Graph& graph, const SizedWorkload& workload,
                                  const ShapeKnowledge* shapes) const {
  return count_launches(graph, {provider_, workload.sizes, workload.conditions, shapes});
}

bool LaunchLimit::admits(const Graph& graph) const {
  for (std::size_t i = 0; i < limits_.size(); ++i) {
    if (count_on(graph, workloads_[i]).exceeds(limits_[i])) return false;
  }
  return true;
}

void LaunchLimit::report_on(const Graph& result, bool is_lowered, Report& report) const {
  if (!is_for_cuda_) return;
  const bool is_within = is_lowered || admits(result);
  if (is_converted_ && !is_within) {
    fail<InputError>(
        "in opset {} the model takes more launches or transfers on the CUDA provider than it came with, and no rewrite "
        "makes up for that; leave out --opset",
        result.opset());
  }
  const LaunchCount count = is_within || original_has_data_files_ ? count_on(result, workloads_[0]) : limits_[0];
  report.original.launches = limits_[0].launches;
  report.original.transfers = limits_[0].transfers;
  report.optimized.launches = count.launches;
  report.optimized.transfers = count.transfers;
  report.can_be_captured = count.capture_obstacle.empty();
  report.notes.emplace_back("Launches and transfers are estimated counts for ONNX Runtime's CUDA provider, not times.");
  report.notes.push_back(count.capture_obstacle.empty()
                             ? "With fixed input shapes, the result can be captured as a CUDA graph."
                             : "The result cannot be captured as a CUDA graph: " + count.capture_obstacle + ".");
}

}  // namespace equigraph
