#pragma once

#include "runtime/stage.h"
#include "target/cuda/plan.h"

namespace equigraph::cuda {

/// The graph that ONNX Runtime's CUDA provider would run for a model's file, as nearly as its CPU provider can say.
/// Throws `CannotRun`.
Model lower_for_cuda(Runtime& runtime, Stage& stage, const fs::path& file);

/// A model's file with the feed's sizes as its sample sizes.
Model import_for(const fs::path& file, const Feed& feed);

}  // namespace equigraph::cuda
