// Each C++ rule where it fires, beside a near miss where it must not. `ops_after` also compares the answers.

#include <fmt/format.h>

#include <limits>

#include <algorithm>

#include "check/feed.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

/// A rule, a model with a `$` in it, and two things to put there.
struct Case {
  std::string rule;
  std::string inputs, body;
  std::string fires, result, near_miss;
  std::string variant{};
  int opset = 17;

  Model model(const std::string& filling) const {
    std::string text = "(" + inputs + ") => (float[] y) {" + body + "}";
    for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$')) text.replace(at, 1, filling);
    return parse(text, opset);
  }
};

void PrintTo(const Case& each, std::ostream* stream) { *stream << each.rule; }

const char* const image =
    "float[n,4,6,6] x, float[4,4,3,3] w3, float[4,4,1,1] w1, float[4,1,3,3] wd, float[4] wb, float[4] wp, float[4,1,1] "
    "wc";
const char* const rows =
    "float[n,3,4] x, float[n,3,4] z, float[4,4] w, float[4,4] w2, float[4] wb, float[4,1] wa, float[1,4] wu, "
    "float[3,1] wr";

const char* const heads = "float[2,2,n,4] q, float[2,2,4,5] k, float[2,2,5,4] v, float[2,1,1,5] m";
const char* const square_heads = "float[3,2,2,4] q, float[3,2,4,2] k, float[3,2,2,4] v";
const std::string causal =
    "m = Constant<value=float[2,2] {0, $, 0, 0}>()  s = MatMul(q, k)  a = Add(s, m)  p = Softmax(a)  y = MatMul(p, v)";
const std::string gelu =
    "r = Constant<value_float=$>()  o = Constant<value_float=1.0>()  h = Constant<value_float=0.5>()  d = Div(x, r)  "
    "e = Erf(d)  g = Add(e, o)  p = Mul(g, x)  y = Mul(h, p)";
const std::string rms_norm =
    "e = Constant<value_float=0.001>()  a = Constant<value_ints=[$]>()  s = Mul(x, x)  m = ReduceMean(s, a)  t = "
    "Add(m, "
    "e)  r = Sqrt(t)  i = Reciprocal(r)  p = Mul(x, i)  y = Mul(wb, p)";
const std::string shuffle =
    "s = Constant<value_ints=[0,2,3,2,2]>()  e = Constant<value_ints=[0,6,2,2]>()  c = Conv(x, w)  r = Relu(c)  g = "
    "Reshape(r, s)  t = Transpose<perm=$>(g)  u = Reshape(t, e)  y = Conv(u, w2)";

// clang-format off
const std::vector<Case> cases{
    {"remove-no-op", "float[3,3] x", "t = Transpose<perm=$>(x)  y = Relu(t)", "[0,1]", "Relu", "[1,0]"},
    {"remove-neutral-operand", "float[3] x", "c = Constant<value=$>()  m = Mul(x, c)  y = Relu(m)", "float[1] {1}", "Relu", "float[1,1] {1}"},
    {"sum-to-add", "float[3] x", "y = $(x, x, x)", "Sum", "Add Add", "Mean"},
    {"gemm-to-matmul", "float[4,4] x, float[4,4] w, float[4] wb", "y = Gemm<alpha=2.0, transB=1, transA=$>(x, w, wb)", "0", "MatMul Add", "1"},
    {"matmul-to-gemm", "float[$] x, float[4,4] w, float[4] wb", "m = MatMul(x, w)  y = Add(m, wb)", "2,4", "Gemm", "2,2,4"},
    {"fold-batch-norm", image, "c = Conv(x, w3)  b = BatchNormalization<epsilon=0.5>(c, wb, wb, wb, wp)  y = Max(b, $)", "wc", "Conv Max", "c"},
    {"fold-scale", image, "c = Conv(x, w3, wb)  y = Mul(c, $)", "wc", "Conv", "wb"},
    {"fold-bias", image, "c = Conv(x, w3)  y = Sub($)", "c, wc", "Conv", "wc, c"},
    {"fold-pad", image, "p = Constant<value_ints=[0,0,1,0,0,0,0,2]>()  v = Constant<value_float=$>()  q = Pad(x, p, v)  y = Conv(q, w3)", "0.0", "Conv", "1.0"},
    {"fold-into-next-layers", image, "b = BatchNormalization(x, wb, wb, wb, wp)  y = Conv<pads=[0,0,0,$]>(b, w3)", "0", "Conv", "1"},
    {"merge-reshapes", "float[n,2,3] x", "s = Constant<value_ints=[0,3,2]>()  f = Flatten(x)  g = $(f)  y = Reshape(g, s)", "Flatten", "Reshape", "Softmax"},
    {"collapse-layout-chain", "float[1,2,3,4] x",
     "s = Constant<value_ints=$>()  e = Constant<value_ints=[1,3,4,2]>()  a = Transpose<perm=[0,2,1,3]>(x)  b = Reshape(a, s)  c = Transpose<perm=[0,2,1]>(b)  y = Reshape(c, e)",
     "[3,2,4]", "Transpose", "[2,3,4]"},
    {"join-split-parts", "float[2,6] x", "a, b, c = Split<axis=1>(x)  j = Concat<axis=1>($)  y = Relu(j)", "a, b, c", "Relu", "b, a, c"},
    {"split-at-concat-seams", "float[2,2] x", "s = Constant<value_ints=$>()  j = Concat<axis=1>(x, x, x)  a, b = Split<axis=1>(j, s)  y = Relu(a)", "[2,4]", "Relu", "[3,3]"},
    {"flatten-concat", "float[2,2] x, float[2,4] z", "j = Concat<axis=1>(x, x)  y = Concat<axis=$>(j, z)", "1", "Concat", "0"},
    {"activation-before-split", "float[2,4] x", "a, b = Split<axis=1>(x)  p = Relu(a)  q = $(b)  y = Mul(p, q)", "Relu", "Relu Split Mul", "Tanh"},
    {"activation-after-concat", rows, "p = LeakyRelu<alpha=0.5>(x)  q = LeakyRelu<alpha=$>(z)  y = Concat<axis=1>(p, q)", "0.5", "Concat LeakyRelu", "0.25"},
    {"activation-before-concat", rows, "j = Concat<axis=2>(x, z)  y = $(j)", "Tanh", "Tanh Tanh Concat", "Softmax"},
    {"sum-parallel-convs", image,
     "a = Conv<pads=[1,1,1,1]>(x, w3)  b = Conv(x, w1, wb)  c = BatchNormalization(x, wb, wb, wb, wp)  s = $(a, c)  t = Add(s, x2)  x2 = $(b, x)  y = Relu(t)",
     "Add", "Conv Relu", "Mul"},
    {"sum-parallel-products", rows, "a = MatMul(x, w)  b = Add(a, wb)  d = MatMul($, wa)  u = MatMul(d, wu)  y = Add(b, u)", "x", "MatMul Add", "z"},
    {"join-summed-products", rows, "r = Relu(x)  a = MatMul(x, w)  b = MatMul(r, $)  y = Add(a, b)", "w2", "Relu Concat MatMul", "wa"},
    {"join-summed-convs", image, "r = Relu(x)  a = Conv<pads=[1,1,1,1]>(x, w3)  b = Conv<pads=$>(r, w3, wb)  y = Add(a, b)", "[1,1,1,1]", "Relu Concat Conv", "[2,2,0,0]"},
    {"merge-parallel-convs", image, "a = Conv(x, w3)  b = Conv<dilations=[$,1], pads=[0,0,0,0]>(x, w3, wb)  y = Concat<axis=2>(a, b)", "1", "Conv Split Concat", "2"},
    {"merge-parallel-convs", image, "a = Conv(x, w1)  b = Conv<pads=[1,1,1,1], $)  y = Concat<axis=1>(b, a)", "group=1>(x, w3", "Conv", "group=4>(x, wd", "enlarged"},
    {"merge-parallel-products", rows, "a = MatMul(x, w)  b = MatMul($, w2)  c = MatMul(z, wa)  y = Concat<axis=2>(a, b, c)", "x", "MatMul MatMul Concat", "a"},
    {"batch-products-of-one-weight", rows, "r = Relu(x)  a = MatMul(x, w)  b = MatMul($, w)  y = Mul(a, b)", "r", "Relu Concat MatMul Split Mul", "a"},
    {"merge-conv-chain", image, "a = Conv(x, w3, wb)  y = Conv<pads=[0,0,0,$]>(a, w1, wb)", "0", "Conv", "1"},
    {"pool-before-conv", image, "c = Conv(x, w1, wb)  y = AveragePool<kernel_shape=[2,2], pads=[1,1,1,1], count_include_pad=$>(c)", "0", "AveragePool Conv", "1"},
    {"pool-after-conv", image, "p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)  y = Conv(p, $, wb)", "w1", "Conv Conv", "w3"},
    {"merge-groups", "float[1,12,3,3] x, float[12,3,2,2] w4, float[12,4,2,2] w3", "y = Conv<group=$>(x, w$)", "4", "Conv", "3", "by 2"},
    {"split-conv-over-concat", "float[1,2,4,4] x, float[4,4,1,1] w1, float[4,2,1,1] w2", "r = Relu(x)  j = Concat<axis=$>(x, r)  y = Conv(j, w$)", "1", "Relu Conv Conv Add", "2"},
    {"affine-as-conv", image, "c = Conv(x, w3)  r = Relu(c)  y = Mul(r, $)", "wc", "Conv Relu Conv", "wb"},
    {"conv-as-product", "float[1,4,3,3] x, float[2,4,1,1] w", "y = Conv<strides=[$,1]>(x, w)", "1", "Reshape MatMul Reshape", "2"},
    {"pad-channels", "float[1,8,3,3] x, float[$,8,1,1] w, float[8,$,1,1] w2", "a = Conv(x, w)  r = Sigmoid(a)  y = Conv(r, w2)", "6", "Conv Sigmoid Conv", "16", "output to 8"},
    {"tile-channels", "float[1,2,3,3] x, float[20,2,1,1] w, float[2,20,1,1] w2", "a = Conv(x, w)  p = $(a)  y = Conv(p, w2)",
     "MaxPool<kernel_shape=[2,2]>", "Conv Conv MaxPool MaxPool Conv Conv Add", "Softmax<axis=1>", "output by 16"},
    {"winograd-2x3", image, "y = Conv<strides=[$,1]>(x, w3, wb)", "1", "Conv Conv Conv Conv Conv Conv Conv Conv Add Conv Add Add Add Concat Reshape", "2"},
    {"transpose-products", rows, "a = MatMul(x, $)  y = Relu(a)", "w", "Transpose MatMul Relu Transpose", "wb"},
    {"products-as-convs", "float[1,2,2,4] x, float[$] w", "a = MatMul(x, w)  y = Relu(a)", "4,3", "Transpose Conv Relu Transpose", "2,4,3"},
    {"tile-rows", "float[$,2] x, float[2,5] w, float[5,2] w2", "a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, w2)", "4", "Split MatMul Relu MatMul MatMul Relu MatMul Concat", "5", "in 2"},
    {"push-selection-up", rows, "i = Constant<value_int=0>()  a = MatMul(x, w)  s = Softmax<axis=$>(a)  y = Gather<axis=1>(s, i)", "2", "Gather MatMul Softmax Reshape", "1"},
    {"movement-as-gather", "float[2,4,3] x", "t = Transpose<perm=$>(x)  a, b = Split<axis=0>(t)  y = Mul(a, b)", "[1,0,2]", "Reshape Gather Reshape Gather Reshape Mul", "[1,2,0]"},
    {"nan-guard-after-attention", "float[2,3,3] x, float[2,3,2] v", "o = Constant<value_float=0.0>()  p = Softmax<axis=$>(x)  n = IsNaN(p)  g = Where(n, o, p)  y = MatMul(g, v)",
     "-1", "Softmax Gather IsNaN Mul ReduceSum MatMul Where", "1"},
    {"fuse-attention", heads, "o = Constant<value_float=0.0>()  s = MatMul(q, k)  a = Add(s, m)  p = Softmax(a)  i = IsNaN(p)  g = Where(i, o, p)  y = MatMul($, v)",
     "g", "Transpose Reshape Equal Where Shape Gather Reshape Concat Expand Add Transpose Reshape Transpose Reshape Attention IsNaN Mul ReduceSum Where Reshape Transpose", "a", "", 23},
    {"contrib-attention", heads, "c = Constant<value_float=3.0>()  s = MatMul(q, k)  a = $  p = Softmax(a)  y = MatMul(p, v)",
     "Div(s, c)", "Transpose Reshape Div Transpose Reshape Transpose Reshape MultiHeadAttention Reshape Transpose", "Mul(s, m)"},
    {"fuse-gelu", rows, gelu, "1.4142135", "Gelu", "1.414", "", 20},
    {"contrib-gelu", rows, gelu, "1.4142135", "Gelu", "1.414"},
    {"fuse-norm", rows, rms_norm, "-1", "RMSNormalization", "1", "", 23},
    {"fuse-norm", rows, "e = Constant<value_float=0.001>()  m = ReduceMean<axes=[-1]>($)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean<axes=[-1]>(s)  t = Add(v, e)  r = Sqrt(t)  p = Div(d, r)  y = Add(p, wb)",
     "x", "LayerNormalization", "z"},
    {"layer-norm-as-instance-norm", "float[n,3,4] x, float[$] wb, float[4,4] w", "l = LayerNormalization<axis=-1>(x, wb, wb)  y = MatMul(l, w)", "4", "Reshape InstanceNormalization Reshape MatMul Add", "3,4"},
    {"fold-through-layout", rows, "a = MatMul(x, w)  t = Transpose<perm=[0,2,1]>(a)  y = Mul(t, $)", "wa", "MatMul Transpose", "t"},
    {"fold-into-next-layers", rows, "a = Add(x, $)  t = Transpose<perm=[0,2,1]>(a)  y = MatMul(w, t)", "wb", "Transpose MatMul Add", "wr"},
    {"fold-into-shared-weight", "float[n,256] x, float[256,256] w, float[256] wb, float[256] wp", "a = MatMul(x, w)  b = Mul(a, wb)  c = MatMul(b, w)  y = Mul(c, $)", "wb", "MatMul MatMul", "wp"},
    {"split-merged-product", rows, "s = Constant<value_ints=[0,3,2,2]>()  p = Constant<value_ints=[1,$]>()  a = MatMul(x, w)  r = Reshape(a, s)  b, c = Split<axis=-$>(r, p)  y = Mul(b, c)", "1", "MatMul Reshape MatMul Reshape Mul", "3"},
    {"fold-shuffle", "float[n,2,2,2] x, float[6,2,1,1] w, float[2,6,1,1] w2", shuffle, "[0,2,1,3,4]", "Conv Relu Conv", "[0,2,1,4,3]", "after"},
    {"fold-shuffle", "float[n,2,2,2] x, float[6,2,1,1] w, float[2,6,1,1] w2", shuffle, "[0,2,1,3,4]", "Conv Relu Conv", "[0,2,1,4,3]", "before"},
    {"keep-channels-apart", "float[n,2,3,3] x, float[2,4,1,1] w", "r = Tanh(x)  j = Concat<axis=1>(x, r)  p = $(j)  y = Conv(p, w)", "Relu", "Tanh Relu Relu Conv Conv Add", "Softmax"},
    {"keep-channels-apart", image, "c = Conv(x, w3)  r = Relu(c)  a, b = Split<axis=$>(r)  y = Mul(a, b)", "1", "Conv Relu Conv Relu Mul", "2"},
    {"pad-groups", "float[n,2,3,3] x, float[12,2,1,1] w, float[12,4,2,2] w3, float[12,1,2,2] w12, float[2,12,1,1] w2", "a = Conv(x, w)  g = Conv<group=$>(a, w$)  y = Conv(g, w2)", "3", "Conv Conv Conv", "12", "to 8"},
    {"pad-columns", "float[n,3] x, float[3,$] w, float[$] wb", "m = MatMul(x, w)  y = Add(m, wb)", "10", "MatMul Add Slice", "16"},
    {"fuse-attention", square_heads, causal, "-1e9", "Transpose Reshape Transpose Reshape Transpose Reshape Attention Reshape Transpose", "-1e2", "causal", 23},
    {"contrib-attention", square_heads, causal, "-3.4e38", "Transpose Reshape Transpose Reshape Transpose Reshape MultiHeadAttention Reshape Transpose", "0.0", "causal"},
    {"fold-repeated-heads", "float[2,4,n,3] q, float[2,2,3,5] k", "a = Constant<value_ints=[$]>()  s = Constant<value_ints=[2,2,2,3,5]>()  t = Constant<value_ints=[2,4,3,5]>()  u = Unsqueeze(k, a)  e = Expand(u, s)  r = Reshape(e, t)  y = MatMul(q, r)",
     "2", "Reshape MatMul Reshape", "1"},
    {"signs-into-rotary-table", "float[n,3,2] x, float[n,3,2] z, float[3,$] w", "m = Neg(z)  j = Concat<axis=-1>(m, x)  y = Mul(j, w)", "4", "Concat Mul", "1"},
    {"merge-slices", "float[n,9] x", "s = Constant<value_ints=[1]>()  e = Constant<value_ints=[-1]>()  a = Constant<value_ints=[$]>()  p = Slice(x, s, e, a)  y = Slice(p, s, e, a)", "1", "Slice", "0"},
    {"merge-clamps", "float[n,9] x", "l = Constant<value_float=-0.5>()  h = Constant<value=$>()  a = Max(l, x)  y = Min(a, h)", "float {0.5}", "Clip", "float[1,1,1] {0.5}"},
    {"merge-casts", "float[n,9] x", "a = Cast<to=$>(x)  b = Cast<to=1>(a)  y = Relu(b)", "11", "Relu", "10"},
    {"fold-reshape-into-reduction", "float[n,3,3] x", "a = Constant<value_ints=[$]>()  m = ReduceMax<axes=[1], keepdims=0>(x)  y = Unsqueeze(m, a)", "1", "ReduceMax", "2"},
    {"fold-pad-into-pool", image, "p = Constant<value_ints=[0,0,1,0,0,0,0,1]>()  q = Pad(x, p)  y = AveragePool<kernel_shape=[3,3], pads=[$,0,0,0]>(q)", "0", "AveragePool", "1"},
    {"remove-expand", "float[n,1] x, float[n,$] z", "s = Constant<value_ints=[1,4]>()  e = Expand(x, s)  y = Sub(z, e)", "4", "Sub", "1"},
    {"cancel-transposes-around-pointwise", "float[n,2,3] x, float[2] w", "t = Transpose<perm=[0,2,1]>(x)  p = PRelu(t, w)  e = $(p)  m = Mul(p, e)  y = Transpose<perm=[0,2,1]>(m)", "Elu", "PRelu Elu Mul", "Softmax"},
    {"repeat-gate", "float[n,2,3,3] x, float[1,2,3,3] z", "g = GlobalAveragePool($)  y = Mul(g, x)", "x", "GlobalAveragePool Resize Mul", "z"},
};
// clang-format on

class RuleCase : public ::testing::TestWithParam<Case> {};

TEST_P(RuleCase, Fires) {
  EXPECT_EQ(ops_after(GetParam().rule, GetParam().model(GetParam().fires), GetParam().variant), GetParam().result);
}

TEST_P(RuleCase, DeclinesItsNearMiss) {
  EXPECT_EQ(ops_after(GetParam().rule, GetParam().model(GetParam().near_miss), GetParam().variant), "no site");
}

INSTANTIATE_TEST_SUITE_P(Native, RuleCase, ::testing::ValuesIn(cases));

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

// The heads are split by the length of another input, which nothing says is that of `x`.
TEST(ComputedReshapes, AreCrossedAsConstantOnesAre) {
  const auto model = [](const std::string& rest) {
    return parse(R"((float[b,n,4] x, float[b,m] z, float[4,4] w) => (float[] y) {
      i = Constant<value_ints=[-1]>()  d = Constant<value_ints=[2]>()  c = Constant<value_float=0.5>()
      lead = Shape(z)  split = Concat<axis=0>(lead, i, d)  p = MatMul(x, w)  v = Reshape<allowzero=1>(p, split)
      t = Transpose<perm=[0,2,1,3]>(v) )" + rest + "}");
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

}  // namespace
}  // namespace equigraph::testing
