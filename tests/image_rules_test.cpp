// The rules for convolutional models where they fire, beside near misses, and on dynamic extents, which the verifier
// does not draw. `ops_after` and `rewritten` also compare the answers.

#include <fmt/format.h>

#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

/// A rule, a model with a `$` in it, what to put there so that it fires, an operator that it then writes, and what to
/// put there so that it does not.
struct ImageCase {
  std::string rule;
  std::string inputs, body;
  std::string fires, writes, near_miss;
  std::string variant{};
  int opset = 11;

  Model model(const std::string& filling) const {
    std::string text = "(" + inputs + ") => (float[] y) {" + body + "}";
    for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$')) text.replace(at, 1, filling);
    return parse(text, opset);
  }
};

void PrintTo(const ImageCase& each, std::ostream* stream) { *stream << each.rule; }

const char* const image =
    "float[n,4,h,v] x, float[4,4,3,3] w3, float[4,4,1,1] w1, float[4,4,4,4] w4, float[4] wb, float[4,1,1] wc";
const char* const signal = "float[n,4,l] x, float[4,4,3] w3, float[4,4,11] w11, float[4,2,3] wg, float[4] wb";
const std::string numbers =
    "c0 = Constant<value=float {0}>()  c1 = Constant<value=float {1}>()  c3 = Constant<value=float {3}>()  "
    "c6 = Constant<value=float {6}>()  ";
const std::string doubled =
    "o = Constant<value=float[0] {}>()  s = Constant<value=float[4] {1,1,2,2}>()  "
    "r = Resize<coordinate_transformation_mode=\"asymmetric\", nearest_mode=\"floor\">(x, o, s)  ";
const std::string bytes = "z = Constant<value=uint8 {70}>()  q, s, p = DynamicQuantizeLinear(x)  ";

// clang-format off
const std::vector<ImageCase> cases{
    {"clip-as-hard-sigmoid", image, numbers + "a = Add(x, c3)  c = Clip(a, $, c6)  m = Mul(x, c)  y = Div(m, c6)", "c0", "HardSigmoid Mul", "c1"},
    {"pointwise-as-depthwise", image, numbers + "c = Conv(x, w1)  r = $(c)  m = Mul(r, c3)  y = Add(m, c1)", "Relu", "Conv Relu Conv", "Softmax"},
    {"pointwise-as-depthwise", image, "c = Conv(x, w1)  a = Add(c, x)  y = LeakyRelu($)", "a", "Conv Add Conv LeakyRelu", "x"},
    {"factor-residual-gate", image, "p = GlobalAveragePool(x)  g = $(p)  m = Mul(x, g)  y = Add(x, m)", "HardSigmoid", "HardSigmoid Add Mul", "Tanh"},
    {"conv-as-rows", signal, "y = Conv<pads=[2,1], strides=[2], $, wb)", "dilations=[2]>(x, w3", "Range", "group=2>(x, wg"},
    {"conv-as-rows", "float[n,4,1] x, float[4,4,3] w3, float[4,2,3] wg", "y = Conv<pads=[1,1], group=$)", "1>(x, w3", "MatMul", "2>(x, wg"},
    {"integer-conv-as-rows", "float[n,2,l] x, uint8[2,2,2] u", bytes + "k = Constant<value=uint8[2,2,2] {0,127,3,90,64,1,127,127}>()  c = ConvInteger<pads=[2,1]>(q, $, p, z)  y = Cast<to=1>(c)",
     "k", "MatMulInteger", "u"},
    {"crop-before-conv", "float[n,4,9] x, float[4,4,3] w", "s = Constant<value=int64[1] {1}>()  e = Constant<value=int64[1] {9}>()  a = Constant<value=int64[1] {$}>()  c = Conv<strides=[2]>(x, w)  y = Slice(c, s, e, a)",
     "2", "Slice Conv", "1"},
    {"signed-weights", "float[n,2] x", bytes + "k = Constant<value=uint8[2,2] {3,130,$,130}>()  c = MatMulInteger(q, k, p, z)  y = Cast<to=1>(c)", "3", "MatMulInteger", "2"},
    {"winograd-as-products", image, "y = Conv<pads=[1,2,0,1], strides=$>(x, w3, wb)", "[1,1]", "Range", "[1,2]", "tiles of 2"},
    {"winograd-as-products", image, "y = Conv<pads=[2,2,2,2], dilations=[1,2], strides=$>(x, w3, wb)", "[1,1]", "Range", "[2,2]", "tiles of 4"},
    {"winograd-as-products", image, "y = Conv<pads=[1,1,1,1], strides=$>(x, w3)", "[2,1]", "Range", "[1,1]", "tiles of 6"},
    {"winograd-as-products", signal, "y = Conv<pads=[15,15], dilations=[3], strides=[$]>(x, w11, wb)", "1", "Range", "2", "tiles of 4"},
    {"conv-as-image", signal, "a = Conv<pads=[1,1], strides=[$]>(x, w3)  r = Relu(a)  y = Conv<pads=[1,1], strides=[$]>(r, w3, wb)", "1", "Conv Relu Conv", "2", "together"},
    {"carry-layout", "float[n,3,4] x, float[4,1] w", "t = Transpose<perm=[0,2,1]>(x)  m = Mul(t, w)  a = Add(m, t)  y = $(a)", "Transpose<perm=[0,2,1]>", "Mul Add", "Softmax"},
    {"fold-into-transposed-conv", image, "c = ConvTranspose<strides=[2,2]>(x, w4)  y = $(c, wc)", "Mul", "ConvTranspose", "Max"},
    {"transposed-conv-by-phase", image, "c = ConvTranspose<strides=[2,$], pads=[1,1,1,1]>(x, w4, wb)  y = Relu(c)", "2", "Conv Relu Transpose", "3"},
    {"transposed-conv-by-phase", signal, "y = ConvTranspose<strides=[4], pads=[5,2], output_padding=[1], dilations=[$]>(x, w11, wb)", "1", "MatMul", "2", "rows"},
    {"transposed-conv-by-phase", signal, "y = ConvTranspose<strides=[4], pads=[5,2], output_padding=[1], dilations=[$]>(x, w11, wb)", "1", "Conv Transpose", "2", "image"},
    {"sub-pixel-conv", image, doubled + "y = Conv<pads=[1,1,1,1], strides=[1,$]>(r, w3, wb)", "1", "Slice Transpose", "2"},
    {"convolve-resized-parts-apart", image, doubled + "t = Resize<coordinate_transformation_mode=\"asymmetric\", nearest_mode=\"floor\">(x, o, s)  u = Tanh(t)  j = Concat<axis=1>(r, u)  k = Concat<axis=1>(w3, w3)  y = Conv<pads=[1,1,1,1], strides=[1,$]>(j, k, wb)",
     "1", "Conv Add", "2"},
    {"convolve-resized-parts-apart", image, doubled + "u = Tanh(r)  j = Concat<axis=1>(u, $)  k = Concat<axis=1>(w1, w1)  y = Conv(j, k, wb)", "r", "Conv Resize", "u"},
    {"pointwise-before-resize", image, doubled + "c = Conv(r, $)  y = Relu(c)", "w1", "Conv Relu Resize", "w3"},
    {"merge-transposed-convs", image, "a = ConvTranspose<strides=[4,4]>(x, w4, wb)  r = Relu(a)  y = ConvTranspose<strides=$>(r, w3, wb)", "[3,3]", "Conv Relu Conv Transpose", "[2,2]"},
    {"shuffle-channels-last", image, "c = Conv(x, w3, wb)  y = DepthToSpace<blocksize=2, mode=\"CRD\">($)", "c", "Reshape Transpose", "x"},
    {"one-hot-as-table", "int32[n,5,1] x, float[2,4] w, float[4] wb", "k = Constant<value=int32[2] {1,$}>()  e = Equal(x, k)  f = Cast<to=1>(e)  m = MatMul(f, w)  a = Add(m, wb)  y = Tanh(a)",
     "2", "Where Sub Gather", "3"},
    {"activation-after-maximum", image, "s = Sigmoid(x)  m = $(x, s)  y = GlobalMaxPool(m)", "Mul", "ReduceMin", "Sub"},
    {"tile-attention", "float[n,2,5,4] q, float[n,2,4,l] k, float[n,2,l,4] v, float[n,1,1,l] m", "s = MatMul(q, k)  a = Add(s, m)  p = Softmax<axis=$>(a)  y = MatMul(p, v)",
     "3", "Concat", "2", "by head and query", 13},
};
// clang-format on

class ImageRule : public ::testing::TestWithParam<ImageCase> {};

TEST_P(ImageRule, Fires) {
  const std::string ops = ops_after(GetParam().rule, GetParam().model(GetParam().fires), GetParam().variant);
  EXPECT_NE(ops.find(GetParam().writes), std::string::npos) << ops;
}

TEST_P(ImageRule, DeclinesItsNearMiss) {
  EXPECT_EQ(ops_after(GetParam().rule, GetParam().model(GetParam().near_miss), GetParam().variant), "no site");
}

INSTANTIATE_TEST_SUITE_P(Native, ImageRule, ::testing::ValuesIn(cases));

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
  const Model model = parse("(float[n,3] x) => (float[] y) {" + numbers +
                            "a = Add(x, c3)  c = Clip(a, c0, c6)  d = Div(c, c6)  y = Mul(x, d) }");
  EXPECT_EQ(ops_after("clip-as-hard-sigmoid", model), "HardSigmoid Mul");
}

}  // namespace
}  // namespace equigraph::testing
