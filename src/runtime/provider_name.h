#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace equigraph {

/// A provider's name as users write it: `CUDAExecutionProvider` and `Cuda` are both `cuda`.
inline std::string short_provider_name(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name.substr(0, name.find("executionprovider"));
}

}  // namespace equigraph
