// The targets on ONNX Runtime's CUDA provider, over inert CUDA libraries that give no values and no times.
// test_inert.py builds those, and runs these tests with their runtime in EQUIGRAPH_INERT_RUNTIME.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>

#include "check/feed.h"
#include "cuda/host_device.h"
#include "search/cost_model.h"
#include "support/testing.h"
#include "target/cuda/cuda_target.h"
#include "target/provider/provider_target.h"
#include "target/provider/transfers.h"

namespace equigraph::testing {
namespace {

using ::testing::Contains, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::ThrowsMessage;

class InertCuda : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* library = std::getenv("EQUIGRAPH_INERT_RUNTIME");
    if (!library) GTEST_SKIP() << "EQUIGRAPH_INERT_RUNTIME is not set";
    runtime_.emplace(library);
    set("EQUIGRAPH_INERT_TRACE", trace_->c_str());
  }
  void TearDown() override {
    for (const char* name : variables_) unsetenv(name);
  }

  /// For the processes that start from now on.
  void set(const char* name, const char* value) { setenv(variables_.emplace_back(name), value, 1); }

  std::unique_ptr<Target> provider(RunOptions options = {}) {
    options.provider = "cuda";
    return make_provider_target(*runtime_, stage(), options);
  }
  std::unique_ptr<Target> cuda() { return make_cuda_target(*runtime_, stage(), {}, std::make_unique<HostDevice>()); }

  /// The numbers of the trace's events of one kind.
  std::vector<std::size_t> events(const std::string& kind) const {
    std::vector<std::size_t> numbers;
    std::ifstream lines(*trace_);
    std::string event;
    for (std::size_t number = 0; lines >> event >> number;) {
      if (event == kind) numbers.push_back(number);
    }
    return numbers;
  }
  std::int64_t uploads_of(std::size_t floats) const { return std::ranges::count(events("upload"), 4 * floats); }

  static Feed rows(std::int64_t count) {
    return {{"x", Tensor::of(DataType::f32, {count, 7}, std::vector<float>(count * 7))}};
  }
  static std::vector<std::string> types_of(Target& target, const std::string& text) {
    std::vector<std::string> types;
    for (const Kernel& kernel : target.lower(parse(text))) types.push_back(kernel.op_type);
    return types;
  }

  const StagedModel product = stage().write(parse("(float[n,7] x, float[7,11] w) => (y) { y = MatMul(x, w) }"));
  const std::vector<Feed> feeds{rows(3), rows(5)};

 private:
  std::optional<Runtime> runtime_;
  StagedModel trace_ = stage().reserve();
  std::vector<const char*> variables_;
};

TEST_F(InertCuda, TheCudaTargetLowersWithTheProvidersFusions) {
  const auto target = cuda();
  for (const std::string type : {"float", "float16"}) {
    const std::string inputs = fmt::format("({0}[2,3,8] x, {0}[2,3,8] u, {0}[2,1,8] m) => (y)", type);
    for (const auto& [body, fused] : {std::pair{"{ s = Add(x, m) y = Softmax(s) }", "BiasSoftmax"},
                                      {"{ s = Sigmoid(x) g = Mul(x, s) y = Mul(g, u) }", "SwiGLU"},
                                      {"{ y = HardSwish(x) }", "HardSwish"}}) {
      EXPECT_THAT(types_of(*target, inputs + body), ElementsAre(fused));
      const Model model = parse(inputs + body);
      EXPECT_THAT(target->admit(*stage().write(model), draw_feed(model.graph)),
                  Not(Contains(HasSubstr("no CUDA kernel"))));
    }
  }
}

TEST_F(InertCuda, LoweringsOnTheTwoProvidersAreCachedApart) {
  const StagedModel file = stage().reserve();
  const auto warn = [](const std::string& warning) { ADD_FAILURE() << warning; };
  TargetIdentity identity = cuda()->identity();
  KernelCache on_cuda(*file, identity, warn);
  on_cuda.store_lowering(1, {"kernel"});
  on_cuda.store_time("kernel", {Micros(1)});
  EXPECT_TRUE(KernelCache(*file, identity, warn).lowering(1));
  identity.lowering = make_cuda_target(runtime(), stage(), {}, std::make_unique<HostDevice>())->identity().lowering;
  EXPECT_FALSE(KernelCache(*file, identity, warn).lowering(1));
  EXPECT_TRUE(KernelCache(*file, identity, warn).time("kernel"));
}

TEST_F(InertCuda, TransfersAreChargedAndArithmeticOnSizesIsNot) {
  for (const auto& target : {provider(), cuda()}) {
    const auto transfers = [&](const std::string& body) {
      return std::ranges::count(types_of(*target, "(float[n,m,4] x) => (y) {" + body + "}"), transfer_kernel.op_type);
    };
    EXPECT_EQ(transfers("a = Exp(x) b = Hardmax(a) y = Tanh(b)"), 2);
    EXPECT_EQ(transfers("a = Exp(x) b = Hardmax(a) c = Hardmax<axis=0>(b) d = Hardmax(c) y = Tanh(d)"), 2);
    EXPECT_EQ(transfers("y = Hardmax(x)"), 2);
    EXPECT_EQ(transfers(R"(s = Shape(x) order = Constant<value_ints = [1, 0, 2]>() g = Gather(s, order)
                           t = Add(g, g) u = Sub(t, g) e = Exp(x) y = Reshape(e, u))"),
              0);
    const Model model = parse("(float[2,4] x) => (y) { y = Hardmax(x) }");
    EXPECT_TRUE(target->time(std::array{&model}, {transfer_kernel.signature}).contains(transfer_kernel.signature));
  }
}

TEST_F(InertCuda, TheCudaTargetLoadsOnceForAllFeeds) {
  const auto target = cuda();
  EXPECT_EQ(target->load_for_each(*product, feeds).size(), 2);
  EXPECT_EQ(uploads_of(7 * 11), 1);
  EXPECT_FALSE(target->loads_slowly());
}

TEST_F(InertCuda, TheCudaTargetKeepsSlowLoadsAndStillPricesWindows) {
  set("EQUIGRAPH_INERT_BUILD_SECONDS", "5");
  const auto target = cuda();
  for (int load = 0; load < 2; ++load) target->load_for_each(*product, feeds);
  EXPECT_EQ(uploads_of(7 * 11), 1);
  EXPECT_TRUE(target->loads_slowly());
  EXPECT_TRUE(target->prices_windows());
}

TEST_F(InertCuda, EachFeedHasACudaGraphInASessionOfItsOwn) {
  const auto target = provider({.cuda_graph = true});
  const std::size_t before = events("capture").size();
  const auto loaded = target->load_for_each(*product, feeds);
  for (const auto& model : loaded) model->time(2);
  EXPECT_THAT(loaded[0]->run().at(0).parts.at(0).dims(), ElementsAre(3, 11));
  EXPECT_THAT(loaded[1]->run().at(0).parts.at(0).dims(), ElementsAre(5, 11));
  const std::vector<std::size_t> streams = events("capture");
  ASSERT_EQ(streams.size(), before + 2);
  EXPECT_NE(streams[before], streams[before + 1]);
  // A run for its answers is a replay too.
  EXPECT_EQ(uploads_of(3 * 7), 1);
  EXPECT_EQ(uploads_of(5 * 7), 1);
}

TEST_F(InertCuda, AKeptCudaGraphServesOnlyTheFeedThatItRecorded) {
  set("EQUIGRAPH_INERT_BUILD_SECONDS", "5");
  const auto target = provider({.cuda_graph = true});
  const std::size_t before = events("capture").size();
  for (int load = 0; load < 2; ++load) target->load(*product, feeds[0])->time(1);
  EXPECT_EQ(events("capture").size(), before + 1);
  EXPECT_EQ(uploads_of(3 * 7), 1);
  EXPECT_THAT(target->load(*product, feeds[1])->run().at(0).parts.at(0).dims(), ElementsAre(5, 11));
  EXPECT_EQ(events("capture").size(), before + 2);
}

TEST_F(InertCuda, AfterAnIllegalAddressOtherModelsRunAndKeptOnesAreLoadedAgain) {
  set("EQUIGRAPH_INERT_ILLEGAL", "*Erf*");
  set("EQUIGRAPH_INERT_BUILD_SECONDS", "5");
  const auto target = provider();
  target->load(*product, feeds[0]);
  KernelCache cache({}, target->identity(), {});
  CostModel costs(*target, cache);
  const auto unary = [](const std::string& op) { return parse("(float[2,4] x) => (y) { y = " + op + "(x) }"); };
  EXPECT_FALSE(costs(unary("Exp"), unary("Erf")));
  EXPECT_EQ(events("lost").size(), 1);
  EXPECT_TRUE(target->loads_slowly());
  EXPECT_TRUE(costs(unary("Exp"), unary("Tanh")));
  EXPECT_NO_THROW(target->load(*product, feeds[0])->time(1));
  EXPECT_EQ(uploads_of(7 * 11), 2);
}

TEST_F(InertCuda, AnErrorThatLeavesTheDeviceWorkingEndsNoSession) {
  const auto target = provider();
  const auto loaded = target->load(*product, feeds[0]);
  EXPECT_THROW(target->load(*product, {{"x", Tensor::ints({1})}}), CannotRun);
  EXPECT_NO_THROW(loaded->time(1));
}

TEST_F(InertCuda, ADeviceThatFailsInANewProcessTooIsLost) {
  set("EQUIGRAPH_INERT_ILLEGAL", "*Erf*");
  const auto target = provider();
  EXPECT_THROW(target->lower(parse("(float[2,4] x) => (y) { y = Erf(x) }")), CannotRun);
  set("EQUIGRAPH_INERT_ILLEGAL", "*");
  EXPECT_THAT([&] { target->load(*product, feeds[0]); }, ThrowsMessage<DeviceError>(HasSubstr("the device is lost")));
}

TEST(ProviderOptions, OnlyThoseThatRecordARunMeanReplay) {
  const auto replays = [](const char* key, const char* value) { return Provider{"", {{key, value}}}.replays_runs(); };
  EXPECT_TRUE(replays("enable_cuda_graph", "1"));
  EXPECT_TRUE(replays("trt_cuda_graph_enable", "True"));
  EXPECT_TRUE(replays("enableGraphCapture", "1"));
  EXPECT_FALSE(replays("enable_cuda_graph", "0"));
  EXPECT_FALSE(replays("trt_cuda_graph_enable", "False"));
  EXPECT_FALSE(replays("trt_min_subgraph_size", "5"));
}

TEST(ProviderOptions, TensorRtMayTakeHoursToBuildAnEngine) {
  EXPECT_GT(Provider{"TensorrtExecutionProvider"}.patience(), std::chrono::hours(1));
  EXPECT_EQ(Provider{"cuda"}.patience(), std::chrono::minutes(10));
}

}  // namespace
}  // namespace equigraph::testing
