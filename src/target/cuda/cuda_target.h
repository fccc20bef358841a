#pragma once

#include <memory>

#include "equigraph/options.h"
#include "runtime/stage.h"
#include "target/target.h"

namespace equigraph {

/// The `cuda` target on GPU number `options.device`. Where no GPU works, it quickly throws a `DeviceError` that says
/// why.
std::unique_ptr<Target> make_cuda_target(Runtime& runtime, Stage& stage, const RunOptions& options);

}  // namespace equigraph
