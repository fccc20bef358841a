// The test double itself: its clock, its rounding, the rules that it enforces, and the failures that it injects.

#include <gmock/gmock.h>

#include <cstdlib>

#include "check/feed.h"
#include "cuda/devices.h"
#include "target/cuda/image.h"

namespace equigraph::testing {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::ThrowsMessage;

class CudaDouble : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fs::exists(double_file())) GTEST_SKIP() << "the double is not built";
  }

  static std::unique_ptr<cuda::Device> open() { return cuda::open_gpu(0, double_file()); }
  static std::unique_ptr<cuda::Device> open_with(const char* fault, const char* value) {
    setenv(fault, value, 1);
    auto device = open();
    unsetenv(fault);
    return device;
  }

  static cuda::LoadedPlan load(cuda::Device& device, const Model& model, cuda::Mode mode = {}) {
    return {device, cuda::make_plan(model.graph, model.graph), draw_feed(model.graph), mode};
  }

  /// The largest error over the largest output.
  static double error_of(cuda::Device& device, const Model& model, cuda::Mode mode = {}) {
    const auto want = run(model, draw_feed(model.graph)).at(0).parts.at(0).values<double>();
    const auto got = load(device, model, mode).run().at(0).parts.at(0).values<double>();
    double error = 0, largest = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
      error = cuda::larger(error, std::abs(want[i] - got.at(i)));
      largest = std::max(largest, std::abs(want[i]));
    }
    return error / largest;
  }

  const Model convolution = parse("(float[1,32,8,8] x, float[32,32,3,3] w) => (y) { y = Conv(x, w) }");
  const Model product = parse("(float[8,64] x, float[64,24] w) => (y) { y = MatMul(x, w) }");
};

/// Copies 16 units of 16 bytes between two offsets of a 1,024-byte image.
cuda::Image copying(std::int64_t to, std::int64_t from) {
  const cuda::Copy copy{.unit = 16, .count = 16, .first = 0, .walk = {.rank = 1, .extents = {16}, .strides = {{1}}}};
  return {.bytes = 1024, .launches = {{cuda::OwnKernel(copy), {to, from}}}};
}

TEST_F(CudaDouble, ItsNameSaysWhatItIs) { EXPECT_THAT(open()->name(), HasSubstr("double")); }

TEST_F(CudaDouble, ItsClockRepeatsAndCountsLaunchesAndWork) {
  const auto device = open();
  const auto latency = [&](const std::string& text) { return load(*device, parse(text)).latency(3).count(); };
  const double one = latency("(float[8] x) => (y) { y = Relu(x) }");
  EXPECT_NEAR(latency("(float[8] x) => (y) { y = Relu(x) }"), one, 1e-3);
  EXPECT_GT(latency("(float[8] x) => (y) { r = Relu(x) y = Neg(r) }"), one + 1);
  EXPECT_GT(latency("(float[1024,1024] x) => (y) { y = Relu(x) }"), one + 1);
}

TEST_F(CudaDouble, Tf32RoundsProductsAndDenseConvolutionsOnlyWhereItIsAllowed) {
  const auto device = open();
  for (const Model* model : {&convolution, &product}) {
    EXPECT_LT(error_of(*device, *model, {.tuned = true}), 1e-5);
    EXPECT_THAT(error_of(*device, *model, {.tuned = true, .tf32 = true}),
                AllOf(::testing::Gt(5e-5), ::testing::Lt(1e-3)));
  }
  const Model depthwise = parse("(float[1,8,8,8] x, float[8,1,3,3] w) => (y) { y = Conv<group=8>(x, w) }");
  EXPECT_LT(error_of(*device, depthwise, {.tuned = true, .tf32 = true}), 1e-5);
}

TEST_F(CudaDouble, WorkThatIsPutOffStillAddsUp) {
  constexpr int runs = 3000;
  const auto device = open();
  const auto program = device->load({.bytes = 512,
                                     .contents = {{256, Tensor::scalar(DataType::f32, 1)}},
                                     .launches = {{cuda::AddBias{{DataType::f32, 1, 1, 1}}, {0, 256}}}},
                                    {});
  program->latency(runs);
  EXPECT_EQ(program->read(0, 4), Tensor::scalar(DataType::f32, 1 + runs).bytes());  // Loading runs it once.
}

TEST_F(CudaDouble, ABrokenRuleLosesTheDeviceAndIsNamed) {
  EXPECT_NO_THROW(open()->load(copying(0, 256), {}));
  EXPECT_THAT([&] { open()->load(copying(0, 260), {}); }, ThrowsMessage<DeviceError>(HasSubstr("is aligned")));
  EXPECT_THAT([&] { open()->load(copying(0, 128), {}); }, ThrowsMessage<DeviceError>(HasSubstr("overlaps")));
  EXPECT_THAT([&] { open()->load(copying(0, 1040), {}); }, ThrowsMessage<DeviceError>(HasSubstr("inside allocated")));
}

TEST_F(CudaDouble, ARefusedShapeLeavesOthersRunning) {
  for (const bool tuned : {false, true}) {
    auto device = open_with("EQUIGRAPH_DOUBLE_REFUSE", "convolution input=1x32x8x8 filter=32x32x3x3");
    EXPECT_THROW(load(*device, convolution, {.tuned = tuned}), CannotRun);
    EXPECT_LT(error_of(*device, product, {.tuned = tuned}), 1e-5);
    device = open_with("EQUIGRAPH_DOUBLE_REFUSE", "product rows=8 inner=64 columns=24");
    EXPECT_THROW(load(*device, product, {.tuned = tuned}), CannotRun);
    EXPECT_LT(error_of(*device, convolution, {.tuned = tuned}), 1e-5);
  }
}

TEST_F(CudaDouble, MemoryThatRanOutComesBack) {
  const auto device = open_with("EQUIGRAPH_DOUBLE_MEMORY", "1000000");
  auto first = device->load({.bytes = 600'000}, {});
  EXPECT_THAT([&] { device->load({.bytes = 600'000}, {}); }, ThrowsMessage<CannotRun>(HasSubstr("out of memory")));
  first.reset();
  EXPECT_NO_THROW(device->load({.bytes = 600'000}, {}));
}

TEST_F(CudaDouble, ADeviceThatIsLostAtAnyLaunchIsReportedAsLost) {
  for (int launches = 0; launches < 400; launches += 1 + launches / 4) {
    const auto device = open_with("EQUIGRAPH_DOUBLE_LOST_AFTER", std::to_string(launches).c_str());
    EXPECT_THAT([&] { load(*device, convolution, {.tuned = true, .cuda_graph = true}).latency(400); },
                ThrowsMessage<DeviceError>(HasSubstr("the GPU is lost")))
        << launches;
  }
}

}  // namespace
}  // namespace equigraph::testing
