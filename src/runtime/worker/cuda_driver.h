#pragma once

// What ONNX Runtime has no call for, asked of NVIDIA's driver.

#include <string>

namespace equigraph::cuda_driver {

/// Empty if the driver does not say.
std::string device_name(int number);

/// After an illegal address or a failed launch, every later CUDA call in this process fails.
bool has_lost_device();

/// Throws if the copy fails.
std::string read(const void* device_memory, std::size_t bytes);

}  // namespace equigraph::cuda_driver
