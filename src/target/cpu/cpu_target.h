#pragma once

#include <memory>

#include "runtime/stage.h"
#include "target/target.h"

namespace equigraph {

/// ONNX Runtime's CPU provider. Its kernels are the nodes of the runtime's own optimized graph, layout reorders
/// included, timed in context by the runtime's profiler. `runtime` and `stage` must outlive it.
/// A model of more bytes than the processor's cache holds reads its weights from memory, and its kernels are timed so.
std::unique_ptr<Target> make_cpu_target(Runtime& runtime, Stage& stage, int threads, std::int64_t model_bytes);

/// Like `AMD EPYC`.
std::string processor_name();
/// Like `1 thread`.
std::string threads_text(int threads);

}  // namespace equigraph
