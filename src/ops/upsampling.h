#pragma once

#include "ops/op.h"

namespace equigraph {

/// ConvTranspose and DepthToSpace.
std::vector<Op> upsampling_ops();

}  // namespace equigraph
