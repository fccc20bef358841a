#pragma once

#include <cuda_runtime_api.h>

#include "target/cuda/launch.h"

namespace equigraph::cuda {

/// Launches one of our own kernels, and returns the launch's status.
cudaError_t launch(const OwnKernel& kernel, const Addresses& addresses, cudaStream_t stream);

}  // namespace equigraph::cuda
