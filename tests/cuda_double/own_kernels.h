#pragma once

#include <cuda_runtime_api.h>

#include "target/cuda/launch.h"

namespace equigraph::testing {

/// `cudaLaunchKernel` for a kernel whose arguments are a record of the same type as `kind`, and `Addresses`.
cudaError_t launch_own_kernel(const cuda::OwnKernel& kind, const void* kernel, dim3 grid, dim3 block, void** arguments,
                              std::size_t shared_bytes, cudaStream_t stream);

}  // namespace equigraph::testing
