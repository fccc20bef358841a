#pragma once

// Fixtures for tests that run plans.

#include "support/testing.h"
#include "target/cuda/device.h"

namespace equigraph::testing {

enum class Place : std::uint8_t { host, test_double, gpu };

/// The test double of the plugin. It is built only where there is a CUDA Toolkit.
fs::path double_file();

/// Runs each test as `Host/...` on the interpreter, as `Double/...` on the plugin's test double, and as `Gpu/...` on
/// the first GPU. A device that is not there skips the test, but a missing GPU fails it if EQUIGRAPH_REQUIRE_GPU is
/// set.
class OnEachDevice : public ::testing::TestWithParam<Place> {
 protected:
  void SetUp() override;
  static std::unique_ptr<cuda::Device> open_device();
  cuda::Device& device() { return *device_; }

  /// Whether every node has a kernel, and the device gets ONNX Runtime's answers.
  ::testing::AssertionResult agrees(const fs::path& file, const Feed& feed);
  /// The same for a model in the syntax of `parse`, on drawn inputs.
  ::testing::AssertionResult agrees(const std::string& text, int opset = 17);

 private:
  std::unique_ptr<cuda::Device> device_;
};

/// The same without the interpreter.
class OnEachPlugin : public OnEachDevice {};

}  // namespace equigraph::testing
