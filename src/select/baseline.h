#pragma once

#include "check/checker.h"
#include "support/narrator.h"
#include "target/target.h"

namespace equigraph {

/// The original as it runs on the target: what every result is timed against.
struct Baseline {
  StagedModel file;
  std::vector<std::size_t> workloads{};  ///< Those that are timed, by their number. Empty if none can be.
  std::vector<Feed> feeds{};             ///< One for each of those...
  std::vector<Micros> latencies{};       ///< ...and roughly how long a run takes.
  Seconds load{};

  bool is_timed() const { return !workloads.empty(); }
};

/// Loads and runs the original on the target. If that has kernels of its own, `checker` checks there from now on. The
/// user is told of each workload that cannot be timed, and why.
Baseline measure_baseline(Target& target, StagedModel file, const Workloads& workloads, Checker& checker,
                          Narrator& narrator);

}  // namespace equigraph
