#pragma once

// Timing whole models.

#include <vector>

#include "equigraph/report.h"
#include "target/statistics.h"
#include "target/target.h"

namespace equigraph {

/// Of one or two models on one workload.
struct Timing {
  std::vector<Micros> latencies;  ///< Of each model. They are in the ratio of the speed-up.
  Interval speedup;               ///< The first model's time over the last one's.
};

struct Timings {
  std::vector<Timing> workloads;
  Interval speedup;                              ///< The geometric mean over the workloads.
  std::vector<std::optional<int>> nodes_on_cpu;  ///< Of each model.
  Speed speed = Speed::same;                     ///< Of the last model beside the first.
};

/// Times one or two models for about `duration`, taking turns, and loading them afresh several times: two loads of one
/// file can differ by several percent, so the interval is taken over loads, or over rounds if a run is slow. While the
/// last model only seems faster or slower, it goes on for up to `overtime` more. Throws `CannotRun`.
Timings time_models(Target& target, const std::vector<fs::path>& models, std::span<const Feed> feeds, Seconds duration,
                    Seconds overtime = {});

/// The least that `time_models` takes for two models like this one. `run` is the sum over the workloads.
Seconds shortest_timing(Seconds load, Seconds run);

/// Each model's kernels on a feed, in order, with their times. Those that the target cannot time are left out. With no
/// feed, the models are windows, and run on any values and weights.
std::vector<std::vector<KernelTime>> time_kernels(Target& target, const std::vector<const Model*>& models,
                                                  const Feed& feed = {});

Platform platform_of(const Target& target);

}  // namespace equigraph
