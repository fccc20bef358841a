#include "search/window.h"

#include <gmock/gmock.h>

#include <array>

#include "support/testing.h"
#include "target/cpu/cache_sweeper.h"
#include "target/cpu/cpu_target.h"

namespace equigraph::testing {
namespace {

TEST(Window, HoldsAllOfANormalizationWhoseLastStepChanges) {
  const Model model = parse(R"((float[n,8] x, float[8] wscale) => (float[] y) {
    two = Constant<value_float=2.0>()  one = Constant<value_float=1.0>()
    p = Pow(x, two)  m = ReduceMean<axes=[-1]>(p)  e = Add(m, one)  s = Sqrt(e)  r = Div(one, s)  u = Mul(x, r)
    y = Mul(u, wscale) })");
  const NodeId last = model.graph.sorted().back();
  Graph::Changes changes;
  changes.added = {last};
  EXPECT_EQ(op_types(cut_window(model.graph, {last}, context_of(model.graph, changes))->graph), op_types(model.graph));
}

TEST(CpuTarget, TimesEveryKernelOnceWhereWeightsComeFromMemory) {
  const Model model = parse("(float[1,256] x, float[256,256] w) => (float[] y) { p = MatMul(x, w)  y = Abs(p) }");
  EXPECT_FALSE(make_cpu_target(runtime(), stage(), 1, 1024)->identity().streams_weights);
  const auto target = make_cpu_target(runtime(), stage(), 1, largest_cache_bytes() + 1);
  EXPECT_EQ(target->identity().streams_weights, largest_cache_bytes() > 0);
  const Profile profile = target->profile(std::array{&model}).value();
  EXPECT_THAT(profile.kernels[0], ::testing::ElementsAre(::testing::Field(&Kernel::op_type, "MatMul"),
                                                         ::testing::Field(&Kernel::op_type, "Abs")));
  for (const Kernel& kernel : profile.kernels[0]) EXPECT_TRUE(profile.times.contains(kernel.signature));
}

}  // namespace
}  // namespace equigraph::testing
