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

TEST(Simplifier, LeavesHalfPrecisionArithmeticInItsOrder) {
  EXPECT_EQ(ops_when_cleaned(R"((float16[4] x) => (float16[4] y) {
    k = Constant<value_float=400.0>()  c = Cast<to=10>(k)  m = Mul(x, c)  y = Mul(m, c) })"),
            "Mul Mul");
}

}  // namespace
}  // namespace equigraph::testing
