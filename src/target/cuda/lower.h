#pragma once

#include "runtime/stage.h"
#include "target/cuda/plan.h"

namespace equigraph::cuda {

struct Lowered {
  Model model;
  int transfers = 0;  ///< Between the host and the GPU, around the nodes that are left to the CPU.
};

/// The graph that ONNX Runtime's CUDA provider runs for a model's file, if `runtime` is on that provider. Otherwise it
/// is as near to that as the CPU provider can say. Throws `CannotRun`.
Lowered lower_for_cuda(Runtime& runtime, Stage& stage, const fs::path& file);

/// A model's file with the feed's sizes as its sample sizes.
Model import_for(const fs::path& file, const Feed& feed);

}  // namespace equigraph::cuda
