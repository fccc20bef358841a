#pragma once

// Fixtures for tests that run plans.

#include "support/testing.h"
#include "target/cuda/device.h"

namespace equigraph::testing {

/// The first GPU. Without one, the test is skipped, or fails if EQUIGRAPH_REQUIRE_GPU is set.
class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override;
  virtual cuda::Device& device();
};

/// Runs each test twice: as `Host/...` on the interpreter, and as `Gpu/...`.
class OnEachDevice : public OnGpu, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override;
  cuda::Device& device() override;

  /// Whether every node has a kernel, and the device gets ONNX Runtime's answers.
  ::testing::AssertionResult agrees(const fs::path& file, const Feed& feed);
  /// The same for a model in the syntax of `parse`, on drawn inputs.
  ::testing::AssertionResult agrees(const std::string& text, int opset = 17);
};

}  // namespace equigraph::testing
