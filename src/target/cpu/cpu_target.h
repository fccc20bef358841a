#pragma once

#include <memory>

#include "runtime/stage.h"
#include "target/target.h"

namespace equigraph {

/// ONNX Runtime's CPU provider. Its kernels are the nodes of the runtime's own optimized graph, layout reorders
/// included, timed in context by the runtime's profiler. `runtime` and `stage` must outlive it.
std::unique_ptr<Target> make_cpu_target(Runtime& runtime, Stage& stage, int threads);

}  // namespace equigraph
