#pragma once

#include "driver/opset.h"
#include "equigraph/report.h"
#include "search/move_pricer.h"
#include "target/static/launch_count.h"

namespace equigraph {

/// On `static-cuda`, no result may take more launches or transfers than the model came with. On any other target, this
/// admits everything and reports nothing.
class LaunchLimit {
 public:
  /// The model in its own opset sets the limit. This throws `InputError` if the opset that the
  /// user asked for leaves an operator without a kernel.
  LaunchLimit(const Target& target, const Model& original, const Reference& reference,
              std::vector<SizedWorkload> workloads);

  /// Whether the graph is within the limit on every workload.
  bool admits(const Graph& graph) const;
  /// Adds the counts on the first workload, and whether the result can be captured as a CUDA graph.
  /// A result over the limit is the original in our spelling, for which a copy of the input is written where one will
  /// do. Throws `InputError` if the cause is a conversion. The limit does not hold for lower precision, whose casts are
  /// launches.
  void report_on(const Graph& result, bool is_lowered, Report& report) const;

 private:
  LaunchCount count_on(const Graph& graph, const SizedWorkload& workload, const ShapeKnowledge* shapes = nullptr) const;

  KnownProvider provider_ = KnownProvider::cuda;
  std::vector<SizedWorkload> workloads_;
  std::vector<LaunchCount> limits_;  ///< For each workload, or empty.
  bool is_for_cuda_, is_converted_, original_has_data_files_;
};

}  // namespace equigraph
