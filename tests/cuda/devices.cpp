#include "cuda/devices.h"

#include "check/feed.h"
#include "cuda/host_device.h"
#include "target/cuda/audit.h"

namespace equigraph::testing {
namespace {

/// Opened once, and never closed: at exit, CUDA may be gone before a static is destroyed.
cuda::Device& gpu() {
  static cuda::Device* const opened = cuda::open_gpu(0).release();
  return *opened;
}

}  // namespace

void OnGpu::SetUp() {
  try {
    gpu();
  } catch (const DeviceError& error) {
    if (std::getenv("EQUIGRAPH_REQUIRE_GPU")) FAIL() << error.what();
    GTEST_SKIP() << error.what();
  }
}

cuda::Device& OnGpu::device() { return gpu(); }

void OnEachDevice::SetUp() {
  if (GetParam()) OnGpu::SetUp();
}

cuda::Device& OnEachDevice::device() {
  static HostDevice host;
  return GetParam() ? gpu() : host;
}

::testing::AssertionResult OnEachDevice::agrees(const fs::path& file, const Feed& feed) {
  try {
    const std::vector<std::string> notes = cuda::audit(device(), runtime(), stage(), file, feed);
    return notes.empty() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << notes.front();
  } catch (const DeviceError& error) {
    return ::testing::AssertionFailure() << error.what();
  }
}

::testing::AssertionResult OnEachDevice::agrees(const std::string& text, int opset) {
  const Model model = parse(text, opset);
  return agrees(*stage().write(model), draw_feed(model.graph)) << "\n" << text;
}

INSTANTIATE_TEST_SUITE_P(Host, OnEachDevice, ::testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Gpu, OnEachDevice, ::testing::Values(true));

}  // namespace equigraph::testing
