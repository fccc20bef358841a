// What the estimate says of the CUDA provider, each fusion beside a near miss. tests/target/test_launches.py holds it
// against the real provider.

#include "target/static/launch_count.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "onnx/import.h"
#include "support/testing.h"
#include "target/static/charges.h"

namespace equigraph::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The body may read some numbers by name.
Model with_numbers(const std::string& inputs, const std::string& body, int opset) {
  const std::map<std::string, double> numbers{{"half", 0.5},        {"one", 1},          {"two", 2},
                                              {"three", 3},         {"root", 1.4142135}, {"cubic", 0.044715},
                                              {"slope", 0.7978846}, {"small", 0.001}};
  std::string constants;
  for (const auto& [name, value] : numbers)
    constants += fmt::format("{} = Constant<value_float={:.7f}>() ", name, value);
  return parse(fmt::format("({}) => (float[] y) {{ {}{} }}", inputs, constants, body), opset);
}

/// The kernels that launch something, without their domain, with the launches of those that take several.
std::string launched(const std::string& inputs, const std::string& body, int opset = 17) {
  const Model model = with_numbers(inputs, body, opset);
  std::string text;
  for (const auto& [type, time, traffic, node, lacks_kernel] : charges_of(model.graph, KnownProvider::cuda)) {
    if (traffic.launches + traffic.transfers == 0) continue;
    text += (text.empty() ? "" : " ") + type.substr(type.rfind('.') + 1);
    if (traffic.launches > 1) text += fmt::format("*{}", traffic.launches);
    if (traffic.launches > 0 && traffic.transfers > 0) text += fmt::format("+{}", traffic.transfers);
  }
  return text;
}

const std::string rows_and_bias = "float[n,5,8] x, float[8] wb";
const std::string image_and_filter = "float[1,4,6,6] x, float[4,4,3,3] w, float[4,1,1] wc, float[4] wp";

TEST(RuntimeFusion, GeluAndItsBias) {
  const std::string curve = "b = Add(x, wb) d = Div(b, root) e = Erf(d) s = Add(e, one) ";
  EXPECT_EQ(launched(rows_and_bias, curve + "m = Mul(b, s) y = Mul(m, half)"), "BiasGelu");
  EXPECT_EQ(launched(rows_and_bias, curve + "m = Mul(b, half) y = Mul(m, s)"), "BiasGelu");
  EXPECT_EQ(launched(rows_and_bias, curve + "y = Mul(b, s)"), "Add Div Erf Add Mul");
  EXPECT_EQ(launched(rows_and_bias, "b = Add(x, wb) g = Gelu(b) y = Mul(g, b)", 20), "Add Gelu Mul");
}

TEST(RuntimeFusion, FastGelu) {
  const std::string rest =
      " c = Mul(p, cubic) a = Add(x, c) m = Mul(a, slope) t = Tanh(m) s = Add(t, one) "
      "h = Mul(x, half) g = Mul(h, s) y = Neg(g)";
  EXPECT_EQ(launched(rows_and_bias, "p = Pow(x, three)" + rest), "FastGelu Neg");
  EXPECT_THAT(launched(rows_and_bias, "q = Mul(x, x) p = Mul(q, x)" + rest), HasSubstr("Tanh"));
}

TEST(RuntimeFusion, QuickGelu) {
  EXPECT_EQ(launched(rows_and_bias, "s = Sigmoid(x) y = Mul(x, s)"), "QuickGelu");
  EXPECT_EQ(launched(rows_and_bias, "m = Mul(x, two) s = Sigmoid(m) y = Mul(s, x)"), "QuickGelu");
  EXPECT_EQ(launched(rows_and_bias, "s = Sigmoid(x) y = Mul(wb, s)"), "Sigmoid Mul");
}

TEST(RuntimeFusion, SwiGluNeedsOperandsOfOneShape) {
  const std::string silu = "s = Sigmoid(x) g = Mul(x, s) ";
  EXPECT_EQ(launched(rows_and_bias, silu + "n = Neg(x) y = Mul(g, n)"), "Neg SwiGLU");
  EXPECT_EQ(launched(rows_and_bias, silu + "y = Mul(g, wb)"), "QuickGelu Mul");
}

TEST(RuntimeFusion, Normalizations) {
  const std::string centre = "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) ", square = "p = Pow(d, two) ",
                    root = "v = ReduceMean<axes=[-1]>(p) a = Add(v, small) r = Sqrt(a) ";
  EXPECT_EQ(launched(rows_and_bias, centre + square + root + "q = Div(d, r) s = Mul(q, wb) y = Add(s, wb)"),
            "LayerNormalization");
  EXPECT_THAT(launched(rows_and_bias, centre + "p = Mul(d, d) " + root + "q = Div(d, r) s = Mul(q, wb) y = Add(s, wb)"),
              HasSubstr("Sqrt"));
  const std::string rms = "d = Neg(x) " + square + root;
  EXPECT_EQ(launched(rows_and_bias, rms + "i = Div(one, r) q = Mul(d, i) y = Mul(wb, q)"),
            "Neg SimplifiedLayerNormalization");
  EXPECT_EQ(launched(rows_and_bias, rms + "y = Div(d, r)"), "Neg Pow ReduceMean*2 Add Sqrt Div");
}

TEST(RuntimeFusion, SkipLayerNormalizationNeedsShapesThatTheRuntimeKnows) {
  const std::string norm = " s = Add(b, x) l = LayerNormalization(s, wb, wb) ";
  EXPECT_EQ(launched(rows_and_bias, "b = Add(x, wb)" + norm + "y = Neg(l)"), "SkipLayerNormalization Neg");
  EXPECT_EQ(launched(rows_and_bias, "b = Add(wb, x)" + norm + "y = Neg(l)"), "Add SkipLayerNormalization Neg");
  EXPECT_EQ(launched(rows_and_bias + ", float[8,8] w", "m = MatMul(x, w) b = Add(wb, m)" + norm + "y = Neg(l)"),
            "MatMul SkipLayerNormalization Neg");
  EXPECT_EQ(launched(rows_and_bias, "b = Neg(x)" + norm + "y = Mul(l, s)"), "Neg Add LayerNormalization Mul");
  const std::string unnamed = "t = Constant<value_ints=[-1,5,8]>() f = Flatten<axis=2>(x) b = Reshape(f, t)";
  EXPECT_EQ(launched(rows_and_bias, unnamed + norm + "y = Neg(l)"), "Add LayerNormalization Neg");
}

TEST(RuntimeFusion, GemmTakesTheBiasOfAFixedShape) {
  const std::string layer = "m = MatMul(x, w) b = Add(m, wb) y = Gelu(b)";
  EXPECT_EQ(launched("float[2,5,8] x, float[8,8] w, float[8] wb", layer, 20), "Gemm*2 Gelu");
  EXPECT_EQ(launched("float[n,5,8] x, float[8,8] w, float[8] wb", layer, 20), "MatMul BiasGelu");
}

TEST(RuntimeFusion, ScalesAndTransposesGoIntoProducts) {
  const std::string heads = "float[2,3,3,3] x, float[3] wb";
  EXPECT_EQ(launched(heads, "t = Transpose<perm=[0,1,3,2]>(x) s = Mul(t, half) m = MatMul(x, s) y = Div(m, two)"),
            "FusedMatMul");
  EXPECT_EQ(launched(heads, "t = Transpose<perm=[0,2,3,1]>(x) m = MatMul(x, t) y = Mul(m, wb)"),
            "Transpose MatMul Mul");
}

TEST(RuntimeFusion, BiasSoftmax) {
  const std::string body = "a = Add(x, mask) y = Softmax(a)";
  EXPECT_EQ(launched("float[2,3,4,4] x, float[2,1,1,4] mask", body), "BiasSoftmax");
  EXPECT_EQ(launched("float[2,3,4,4] x, float[1,3,4,4] mask", body), "BiasSoftmax");
  EXPECT_EQ(launched("float[2,3,4,4] x, float[2,1,4,4] mask", body), "Add Softmax");
}

TEST(RuntimeFusion, GathersOfEveryPlaceBecomeOneSplit) {
  const std::string body =
      "i = Constant<value_int=0>() j = Constant<value_int=1>() n = Neg(x) a = Gather(n, i) "
      "b = Gather(n, j) y = Add(a, b)";
  EXPECT_EQ(launched("float[2,8] x", body), "Neg Split Add");
  EXPECT_EQ(launched("float[3,8] x", body), "Neg Gather Gather Add");
}

TEST(RuntimeFusion, ConvolutionsTakeScalesAndShiftsButNoActivation) {
  EXPECT_EQ(launched(image_and_filter, "c = Conv(x, w) m = Mul(c, wc) a = Add(m, wc) y = Relu(a)"), "Conv*2 Relu");
  EXPECT_EQ(launched(image_and_filter, "c = Conv(x, w) y = BatchNormalization(c, wp, wp, wp, wp)"), "Conv*2");
  EXPECT_EQ(launched(image_and_filter, "c = Conv(x, w) y = Mul(wc, c)"), "Conv Mul");
  const Model model = with_numbers(image_and_filter, "c = Conv(x, w) y = Relu(c)", 17);
  EXPECT_EQ(charges_of(model.graph, KnownProvider::cpu).size(), 1);
}

TEST(RuntimeFusion, TransposesMeetAcrossPointwiseOperators) {
  const std::string first = "t = Transpose<perm=[1,0,2]>(x) r = Relu(t) ";
  EXPECT_EQ(launched(rows_and_bias, first + "u = Transpose<perm=[1,0,2]>(r) y = Neg(u)"), "Relu Neg");
  EXPECT_EQ(launched(rows_and_bias, first + "y = Transpose<perm=[0,2,1]>(r)"), "Relu Transpose");
  EXPECT_EQ(launched("float[n,5,8] x, float[8,8] w", first + "m = MatMul(r, w) y = Transpose<perm=[1,0,2]>(m)"),
            "Transpose Relu MatMul Transpose");
}

TEST(RuntimeFusion, ATransposeThatMovesThroughASplitIsRepeatedForEachPart) {
  const std::string parts = "t = Transpose<perm=[1,0,2]>(x) a, b = Split(t) ";
  EXPECT_EQ(launched("float[4,8,4] x", parts + "u = Transpose<perm=[2,1,0]>(b) y = MatMul(a, u)"),
            "Split*2 Transpose MatMul");
  EXPECT_EQ(launched("float[4,8,4] x", parts + "y = MatMul(a, b)"), "Transpose Split MatMul");
}

TEST(RuntimeFusion, ConstantsTwinsAndNoOpsCostNothing) {
  EXPECT_EQ(launched(rows_and_bias, "c = Exp(wb) a = Mul(x, c) b = Mul(x, c) m = Mul(b, one) y = Sub(a, m)"),
            "Mul Sub");
  EXPECT_EQ(launched(rows_and_bias, "a = Mul(x, wb) b = Mul(wb, x) y = Sub(a, b)"), "Mul Mul Sub");
  EXPECT_EQ(launched("float16[4] x", "h = Cast<to=10>(two) r = Sqrt(h) m = Mul(x, r) y = Cast<to=1>(m)"),
            "Sqrt Mul Cast");
}

TEST(CudaLaunches, AViewIsFreeUnlessItIsAnOutput) {
  EXPECT_EQ(launched(rows_and_bias, "f = Flatten(x) y = Neg(f)"), "Neg");
  EXPECT_EQ(launched(rows_and_bias, "n = Neg(x) y = Flatten(n)"), "Neg Flatten");
}

TEST(CudaLaunches, UnevenPartsAndBroadcastBatchesAreUploaded) {
  const std::string parts = "s = Constant<value_ints=[3,5]>() a, b = Split<axis=";
  EXPECT_EQ(launched("float[8,8] x", parts + "1>(x, s) y = Concat<axis=1>(b, a)"), "Split Concat");
  EXPECT_EQ(launched("float[8,8] x", parts + "0>(x, s) y = Concat<axis=0>(b, a)"), "Split+4 Concat");
  EXPECT_EQ(launched("float[2,8,8] x, float[8,8] w", "y = MatMul(w, x)"), "MatMul+3");
  EXPECT_EQ(launched("float[2,8,8] x, float[8,8] w", "y = MatMul(x, w)"), "MatMul");
  const Model joined = parse("(float[3] a, float[5] b) => (float[8] y) { y = Concat<axis=0>(a, b) }");
  EXPECT_EQ(count_launches(joined.graph, {cuda_provider_of("1.32.0")}).transfers, 0);
  EXPECT_EQ(count_launches(joined.graph, {cuda_provider_of("1.26.0")}).transfers, 4);
}

TEST(CudaLaunches, AnAttentionIsOneKernelOnlyWhereItSuitsIt) {
  const auto launches = [](const std::string& type) {
    const std::string text = fmt::format(
        R"(<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]> g ({0} x) => ({0} y) {{
           y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x) }})",
        type);
    return count_launches(import_onnx_text(text).graph).launches;
  };
  EXPECT_EQ(launches("float[1,255,16]"), 7);
  EXPECT_EQ(launches("float[1,256,16]"), 1);
  EXPECT_EQ(launches("float16[1,9,16]"), 1);
  EXPECT_EQ(launches("float16[1,9,12]"), 7);
  EXPECT_EQ(
      launched("float[1,8,16] x, float[1,1,8,8] m", "y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, m)", 23),
      "Attention*2");
  EXPECT_EQ(
      launched("float[1,7,16] x, float[1,1,7,7] m", "y = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, m)", 23),
      "Attention*7");
}

TEST(CudaLaunches, ArithmeticOnShapesIsCopiedOnlyIfAKernelReadsIt) {
  const std::string twice = "s = Shape(x) d = Add(s, s) ";
  const Model expanded = with_numbers("float[n,1] x", twice + "e = Sub(d, s) y = Expand(x, e)", 17);
  EXPECT_EQ(count_launches(expanded.graph).transfers, 0);
  EXPECT_EQ(count_launches(expanded.graph).capture_obstacle, "");
  EXPECT_EQ(launched("float[n,2] x", twice + "c = Cast<to=1>(d) n = Neg(x) y = Mul(n, c)"), "Neg Mul Memcpy");
  EXPECT_EQ(launched("float[3,2] x", twice + "c = Cast<to=1>(d) y = Mul(x, c)"), "Mul");
}

TEST(CudaLaunches, AnOperatorWithoutAKernelInItsOpsetFallsToTheCpu) {
  const std::string body = "r = Relu(x) e = Elu(r) y = Neg(e)";
  EXPECT_EQ(launched(rows_and_bias, body, 21), "Relu Elu Neg");
  const LaunchCount count = count_launches(with_numbers(rows_and_bias, body, 22).graph);
  EXPECT_EQ(count.transfers, 2);
  EXPECT_THAT(count.without_kernel, ElementsAre("Elu"));
  EXPECT_EQ(count.capture_obstacle, "the provider has no kernel for Elu");
}

TEST(CudaLaunches, FoldingAnOutputIsWithinTheLimitAndAnotherTransferIsNot) {
  const LaunchCount computed{.launches = 2};
  EXPECT_FALSE((LaunchCount{.launches = 1, .transfers = 1, .constant_outputs = 1}.exceeds(computed)));
  EXPECT_TRUE((LaunchCount{.launches = 1, .transfers = 1}.exceeds(computed)));
}

TEST(CudaLaunches, ABodyCountsOnceForEachPass) {
  const Model model = parse(R"((float[5,4] x) => (float[5,4] y) {
    y = Scan(x) <num_scan_inputs = 1, body = b (float[4] row) => (float[4] q) { e = Exp(row) q = Neg(e) }> })");
  EXPECT_EQ(count_launches(model.graph).launches, 10);
}

TEST(CudaLaunches, OnlyTheBranchThatIsTakenCounts) {
  const Model model = parse(R"((float[4] x, bool c) => (float[4] y) {
    y = If(c) <then_branch = a () => (float[4] p) { p = Neg(x) },
               else_branch = b () => (float[4] q) { e = Exp(x) q = Neg(e) }> })");
  EXPECT_EQ(count_launches(model.graph, {.conditions = {{"y", true}}}).launches, 1);
  EXPECT_EQ(count_launches(model.graph).launches, 2);
  EXPECT_THAT(count_launches(model.graph).capture_obstacle, HasSubstr("control flow"));
}

}  // namespace
}  // namespace equigraph::testing
