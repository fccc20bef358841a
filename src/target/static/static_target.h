#pragma once

#include <memory>

#include "target/target.h"

namespace equigraph {

/// Estimates for no device in particular: a move must pay on both the CPU provider and the CUDA provider.
std::unique_ptr<Target> make_static_target();

/// Estimates for the CUDA provider of a release of the runtime. It needs no GPU, and no GPU build of that.
std::unique_ptr<Target> make_static_cuda_target(const std::string& release);

}  // namespace equigraph
