#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace equigraph {

/// The execution providers whose optimizer and kernels the estimate knows. The CUDA provider is known as it is in ONNX
/// Runtime 1.32, and as it is in 1.26, the last release for CUDA 12.
enum class KnownProvider : std::uint8_t { cpu, cuda, older_cuda };

/// The one that stands for the CUDA provider of a release, like `1.26.0`.
inline KnownProvider cuda_provider_of(const std::string& release) {
  constexpr long last_for_cuda_12 = 26;
  const bool is_older = release.starts_with("1.") && std::strtol(release.c_str() + 2, nullptr, 10) <= last_for_cuda_12;
  return is_older ? KnownProvider::older_cuda : KnownProvider::cuda;
}

}  // namespace equigraph
