#pragma once

#include "ops/op.h"

namespace equigraph {

/// ConvInteger and MatMulInteger.
std::vector<Op> integer_ops();

}  // namespace equigraph
