#include "cuda/devices.h"

#include "check/feed.h"
#include "cuda/host_device.h"
#include "target/cuda/audit.h"

namespace equigraph::testing {

fs::path double_file() { return program_folder() / "libequigraph_cuda_double.so"; }

std::unique_ptr<cuda::Device> OnEachDevice::open_device() {
  if (GetParam() == Place::host) return std::make_unique<HostDevice>();
  return GetParam() == Place::gpu ? cuda::open_gpu(0) : cuda::open_gpu(0, double_file());
}

void OnEachDevice::SetUp() {
  try {
    device_ = open_device();
    if (GetParam() == Place::gpu && device_->name().find("double") != std::string::npos)
      throw DeviceError("EQUIGRAPH_CUDA_PLUGIN names the test double, which is not a GPU");
  } catch (const DeviceError& error) {
    const bool is_required =
        GetParam() == Place::gpu ? std::getenv("EQUIGRAPH_REQUIRE_GPU") != nullptr : fs::exists(double_file());
    if (is_required) FAIL() << error.what();
    GTEST_SKIP() << error.what();
  }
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

INSTANTIATE_TEST_SUITE_P(Host, OnEachDevice, ::testing::Values(Place::host));
INSTANTIATE_TEST_SUITE_P(Double, OnEachDevice, ::testing::Values(Place::test_double));
INSTANTIATE_TEST_SUITE_P(Gpu, OnEachDevice, ::testing::Values(Place::gpu));
INSTANTIATE_TEST_SUITE_P(Double, OnEachPlugin, ::testing::Values(Place::test_double));
INSTANTIATE_TEST_SUITE_P(Gpu, OnEachPlugin, ::testing::Values(Place::gpu));

}  // namespace equigraph::testing
