#pragma once

#include "target/cuda/device.h"

namespace equigraph::testing {

/// Runs launch records on the host: our own kernels by their own code, and library calls by naive loops that follow the
/// libraries' documented conventions and throw at what those forbid. It yields no time: asking throws `CannotRun`.
class HostDevice : public cuda::Device {
 public:
  std::string name() const override { return "the host interpreter"; }
  std::string libraries() const override { return "no libraries"; }
  std::unique_ptr<cuda::Program> load(const cuda::Image& image, cuda::Mode mode) override;
};

}  // namespace equigraph::testing
