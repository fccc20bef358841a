#include "target/static/move_estimate.h"

#include "support/testing.h"

namespace equigraph::testing {
namespace {

using Replacement = std::function<ValueId(Builder& b, const std::function<ValueId(const char*)>& value)>;

/// What the providers gain when `name` is computed by `build`, in microseconds.
double estimated_gain(const std::string& text, const char* name, std::vector<KnownProvider> providers,
                      const Replacement& build) {
  Model model = parse(text);
  const auto value = [&](const char* each) { return model.graph.find(each).value(); };
  const MoveEstimate estimate(model.graph, std::move(providers));
  Rewriter rewriter(model.graph);
  const Rewriter::Mark start = rewriter.mark();
  const ValueId replaced = value(name);
  const Site site{{model.graph[replaced].producer}, [&](Builder& b) { b.replace(replaced, build(b, value)); }};
  EXPECT_EQ(rewriter.apply("test", site), Rewriter::Outcome::applied);
  const auto [before, after] = estimate.since(rewriter, start, {});
  EXPECT_TRUE(rewriter.log().empty());
  return (before - after).count();
}

const std::vector on_cuda{KnownProvider::cuda}, on_both{KnownProvider::cuda, KnownProvider::cpu};

TEST(MoveEstimate, SeesAFusionThatIsBrokenFarFromTheEdit) {
  const std::string norm = R"((float[n,5,8] x, float[8] w) => (float[] y) {
    two = Constant<value_float=2.0>() small = Constant<value_float=0.001>()
    p = Pow(x, two) v = ReduceMean<axes=[-1]>(p) a = Add(v, small) r = Sqrt(a) q = Div(x, r) y = Mul(q, w) })";
  const Replacement without_scale = [](Builder&, const auto& value) { return value("q"); };
  EXPECT_GT(estimated_gain(norm, "y", {}, without_scale), 0);
  EXPECT_LT(estimated_gain(norm, "y", on_cuda, without_scale), 0);
  EXPECT_LT(estimated_gain(norm, "y", on_both, without_scale), 0);
}

TEST(MoveEstimate, SeesAFusionThatARespellingMakesPossible) {
  const std::string norm = R"((float[n,5,8] x, float[8] w) => (float[] y) {
    b = Add(w, x) s = Add(b, x) y = LayerNormalization(s, w, w) })";
  EXPECT_GT(estimated_gain(norm, "b", on_cuda, [](Builder& b, const auto& v) { return b.add(v("x"), v("w")); }), 0);
}

TEST(MoveEstimate, DoesNotSaveALaunchByMultiplyingTheWork) {
  const Replacement merged = [](Builder& b, const auto& v) {
    return b.op("MatMul", {v("x"), b.op("MatMul", {v("wa"), v("wb")})});
  };
  const std::string weights =
      " x, float[512,8] wa, float[8,512] wb) => (float[] y) { m = MatMul(x, wa) y = MatMul(m, wb) }";
  EXPECT_GT(estimated_gain("(float[1,512]" + weights, "y", on_cuda, merged), 0);
  EXPECT_LT(estimated_gain("(float[4096,512]" + weights, "y", on_cuda, merged), 0);
  EXPECT_LT(estimated_gain("(float[1,512]" + weights, "y", on_both, merged), 0);  // It suits only the GPU.
}

TEST(MoveEstimate, NeverTradesWorkForALaunch) {
  const std::string cropped = R"((float[4096,512] x, float[512,512] w) => (float[] y) {
    i = Constant<value_ints=[0]>() m = MatMul(x, w) y = Gather(m, i) })";
  const auto early = [](bool adds_a_launch) -> Replacement {
    return [=](Builder& b, const auto& v) {
      const ValueId y = b.op("MatMul", {b.gather(v("x"), 0, {0}), v("w")});
      return adds_a_launch ? b.op("Abs", {y}) : y;
    };
  };
  EXPECT_GT(estimated_gain(cropped, "y", on_cuda, early(false)), 0);
  EXPECT_LT(estimated_gain(cropped, "y", on_cuda, early(true)), 0);
}

}  // namespace
}  // namespace equigraph::testing
