#pragma once

#include "ir/tensor.h"

namespace equigraph {

/// Reads an array of numbers that `numpy.save` wrote. Throws `InputError`.
Tensor read_npy(const fs::path& file);

}  // namespace equigraph
