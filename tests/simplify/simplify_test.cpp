#include "simplify/simplify.h"
#include "ops/numeric.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

std::string ops_when_cleaned(const std::string& text) { return op_types(cleaned(parse(text)).graph); }

TEST(Simplifier, FoldsShapeArithmeticAndWhatFollowsFromIt) {
  EXPECT_EQ(ops_when_cleaned(R"((float[2,6] x) => (float[2,6] y) {
    s = Shape(x)  k = Constant<value_ints=[4]>()  m = Mod(s, k)  t = Add(m, k)  f = Cast<to=1>(t)
    i = Constant<value_int=0>()  g = Gather(f, i)  y = Mul(x, g) })"),
            "Mul");
}

TEST(Simplifier, KeepsDynamicAxesDynamic) {
  EXPECT_EQ(ops_when_cleaned(R"((float[n,m,6] x) => (float[n,m,2,3] y) {
    s = Shape<end=2>(x)  k = Constant<value_ints=[2,-1]>()  t = Concat<axis=0>(s, k)  y = Reshape(x, t) })"),
            "Reshape");
  EXPECT_EQ(ops_when_cleaned("(float[n,6] x) => (int64[2] y) { y = Shape(x) }"), "Shape");
}

TEST(Simplifier, FoldsIntegersAsTheRuntimeDoes) {
  const Model model = cleaned(parse(R"((float[1] x) => (int64[4] q, int64[4] r) {
    a = Constant<value_ints=[-7,7,-7,6]>()  b = Constant<value_ints=[2,-2,-2,-3]>()  q = Div(a, b)  r = Mod(a, b) })"));
  EXPECT_EQ(known_ints(model.graph[model.graph.outputs()[0].value]), (Ints{-3, -3, 3, -2}));
  EXPECT_EQ(known_ints(model.graph[model.graph.outputs()[1].value]), (Ints{1, -1, -1, 0}));
}

TEST(Simplifier, FoldsAnActivationOfAConstant) {
  EXPECT_EQ(ops_when_cleaned(R"((float[1,2] x, float[2,2] w, float[2] wscale) => (float[] y) {
    s = Softplus(wscale)  p = MatMul(x, w)  y = Mul(p, s) })"),
            "MatMul");
}

TEST(Simplifier, DoesNotFoldWhatWouldBloatTheFile) {
  EXPECT_EQ(ops_when_cleaned(R"((float[1] x, float[1] w) => (float[512,512] y) {
    s = Constant<value_ints=[512,512]>()  e = Expand(w, s)  y = Mul(x, e) })"),
            "Expand Mul");
}

TEST(Simplifier, MergesDuplicatesButNotRandomNodes) {
  EXPECT_EQ(ops_when_cleaned("(float[4] x) => (float[4] y) { a = Softsign(x)  b = Softsign(x)  y = Sub(a, b) }"),
            "Softsign Sub");
  EXPECT_EQ(ops_when_cleaned(R"((float[4] x) => (float[4] y) {
    a = RandomUniformLike<seed=1.0>(x)  b = RandomUniformLike<seed=1.0>(x)  y = Sub(a, b) })"),
            "RandomUniformLike RandomUniformLike Sub");
}

TEST(Simplifier, RemovesDropoutUnlessItsMaskIsRead) {
  EXPECT_EQ(ops_when_cleaned("(float[4] x) => (float[4] y) { d, m = Dropout(x)  y = Relu(d) }"), "Relu");
  EXPECT_EQ(ops_when_cleaned("(float[4] x) => (float[4] y, bool[4] m) { d, m = Dropout(x)  y = Relu(d) }"),
            "Dropout Relu");
}

TEST(Simplifier, WorksAroundAnOperatorThatItDoesNotKnow) {
  EXPECT_EQ(ops_when_cleaned(R"((float[1,2,4,4] x, float[2,2,1,1] w, float[2] wp) => (float[1,2,4,4] y) {
    a = Conv(x, w)  b = BatchNormalization(a, wp, wp, wp, wp)  g = com.microsoft.QuickGelu(b)
    c = Conv(g, w)  y = BatchNormalization(c, wp, wp, wp, wp) })"),
            "Conv QuickGelu Conv");
}

TEST(Simplifier, CleansBodiesAndRenamesWhatTheyCapture) {
  const Model model = cleaned(parse(R"((float[2] x, bool c) => (float[2] y) {
    t = Identity(x)
    y = If(c) <then_branch = a () => (float[2] p) { n = Neg(t)  p = Neg(n) }, else_branch = b () => (float[2] q) { q = Abs(t) }> })"));
  ASSERT_EQ(op_types(model.graph), "If");
  EXPECT_EQ((*model.graph[model.graph.sorted()[0]].attributes.get_if<Body>("then_branch"))->node_count(), 0);
}

TEST(Simplifier, MergesAndDropsTheRuntimesOwnKernels) {
  EXPECT_EQ(ops_when_cleaned(R"((float[4] x) => (float[4] y) {
    a = com.microsoft.QuickGelu(x)  b = com.microsoft.QuickGelu(x)  d = com.microsoft.FastGelu(x)  y = Mul(a, b) })"),
            "QuickGelu Mul");
}

TEST(Simplifier, FindsDuplicatesAmongManySiblings) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.input("x", {DataType::f32, {4}});
  for (int i = 0; i < 2000; ++i) b.output(b.op("LeakyRelu", {x}, {{"alpha", static_cast<float>(i % 500)}}));
  Rewriter rewriter(graph);
  Simplifier(builtin_rules()).clean(rewriter);
  EXPECT_EQ(graph.node_count(), 500);
}

TEST(Simplifier, FoldsBfloat16AndRoundsOnce) {
  const Model model = parse(R"((float[1] x) => (bfloat16[3] y) {
    k = Constant<value_floats=[256.0, 1.00390625, 3.0]>()  o = Constant<value_float=1.0>()  a = Cast<to=16>(k)
    b = Cast<to=16>(o)  s = Add(a, b)  y = Add(s, b) })");
  const Tensor sums = evaluate(*model.graph[model.graph.outputs()[0].value].constant);
  EXPECT_EQ(sums, Tensor::of(DataType::bf16, {3}, std::vector{258.0, 3.0, 5.0}));
  EXPECT_EQ(sums.view<std::uint16_t>()[1], 0x4040);
}

TEST(Simplifier, DoesNotFoldFloat16ArithmeticThatOverflows) {
  const auto model = [](const std::string& number) {
    return "(float16[4] x) => (float16[4] y) { k = Constant<value_float=" + number +
           ">()  c = Cast<to=10>(k)  s = Mul(c, c)  y = Div(x, s) }";
  };
  EXPECT_EQ(ops_when_cleaned(model("200.0")), "Div");
  EXPECT_EQ(ops_when_cleaned(model("400.0")), "Mul Div");
}

TEST(Simplifier, LeavesEveryOperatorOfAnUnknownOpsetAsItIs) {
  const auto is_known = [](int opset) {
    const Model model = parse("(float[4] x) => (float[4] y) { y = Relu(x) }", opset);
    return model.graph[model.graph.sorted()[0]].is("Relu");
  };
  EXPECT_TRUE(is_known(28));
  EXPECT_FALSE(is_known(29));
}

std::string ops_when_finished(const std::string& text) { return op_types(finished(parse(text)).graph); }

TEST(Simplifier, MergesClampsBeforeTheSearch) {
  const std::string text = R"((float[4] x) => (float[4] y) {
    l = Constant<value_float=0.0>()  h = Constant<value_float=0.5>()  r = Relu(x)  y = Clip(r, l, h) })";
  EXPECT_EQ(ops_when_cleaned(text), "Clip");
}

TEST(CleanUps, UnpackASequenceThatIsReadAtConstantPlaces) {
  const auto model = [](const std::string& sequence, const std::string& place) {
    return "(float[3,5] x, int64 free) => (float[] y) { i = Constant<value_int=-1>()  n = Constant<value_int=2>()  s "
           "= " +
           sequence + "  a = SequenceAt(s, " + place + ")  y = Neg(a) }";
  };
  EXPECT_EQ(ops_when_finished(model("SplitToSequence<axis=1>(x, n)", "i")), "Split Neg");
  EXPECT_EQ(ops_when_finished(model("SplitToSequence<axis=-1, keepdims=0>(x)", "n")), "Gather Neg");
  EXPECT_EQ(ops_when_finished(model("SequenceConstruct(x, x)", "i")), "Neg");
  EXPECT_EQ(ops_when_finished(model("SplitToSequence(x)", "free")), "SplitToSequence SequenceAt Neg");
}

TEST(CleanUps, RemoveAScatterThatOverwritesEverythingInOrder) {
  const auto model = [](const std::string& indices) {
    return "(float[2,2] x, float[2,2] z) => (float[2,2] y) { i = Constant<value=int64" + indices +
           ">()  s = ScatterND(x, i, z)  y = Neg(s) }";
  };
  EXPECT_EQ(ops_when_finished(model("[2,1] {0,1}")), "Neg");
  EXPECT_EQ(ops_when_finished(model("[2,2,2] {0,0,0,1,1,0,1,1}")), "Neg");
  EXPECT_EQ(ops_when_finished(model("[2,1] {1,0}")), "ScatterND Neg");
  EXPECT_EQ(ops_when_finished(model("[2,2,2] {0,0,1,0,0,1,1,1}")), "ScatterND Neg");
}

TEST(CleanUps, AskForEachExtentOnce) {
  const auto shapes_asked = [](const std::string& second) {
    const std::string ops =
        ops_when_finished("(float[n,4] x, float[m,4] z) => (int64[1] p, int64[1] q, float[] r) { r = Relu(" + second +
                          ")  p = Shape<end=1>(x)  s = Shape<end=1>(r)  q = Neg(s) }");
    return ops.find("Shape") == ops.rfind("Shape") ? 1 : 2;
  };
  EXPECT_EQ(shapes_asked("x"), 1);
  EXPECT_EQ(shapes_asked("z"), 2);
}

TEST(CleanUps, MergeTwinsWhoseExtentDependsOnTheData) {
  EXPECT_EQ(ops_when_finished("(float[4] x) => (int64[] y) { a = NonZero(x)  b = NonZero(x)  y = Add(a, b) }"),
            "NonZero Add");
}

}  // namespace
}  // namespace equigraph::testing
