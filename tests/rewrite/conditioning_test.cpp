// Edits that are true over the reals, beside constants or readers that make them wrong in floating point.

#include <fmt/format.h>

#include "rewrite/rewriter.h"
#include "rewrite/text/load.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

/// `y` is `x` after two operators, each with a number. `type` is ONNX's number for the element type.
Model two_steps(const char* first, double a, const char* second, double b, const std::string& rest = "y = Neg(v)",
                const char* name = "float", int type = 1) {
  return parse(fmt::format(R"(({4}[8] x) => (y) {{
    p = Constant<value_float={1:#e}>()  q = Constant<value_float={3:#e}>()  a = Cast<to={5}>(p)  b = Cast<to={5}>(q)
    u = {0}(x, a)  v = {2}(u, b)  {6} }})",
                           first, a, second, b, name, type, rest));
}

std::string ops_when_cleaned(const Model& model) { return op_types(cleaned(model).graph); }

TEST(Conditioning, MergesOffsetsUnlessOneWouldLoseItsDigits) {
  EXPECT_EQ(ops_when_cleaned(two_steps("Sub", 100, "Add", 0.5)), "Add Neg");
  EXPECT_EQ(ops_when_cleaned(two_steps("Sub", 999000, "Add", 0.01)), "Sub Add Neg");
  EXPECT_EQ(ops_when_cleaned(two_steps("Add", 1, "Add", 1e-8)), "Add Add Neg");
  EXPECT_EQ(ops_when_cleaned(two_steps("Add", 12582912, "Add", -12582912)), "Add Add Neg");  // It rounds to integers.
}

TEST(Conditioning, MergesScalesThatAreFarFromTheEndsOfTheRange) {
  EXPECT_EQ(ops_when_cleaned(two_steps("Mul", 1e7, "Mul", 1e-9)), "Mul Neg");
  EXPECT_EQ(ops_when_cleaned(two_steps("Mul", 1e-30, "Mul", 1e30)), "Mul Mul Neg");
  EXPECT_EQ(ops_when_cleaned(two_steps("Div", 1e-15, "Div", 1e-15)), "Div Div Neg");
}

TEST(Conditioning, HoldsFloat16ToItsOwnLimits) {
  const auto halves = [](const char* op, double a, double b) {
    return ops_when_cleaned(two_steps(op, a, op, b, "y = Neg(v)", "float16", 10));
  };
  EXPECT_EQ(halves("Mul", 40, 40), "Mul Neg");
  EXPECT_EQ(halves("Mul", 400, 400), "Mul Mul Neg");
  EXPECT_EQ(halves("Div", 1e-3, 1e-3), "Div Div Neg");
  EXPECT_EQ(halves("Add", 2, 1), "Add Neg");
  EXPECT_EQ(halves("Add", -100, 50), "Add Add Neg");
}

TEST(Conditioning, FoldsAMeanIntoTheNextLayerOnlyIfItIsNearZero) {
  const auto folded = [](double mean, double gain, int width) {
    const Model model = cleaned(parse(fmt::format(R"((float[n,{2}] x, float[{2},{2}] w) => (y) {{
      m = Constant<value_float={0:#e}>()  g = Constant<value_float={1:#e}>()  s = Mul(w, g)  d = Sub(x, m)  y = MatMul(d, s) }})",
                                                  mean, gain, width)));
    return ops_after("fold-into-next-layers", model);
  };
  for (const int width : {3, 80}) {  // A small weight is computed, and a large one is estimated.
    EXPECT_EQ(folded(0.45, 4, width), "MatMul Add");
    EXPECT_EQ(folded(999000, 1e-6, width), "no site");
    EXPECT_EQ(folded(47.6, 100, width), "no site");
  }
}

TEST(Conditioning, LetsALargeOffsetBeCopied) {
  const Model model = parse(R"((float[n,2] x, float[2,2] w, float[2,2] w2) => (y) {
    c = Constant<value_floats=[1e6, -1e9]>()  a = MatMul(x, w)  b = Add(a, c)  d = MatMul(x, w2)  y = Sub(b, d) })");
  EXPECT_EQ(ops_after("merge-parallel-products", model), "MatMul Add Split Sub");
}

TEST(Conditioning, DoesNotLetAFloat16ProductGrowByScalingItLater) {
  const Rules rules = parse_rules(
      "rule scale-later: MatMul(Mul(x, s), y) => Mul(MatMul(x, y), s) if constant(s) and rank(s) == 0", "my.rules");
  RuleIndex index;
  index.add(rules[0]);
  const auto outcome = [&](const char* name, int type) {
    Model model = parse(fmt::format(R"(({0}[4,256] x, {0}[256,4] z) => (y) {{
      k = Constant<value_float=0.0625>()  s = Cast<to={1}>(k)  m = Mul(x, s)  y = MatMul(m, z) }})",
                                    name, type));
    return Rewriter(model.graph).apply(index.match(model.graph, model.graph.sorted().back()).at(0));
  };
  EXPECT_EQ(outcome("float", 1), Rewriter::Outcome::applied);
  EXPECT_EQ(outcome("float16", 10), Rewriter::Outcome::inaccurate);
}

TEST(StepFunctions, KeepTheOrderOfTheArithmeticBeforeThem) {
  for (const char* rest : {"y = Floor(v)", "y = Round(v)", "r = Relu(v)  y = Cast<to=7>(r)", "y = Less(v, x)",
                           "y = ArgMax(v)", "e = Elu(v)  y = Sign(e)"}) {
    EXPECT_EQ(ops_when_cleaned(two_steps("Mul", 0.01, "Mul", 20, rest)).substr(0, 8), "Mul Mul ") << rest;
  }
  EXPECT_EQ(ops_when_cleaned(two_steps("Mul", 0.01, "Mul", 20, "y = Cast<to=10>(v)")), "Mul Cast");
}

TEST(StepFunctions, DoNotReachBackThroughATrainedLayer) {
  const auto model = [](const std::string& weight) {
    return parse(R"((float[n,4] x, float[4,4] w) => (y) { a = Constant<value_float=0.1>()
      k = Constant<value=float[4,1] {0.25, 0.5, 0.15, 0.1}>()  u = Mul(x, a)  v = Mul(u, a)  r = Relu(v)  m = MatMul(r, )" +
                 weight + ")  y = Ceil(m) }");
  };
  EXPECT_EQ(ops_when_cleaned(model("w")), "Mul Relu MatMul Ceil");
  EXPECT_EQ(ops_when_cleaned(model("k")), "Mul Mul Relu MatMul Ceil");
}

}  // namespace
}  // namespace equigraph::testing
