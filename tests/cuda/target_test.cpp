// What the cuda target does around its device, on the host interpreter.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <random>

#include "check/feed.h"
#include "cuda/host_device.h"
#include "support/testing.h"
#include "target/cuda/cuda_target.h"
#include "target/cuda/image.h"

namespace equigraph::testing {
namespace {

using ::testing::AllOf, ::testing::ElementsAre, ::testing::Field, ::testing::HasSubstr, ::testing::IsEmpty,
    ::testing::ThrowsMessage;

/// Lets a test see, change or refuse each image before it is loaded.
class WatchedDevice : public HostDevice {
 public:
  using Watcher = std::function<void(cuda::Image&, cuda::Mode)>;
  explicit WatchedDevice(Watcher watcher) : watcher_(std::move(watcher)) {}

  std::unique_ptr<cuda::Program> load(const cuda::Image& image, cuda::Mode mode) override {
    cuda::Image seen = image;
    watcher_(seen, mode);
    return HostDevice::load(seen, mode);
  }

 private:
  Watcher watcher_;
};

std::unique_ptr<Target> target(WatchedDevice::Watcher watcher = [](auto&&...) {}, const RunOptions& options = {}) {
  return make_cuda_target(runtime(), stage(), options, std::make_unique<WatchedDevice>(std::move(watcher)));
}

std::vector<std::string> kernel_types(const Model& model) {
  std::vector<std::string> types;
  for (const Kernel& kernel : target()->lower(model)) types.push_back(kernel.op_type);
  return types;
}

KernelTimes time_all(Target& target, const Model& model) {
  std::set<std::string> wanted;
  for (const Kernel& kernel : target.lower(model)) wanted.insert(kernel.signature);
  return target.time(std::array{&model}, wanted);
}

Model small_network() {
  return parse(R"((float[1,4,6,6] x, float[4,4,3,3] w, float[4] wp) => (float[1,4,4,4] y) {
    c = Conv(x, w) n = BatchNormalization(c, wp, wp, wp, wp) r = Relu(n) y = Tanh(r) })");
}

TEST(CudaTarget, LowersThroughTheRuntimesOptimizerWithoutItsCpuFusions) {
  EXPECT_THAT(kernel_types(small_network()), ElementsAre("Conv", "Relu", "Tanh"));
  EXPECT_THAT(kernel_types(parse(R"((float[2,4] x, float[4,4] w, float[4] wb) => (float[2,4] y) {
                p = MatMul(x, w) s = Add(p, wb) y = Relu(s) })")),
              ElementsAre("Gemm", "Relu"));
}

TEST(CudaTarget, CopiesAreKernelsAndReshapesAreNot) {
  EXPECT_THAT(kernel_types(parse(R"((float[2,3,4] x) => (y) {
                f = Flatten(x) a, b = Split<axis=1>(f) c = Concat<axis=0>(a, b) y = Transpose(c) })")),
              ElementsAre("Split", "Concat", "Transpose"));
}

TEST(CudaTarget, KernelsHaveOneSignatureIfTheyDoTheSameWork) {
  const auto kernels = target()->lower(parse(R"((float[n,4,6,6] x, float[4,4,1,1] w1, float[4,4,1,1] w2) => (y) {
    a = Conv(x, w1) b = Conv(a, w2) y = Conv<strides=[2,2]>(b, w1) })"));
  ASSERT_THAT(kernels, ElementsAre(Field(&Kernel::value, "a"), Field(&Kernel::value, "b"), Field(&Kernel::value, "y")));
  EXPECT_EQ(kernels[0].signature, kernels[1].signature);
  EXPECT_NE(kernels[1].signature, kernels[2].signature);
}

TEST(CudaTarget, AFusedKernelLeadsBackToAValueOfTheModel) {
  EXPECT_THAT(target()->lower(parse(R"((float[2,3,4] x, float[4,5] w, float[5] wb) => (float[2,3,5] y) {
                p = MatMul(x, w) y = Add(p, wb) })")),
              ElementsAre(Field(&Kernel::value, "y")));
}

TEST(CudaTarget, Float16IsNotWidened) {
  const auto kernels = target()->lower(
      parse("(float16[1,4,6,6] x, float16[4,4,3,3] k) => (float16[1,4,4,4] y) { c = Conv(x, k) y = Sigmoid(c) }"));
  const auto is_half = Field(&Kernel::signature, AllOf(HasSubstr("float16"), Not(HasSubstr("float32"))));
  EXPECT_THAT(kernels, ElementsAre(is_half, is_half));
}

TEST(CudaTarget, HardSwishIsOneKernel) {
  for (const std::string type : {"float", "float16"}) {
    EXPECT_THAT(kernel_types(parse("(" + type + "[8] x) => (y) { a = HardSwish(x) b = HardSwish(a) y = Tanh(b) }")),
                ElementsAre("HardSwish", "HardSwish", "Tanh"));
  }
  EXPECT_THAT(kernel_types(parse("(float[8] x) => (y) { a = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, a) }")),
              ElementsAre("HardSigmoid", "Mul"));
}

TEST(CudaTarget, GemmsBiasCostsAProductAsOnTheProvider) {
  const auto launches = [](const std::string& bias) {
    const Model model = parse("(float[2,4] x, float[4,3] w, float" + bias + " wb) => (y) { y = Gemm(x, w, wb) }");
    return cuda::make_plan(model.graph, model.graph).steps.at(0).launches;
  };
  const auto product = Field(&cuda::Launch::work, ::testing::VariantWith<cuda::Product>(::testing::_));
  EXPECT_THAT(launches("[3]"), ElementsAre(product, product));
  EXPECT_THAT(launches("[2,1]"), ElementsAre(product, product));
  EXPECT_THAT(launches("[2,3]"), ElementsAre(product));
}

TEST(CudaTarget, AnOperatorWithoutAKernelIsNamedAndTheRestIsPriced) {
  const Model model = parse("(float[n,3] x) => (y) { a = Exp(x) b = Hardmax(a) y = Tanh(b) }");
  EXPECT_THAT(kernel_types(model), ElementsAre("Exp", "Hardmax", "Tanh"));
  int loaded = 0;
  const auto counting = target([&](auto&&...) { ++loaded; });
  time_all(*counting, model);
  EXPECT_EQ(loaded, 2);
  const StagedModel file = stage().write(model);
  const Feed feed = draw_feed(model.graph);
  EXPECT_THAT(counting->admit(*file, feed), ElementsAre(HasSubstr("Hardmax has no CUDA kernel")));
  EXPECT_THAT([&] { counting->load(*file, feed); }, ThrowsMessage<CannotRun>(HasSubstr("Hardmax")));
}

TEST(CudaTarget, AKernelThatRunsOutOfMemoryIsSkipped) {
  int asked = 0;
  const auto full = target([&](auto&&...) { throw CannotRun("out of memory " + std::to_string(++asked)); });
  EXPECT_THAT(time_all(*full, small_network()), IsEmpty());
  EXPECT_EQ(asked, 3);
}

TEST(CudaTarget, AdmissionNamesANodeThatALibraryRefuses) {
  const Model model = small_network();
  const auto refusing = target([](cuda::Image& image, cuda::Mode) {
    if (std::holds_alternative<cuda::Convolution>(image.launches[0].work)) throw CannotRun("not supported");
  });
  EXPECT_THAT(refusing->admit(*stage().write(model), draw_feed(model.graph)),
              ElementsAre(AllOf(HasSubstr("Conv(float32[1,4,6,6]"), HasSubstr("no CUDA kernel: not supported"))));
}

TEST(CudaTarget, ReductionsGoToCudnnWhereTheRuntimeSendsThem) {
  const auto goes_to_cudnn = [](const std::string& node) {
    const Model model = parse("(float[2,3,1,5] x) => (y) { y = " + node + "(x) }", 11);
    return std::holds_alternative<cuda::TensorReduce>(
        cuda::make_plan(model.graph, model.graph).steps.at(0).launches.at(0).work);
  };
  for (const char* node : {"ReduceMax<axes=[3]>", "ReduceMin", "ReduceSum<axes=[1]>", "ReduceMean<axes=[0,3]>"})
    EXPECT_TRUE(goes_to_cudnn(node)) << node;
  for (const char* node : {"ReduceMax<axes=[2]>", "ReduceSum", "ReduceSum<axes=[0]>", "ReduceMean<axes=[1,3]>"})
    EXPECT_FALSE(goes_to_cudnn(node)) << node;
}

TEST(CudaTarget, ALostDeviceIsNotSkipped) {
  const auto lost = target([](auto&&...) { throw DeviceError("the GPU is lost"); });
  EXPECT_THAT([&] { time_all(*lost, small_network()); }, ThrowsMessage<DeviceError>(HasSubstr("lost")));
}

TEST(CudaTarget, AdmissionNamesTheFirstNodeThatDiffers) {
  const Model model = small_network();
  const StagedModel file = stage().write(model);
  EXPECT_THAT(target()->admit(*file, draw_feed(model.graph)), IsEmpty());
  const auto faulty = target([](cuda::Image& image, cuda::Mode) {
    for (cuda::Launch& launch : image.launches) {
      auto* map = std::get_if<cuda::Map>(std::get_if<cuda::OwnKernel>(&launch.work));
      if (map && map->formula == cuda::Formula::relu) map->formula = cuda::Formula::abs;
    }
  });
  EXPECT_THAT([&] { faulty->admit(*file, draw_feed(model.graph)); },
              ThrowsMessage<DeviceError>(AllOf(HasSubstr("first differ at 'r'"), HasSubstr("Relu"))));
}

TEST(CudaTarget, AdmissionBlamesNoNodeForFloat16Rounding) {
  const Model model = parse(R"((float16[64] x) => (float16[64] y) {
    k = Constant<value = float {500.0}>() big = Cast<to=10>(k)
    a = Sigmoid(x) b = Mul(a, big) c = Tanh(x) d = Add(b, c) y = Sub(d, b) })");
  EXPECT_THAT(target()->admit(*stage().write(model), draw_feed(model.graph)), ElementsAre(HasSubstr("rounding")));
}

TEST(CudaTarget, TimesTunedWithTf32AndChecksWithNeither) {
  const Model model = small_network();
  const StagedModel file = stage().write(model);
  const Feed feed = draw_feed(model.graph);
  std::vector<bool> tf32, tuned;
  const auto watched = target([&](cuda::Image&, cuda::Mode mode) {
    tf32.push_back(mode.tf32);
    tuned.push_back(mode.tuned);
  });
  watched->admit(*file, feed);
  EXPECT_TRUE(difference(run(model, feed), watched->load(*file, feed)->run()).agrees());
  time_all(*watched, model);
  EXPECT_THAT(tf32, ElementsAre(false, true, false, true, true, true));
  EXPECT_EQ(tuned, tf32);
}

TEST(CudaTarget, PrecisionAndLaunchModeArePartOfTheIdentity) {
  const auto settings = [](const RunOptions& options) { return target({}, options)->identity().settings; };
  EXPECT_EQ(settings({}), "TF32 on, eager launches");
  EXPECT_EQ(settings({.tf32 = false, .cuda_graph = true}), "TF32 off, CUDA graph");
}

TEST(CudaTarget, BuffersShareMemoryAndRunsRepeat) {
  const Model model = parse("(float[1024] x) => (y) { a = Sin(x) b = Cos(a) c = Sin(b) d = Cos(c) y = Add(d, a) }");
  const Feed feed = draw_feed(model.graph);
  std::int64_t bytes = 0;
  WatchedDevice watched([&](cuda::Image& image, cuda::Mode) { bytes = image.bytes; });
  cuda::LoadedPlan loaded(watched, cuda::make_plan(model.graph, model.graph), feed, {});
  EXPECT_EQ(bytes, 4 * 4096);
  for (int round = 0; round < 2; ++round) EXPECT_TRUE(difference(run(model, feed), loaded.run()).agrees());
}

TEST(CudaKernels, DivisorDividesEveryIndex) {
  std::mt19937 random;
  for (int trial = 0; trial < 20000; ++trial) {
    const auto divisor = std::max(static_cast<cuda::Index>(random() >> (1 + trial % 31)), 1);
    for (const cuda::Index number : {0, divisor - 1, divisor, INT32_MAX, static_cast<cuda::Index>(random() >> 1)}) {
      cuda::Index quotient = number;
      ASSERT_EQ(cuda::Divisor(divisor).peel(quotient), number % divisor);
      ASSERT_EQ(quotient, number / divisor);
    }
  }
}

TEST(CudaPlugin, LoadsAnywhereAndSaysWhyAGpuDoesNotOpen) {
  const fs::path file = program_folder() / "libequigraph_cuda.so";
  if (!fs::exists(file)) GTEST_SKIP() << "the plugin is not built";
  void* plugin = dlopen(file.c_str(), RTLD_NOW);
  ASSERT_NE(plugin, nullptr) << dlerror();
  const auto open = reinterpret_cast<decltype(&equigraph_open_gpu)>(dlsym(plugin, "equigraph_open_gpu"));
  EXPECT_THAT([&] { open(999); },
              ThrowsMessage<DeviceError>(::testing::AnyOf(HasSubstr("CUDA does not start"), HasSubstr("no GPU 999"))));
}

}  // namespace
}  // namespace equigraph::testing
