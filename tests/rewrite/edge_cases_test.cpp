// What the files in tests/rules/ cannot show: rules on special values, on every length, and on shapes that are
// computed.

#include <fmt/format.h>

#include <limits>

#include <algorithm>

#include "check/feed.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

const char* const image = "float[n,4,6,6] x, float[4,4,3,3] w3, float[4] wb";
const char* const signal = "float[n,4,l] x, float[4,4,3] w3, float[4] wb";

// Each needs a 3-tap kernel with no stride along the axes that it tiles, and has one product for each point.
TEST(Winograd, TilesTheHeightOrBothAxes) {
  const auto model = [](const char* strides) {
    return parse(
        fmt::format("({}) => (float[] y) {{ y = Conv<pads=[1,1,1,1], strides={}>(x, w3, wb) }}", image, strides));
  };
  const auto products = [](const std::optional<Model>& result) {
    return !result ? 0 : std::ranges::count_if(result->graph.sorted(), [&](NodeId id) {
      return result->graph[id].is("Conv") && result->graph[id].attributes.integer("group") == 1;
    });
  };
  for (const auto& [rule, square, strided] :
       {std::tuple{"winograd-2x3", 4, 4}, std::tuple{"winograd-4x3", 6, 6}, std::tuple{"winograd-2x2-3x3", 16, 0},
        std::tuple{"winograd-4x4-3x3", 36, 0}}) {
    EXPECT_EQ(products(rewritten(model("[1,1]"), rule)), square) << rule;
    EXPECT_EQ(products(rewritten(model("[1,2]"), rule)), strided) << rule;
    EXPECT_EQ(products(rewritten(model("[2,1]"), rule)), 0) << rule;
  }
}

TEST(Winograd, TilesAnyHeightWithAnyPads) {
  for (const char* pads : {"[1,1,1,1]", "[0,0,0,0]", "[2,0,0,1]", "[0,1,2,1]"}) {
    const Model model = parse(fmt::format(
        "(float[n,2,h,v] x, float[3,2,3,3] w, float[3] wb) => (float[] y) {{ y = Conv<pads={}>(x, w, wb) }}", pads));
    for (const char* rule : {"winograd-2x3", "winograd-4x3"}) {
      const Model tiled = rewritten(model, rule).value();
      for (std::int64_t height = 3; height <= 7; ++height) {
        const Feed feed = draw_feed_at(model.graph, {{"n", height % 3}, {"h", height}, {"v", 9 - height / 2}}).value();
        EXPECT_TRUE(difference(run(model, feed), run(tiled, feed)).agrees()) << rule << pads << height;
      }
    }
  }
}

// The heads are split by the length of another input, which nothing says is that of `x`.
TEST(ComputedReshapes, AreCrossedAsConstantOnesAre) {
  const auto model = [](const std::string& rest) {
    return parse(R"((float[b,n,4] x, float[b,m] z, float[4,4] w) => (float[] y) {
      i = Constant<value_ints=[-1]>()  d = Constant<value_ints=[2]>()  c = Constant<value_float=0.5>()
      lead = Shape(z)  split = Concat<axis=0>(lead, i, d)  p = MatMul(x, w)  v = Reshape<allowzero=1>(p, split)
      t = Transpose<perm=[0,2,1,3]>(v) )" +
                 rest + "}");
  };
  EXPECT_EQ(ops_after("fold-through-layout", model("y = Mul(t, c)")), "Shape Concat MatMul Reshape Transpose");
  const std::string keys = R"(length = Shape<start=1>(z)  rows = Concat<axis=0>(i, length, d)  r = Reshape(t, rows)
    u = Transpose<perm=[0,2,1]>(r)  heads = Shape<end=2>(t)  back = Concat<axis=0>(heads, d, length)
    y = Reshape(u, back))";
  EXPECT_EQ(ops_after("collapse-layout-chain", model(keys)), "Shape Concat MatMul Reshape Transpose");
}

TEST(RowsThatTheDataCounts, AreNotGivenToKernelsThatRefuseNone) {
  const Model model = parse(R"((float[5,3] x, float[1,4] w) => (float[] y) {
    o = Constant<value_float=9.0>()  g = Greater(x, o)  i = NonZero(g)  f = Cast<to=1>(i)  a = Constant<value_ints=[2]>()
    u = Unsqueeze(f, a)  y = MatMul(u, w) })");
  ASSERT_TRUE(model.graph[model.graph.sorted().back()].is("MatMul"));
  for (const char* rule : {"products-as-convs", "transpose-products"}) EXPECT_EQ(ops_after(rule, model), "no site");
}

TEST(NanGuard, KeepsItsEffectOnEmptyRowsAndOnValuesThatAreNotFinite) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  const Model model = parse(R"((float[3,2] x, float[2,2] v) => (float[3,2] y) {
    o = Constant<value_float=0.0>()  p = Softmax(x)  n = IsNaN(p)  g = Where(n, o, p)  y = MatMul(g, v) })");
  const Model moved = rewritten(model, "nan-guard-after-attention").value();
  for (const double corner : {4.0, inf}) {
    const Feed feed{{"x", Tensor::of(DataType::f32, {3, 2}, std::vector{-inf, -inf, -inf, 1.0, 2.0, 1.0})},
                    {"v", Tensor::of(DataType::f32, {2, 2}, std::vector{1.0, 2.0, 3.0, corner})}};
    const Outputs outputs = run(moved, feed);
    EXPECT_EQ(difference(run(model, feed), outputs).cause, "");
    EXPECT_EQ(outputs[0].parts[0].values<float>()[0], 0);
  }
}

TEST(FusedAttention, TakesAMaskWithoutAGuardAndKeepsItsNans) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  const Model model = parse(R"((float[1,2,3,2] q, float[1,2,2,2] k, float[1,2,2,2] v, float[3,2] m) => (float[] y) {
    s = MatMul(q, k)  a = Add(s, m)  p = Softmax(a)  y = MatMul(p, v) })",
                            23);
  for (const auto& [rule, variant] :
       {std::pair("fuse-attention", ""), {"contrib-attention", ""}, {"contrib-attention", "cached"}}) {
    const Model fused = rewritten(model, rule, variant).value();
    EXPECT_EQ(op_types(fused.graph).find("Softmax"), std::string::npos);
    for (const double masked : {-inf, -1e4, double{std::numeric_limits<float>::lowest()}}) {
      Feed feed = draw_feed(model.graph);
      feed["m"] = Tensor::of(DataType::f32, {3, 2}, std::vector{masked, masked, masked, 0.0, 0.0, masked});
      EXPECT_EQ(difference(run(model, feed), run(fused, feed), {1e-2, 1e-2}).cause, "") << rule << variant << masked;
    }
  }
}

TEST(NanGuard, KeepsItsEffectAroundTheFusedOperator) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  const Model model = parse(R"((float[1,1,3,2] q, float[1,1,2,2] k, float[1,1,2,2] v, float[3,2] m) => (float[] y) {
    o = Constant<value_float=0.0>()  s = MatMul(q, k)  a = Add(s, m)
    p = Softmax(a)  n = IsNaN(p)  g = Where(n, o, p)  y = MatMul(g, v) })",
                            23);
  const Model fused = rewritten(model, "fuse-attention").value();
  for (const double masked : {-inf, -1e4, double{std::numeric_limits<float>::lowest()}}) {
    Feed feed = draw_feed(model.graph);
    feed["m"] = Tensor::of(DataType::f32, {3, 2}, std::vector{masked, masked, masked, 0.0, 0.0, masked});
    EXPECT_EQ(difference(run(model, feed), run(fused, feed), {1e-2, 1e-2}).cause, "") << masked;
  }
}

/// Every remainder of the length by the tiles, and an empty batch.
TEST(WinogradAsProducts, HoldsAtEveryLength) {
  const Model model =
      parse(fmt::format("({}) => (float[] y) {{ y = Conv<pads=[2,2], dilations=[2]>(x, w3, wb) }}", signal), 11);
  const Model after = rewritten(model, "winograd-as-products", "tiles of 4").value();
  for (std::int64_t length = 1; length <= 10; ++length) {
    const Ints dims{length % 3, 4, length};
    std::vector<float> values(product(dims));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7 % 11) - 5;
    const Feed feed{{"x", Tensor::of(DataType::f32, dims, values)}};
    EXPECT_EQ(difference(run(model, feed), run(after, feed)).cause, "") << length;
  }
}

TEST(WinogradAsProducts, LeavesALargeWeightsTransformToTheRuntime) {
  const Model model = parse("(float[1,64,5,5] x, float[64,64,3,3] w) => (float[] y) { y = Conv(x, w) }");
  const Model after = rewritten(model, "winograd-as-products", "tiles of 4").value();
  EXPECT_LT(after.graph.weight_bytes(), model.graph.weight_bytes() + 4096);
}

TEST(HardSwish, KeepsNoFactorOfOne) {
  const Model model = parse(R"((float[n,3] x) => (float[] y) {
    c0 = Constant<value=float {0}>()  c3 = Constant<value=float {3}>()  c6 = Constant<value=float {6}>()
    a = Add(x, c3)  c = Clip(a, c0, c6)  d = Div(c, c6)  y = Mul(x, d) })");
  EXPECT_EQ(ops_after("clip-as-hard-sigmoid", model), "HardSigmoid Mul");
}

}  // namespace
}  // namespace equigraph::testing
