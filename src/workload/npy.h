#pragma once

#include "ir/tensor.h"

namespace equigraph {

/// Reads an array of numbers or strings that `numpy.save` wrote. Throws `InputError`.
Tensor read_npy(const fs::path& file);

/// Reads the arrays that `numpy.savez` or `numpy.savez_compressed` wrote, by name. Throws `InputError`.
Feed read_npz(const fs::path& file);

}  // namespace equigraph
