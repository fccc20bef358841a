#pragma once

// Placing a plan's buffers in a device's memory.

#include "target/cuda/device.h"
#include "target/cuda/plan.h"

namespace equigraph::cuda {

/// One step by itself, for timing: on its constants, and on noise in place of what other steps compute.
Image isolate(const Plan& plan, const Step& step);

/// A whole plan on a device, with fixed inputs. Buffers that are not needed at the same time share memory.
class LoadedPlan {
 public:
  /// Throws `CannotRun` if a node has no kernel.
  LoadedPlan(Device& device, const Plan& plan, const Feed& feed, Mode mode);

  Outputs run();
  Micros latency(int runs) { return program_->latency(runs); }

 private:
  std::vector<NamedOperand> outputs_;
  std::vector<std::int64_t> offsets_;
  std::unique_ptr<Program> program_;
};

}  // namespace equigraph::cuda
