#pragma once

// Read before cuda/kernels.cu, this lets the host's compiler take that file as it is.

#include <cstring>

#include "cuda_double/own_kernels.h"
#include "cuda_double/threads.h"

#undef __shared__
#define __shared__ static  // Blocks run one after another.
#define blockIdx equigraph::testing::block_index
#define threadIdx equigraph::testing::thread_index
#define __syncthreads equigraph::testing::barrier
// The host cannot call a function by its address alone. The launch's `record` tells the type of its argument.
#define cudaLaunchKernel(...) equigraph::testing::launch_own_kernel(record, __VA_ARGS__)

template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, int distance) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = equigraph::testing::shuffle(bits, threadIdx.x % 32 ^ distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}
