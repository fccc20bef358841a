// What the plugin adds to the interpreter: tuning, capture, timing and recovery. No test here depends on speed.

#include "check/feed.h"
#include "cuda/devices.h"
#include "target/cuda/cuda_target.h"
#include "target/cuda/image.h"

namespace equigraph::testing {
namespace {

/// It makes every kind of library call.
Model network() {
  return parse(R"((float[2,16,12,12] x, float[16,16,3,3] w, float[16] wp, float[16,8] wm, float[8] wb) => (y) {
    c = Conv<pads=[1,1,1,1]>(x, w, wp) r = Relu(c) n = BatchNormalization(r, wp, wp, wp, wp) l = LRN<size=3>(n)
    t = ConvTranspose(l, w) i = InstanceNormalization(t, wp, wp) m = ReduceMax<axes=[2]>(i)
    p = GlobalAveragePool(m) f = Flatten(p) g = Gemm(f, wm, wb) y = LayerNormalization(g, wb) })");
}

TEST_P(OnEachPlugin, EveryKernelAndWholeModelsAreTimedInEveryMode) {
  const Model model = network();
  const StagedModel file = stage().write(model);
  for (const int mode : {0, 1, 2, 3}) {
    const auto target =
        make_cuda_target(runtime(), stage(), {.tf32 = mode % 2 == 0, .cuda_graph = mode >= 2}, open_device());
    std::set<std::string> wanted;
    for (const Kernel& kernel : target->lower(model)) wanted.insert(kernel.signature);
    KernelTimes times = target->time(std::array{&model}, wanted);
    for (const std::string& signature : wanted) EXPECT_GT(times[signature].count(), 0) << signature;
    EXPECT_GT(target->load(*file, draw_feed(model.graph))->time(3).count(), 0);
  }
}

TEST_P(OnEachPlugin, AReplayedGraphGivesTheSameAnswersAndTunedTf32NearlyDoes) {
  const Model model = network();
  const Feed feed = draw_feed(model.graph);
  const cuda::Plan plan = cuda::make_plan(model.graph, model.graph);
  const Outputs want = run(model, feed);
  cuda::LoadedPlan replayed(device(), plan, feed, {.cuda_graph = true});
  for (int round = 0; round < 2; ++round) EXPECT_EQ(difference(want, replayed.run()).cause, "");
  cuda::LoadedPlan tuned(device(), plan, feed, {.tuned = true, .tf32 = true});
  EXPECT_EQ(difference(want, tuned.run(), {0.02, 0.02}).cause, "");
}

TEST_P(OnEachPlugin, RunningOutOfMemoryLeavesTheDeviceUsable) {
  EXPECT_THROW(device().load({.bytes = std::int64_t{1} << 46}, {}), CannotRun);
  const Model model = network();
  const Feed feed = draw_feed(model.graph);
  cuda::LoadedPlan loaded(device(), cuda::make_plan(model.graph, model.graph), feed, {});
  EXPECT_EQ(difference(run(model, feed), loaded.run()).cause, "");
}

}  // namespace
}  // namespace equigraph::testing
