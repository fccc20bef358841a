#pragma once

#include <memory>

#include "equigraph/options.h"
#include "runtime/stage.h"
#include "target/target.h"

namespace equigraph {

namespace cuda {
class Device;
}

/// The `cuda` target on GPU number `options.device`. Where no GPU works, it quickly throws a `DeviceError` that says
/// why. The target outlives what it loads.
std::unique_ptr<Target> make_cuda_target(Runtime& runtime, Stage& stage, const RunOptions& options);

/// The same on any device.
std::unique_ptr<Target> make_cuda_target(Runtime& runtime, Stage& stage, const RunOptions& options,
                                         std::unique_ptr<cuda::Device> device);

}  // namespace equigraph
