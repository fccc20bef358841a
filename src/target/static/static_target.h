#pragma once

#include <memory>

#include "target/target.h"

namespace equigraph {

/// Estimates for no device in particular: a move must pay on both the CPU provider and the CUDA provider.
std::unique_ptr<Target> make_static_target();

/// Estimates for the CUDA provider. It needs no GPU, and no GPU build of the runtime.
std::unique_ptr<Target> make_static_cuda_target();

}  // namespace equigraph
