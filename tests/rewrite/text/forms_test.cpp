// The choices that a rule leaves open.

#include <gmock/gmock.h>

#include "equigraph/error.h"
#include "rewrite/text/load.h"
#include "rewrite/text/pattern.h"
#include "support/rewriting.h"
#include "verify/verify.h"

namespace equigraph::testing {
namespace {

using ::testing::HasSubstr;

Rule rule_of(const std::string& text) { return parse_rules("version 2\n" + text, "my.rules").back(); }

/// The graph has the inputs `x` and `z`, the weights `w` and `wb`, and the output `y`.
std::string after(const std::string& rule, const std::string& body) {
  return ops_after_one_site(
      rule_of(rule), parse("(float[n,3] x, float[n,3] z, float[3,3] w, float[3] wb) => (float[] y) {" + body + "}"));
}

std::string error_of(const std::string& text) try {
  parse_rules(text, "my.rules");
  return "no error";
} catch (const InputError& error) {
  return error.what();
}

TEST(Forms, AnOptionalOperandCountsAsZeroOnTheRight) {
  const std::string rule =
      "rule r: Neg(Add(MatMul(x, w), b?)) => Sub(MatMul(x, Neg(w)), b) if constant(w) and constant(b)";
  EXPECT_EQ(after(rule, "m = MatMul(x, w)  a = Add(wb, m)  y = Neg(a)"), "MatMul Sub");
  EXPECT_EQ(after(rule, "m = MatMul(x, w)  y = Neg(m)"), "MatMul");
  EXPECT_EQ(after(rule, "m = MatMul(x, w)  a = Add(m, z)  y = Neg(a)"), "no site");
}

TEST(Forms, AClassIsOneOperatorThroughoutARuleAndKeepsItsAttributes) {
  const std::string rule = "class F = Relu | Clip\nrule r: F(F(x)) => F(x)";
  const std::string bounds = "l = Constant<value_float=0.1>()  h = Constant<value_float=0.5>()  a = Clip(x, l, h) ";
  EXPECT_EQ(after(rule, bounds + "y = Clip(a, l, h)"), "Clip");
  EXPECT_EQ(after(rule, bounds + "y = Clip(a, l)"), "no site");
  EXPECT_EQ(after(rule, bounds + "y = Relu(a)"), "no site");
}

TEST(Forms, ANamedPatternHasTheSameAlternativeOnBothSides) {
  const std::string rule =
      "pattern By(y, c) = Mul(y, c) | Div(y, c) if rank(c) == 1\nrule r: Neg(By(x, c)) => By(x, Neg(c))";
  EXPECT_EQ(after(rule, "m = Mul(wb, x)  y = Neg(m)"), "Neg Mul");
  EXPECT_EQ(after(rule, "m = Div(x, wb)  y = Neg(m)"), "Div");
  EXPECT_EQ(after(rule, "m = Div(x, z)  y = Neg(m)"), "no site");
}

TEST(Forms, ARepetitionMatchesMoreOftenThanItIsVerified) {
  const std::string rule = "rule r: Sum(Neg(x)...) => Neg(Add(x...))", parts = "a = Neg(x)  b = Neg(z) ";
  EXPECT_EQ(after(rule, parts + "y = Sum(a, b, b, a, a, b)"), "Add Add Add Add Add Neg");
  EXPECT_EQ(after(rule, parts + "y = Sum(a, b, z)"), "no site");
  const Verification result = verify(rule_of(rule));
  EXPECT_EQ(result.verdict, Verdict::proved);
  EXPECT_THAT(result.detail, HasSubstr("in 3 forms with up to 3 repeated terms"));
}

TEST(Forms, ANumberMatchesAFilledTensorThatEnlargesNothing) {
  const std::string rule = "rule r: Mul(x, 2) => Add(x, x)";
  EXPECT_EQ(after(rule, "c = Constant<value=float[3] {2,2,2}>()  y = Mul(x, c)"), "Add");
  EXPECT_EQ(after(rule, "c = Constant<value=float[1,1,1] {2}>()  y = Mul(x, c)"), "no site");
}

TEST(Forms, ReshapedMatchesAComputedTargetAndKeepsDynamicExtents) {
  const Model swapped = parse(R"((float[n,m] x) => (float[] y) {
    s = Shape(x)  i = Constant<value_ints=[1,0]>()  t = Gather(s, i)  r = Reshape(x, t)  y = Flatten<axis=0>(r) })");
  EXPECT_EQ(ops_after("merge-reshapes", swapped), "Reshape");
  const std::string rule = "rule r: Relu(Reshaped(x, s)) => Reshaped(Relu(x), s)";
  EXPECT_EQ(after(rule, "u = Constant<value_ints=[2]>()  r = Unsqueeze(x, u)  y = Relu(r)"), "Relu Reshape");
}

TEST(Forms, EachVariantIsASiteAtTheMarkedNode) {
  const Rule rule =
      rule_of(R"(rule r: for n in 2, 4 named "by": Neg(@Abs(x)) => Div(Mul(Abs(x), number(0 - n)), number(n)))");
  const Graph graph = parse("(float[3] x) => (float[3] y) { a = Abs(x)  y = Neg(a) }").graph;
  Sites sites;
  for (const NodeId id : graph.sorted()) rule.match(graph, id, sites);
  ASSERT_EQ(sites.size(), 2);
  EXPECT_EQ(sites[1].variant, "by 4");
  EXPECT_EQ(sites[1].nodes[0], graph.sorted()[0]);
  EXPECT_TRUE(verify(rule).holds());
}

TEST(Forms, OneFalseFormRefutesTheRule) {
  for (const char* text :
       {"class F = Sin | Tanh | Cos\nrule r: F(Neg(x)) => Neg(F(x))",
        "rule r: Activation(Neg(x)) => Neg(Activation(x))", "rule r: Relu(Add(x, b?)) => Add(Relu(x), b)",
        "rule r: Neg(Neg(x)) => x | Abs(Neg(x)) => x", "rule r: Concat(x, y..., axis=0) => Concat(y..., x, axis=0)"})
    EXPECT_EQ(verify(rule_of(text)).verdict, Verdict::refuted) << text;
}

TEST(Forms, AFormWithNoInstanceIsNoPass) {
  const Verification result = verify(rule_of("rule r: Neg(Neg(x)) => x | Abs(x) => x if rank(x) < 0"));
  EXPECT_EQ(result.verdict, Verdict::unknown);
  EXPECT_THAT(result.detail, HasSubstr("its form Abs(x)"));
}

TEST(Forms, OnlyWhatIsBroughtInCountsAsContrib) {
  EXPECT_TRUE(rule_of("rule r: Gelu(x) => com.microsoft.Gelu(x)").writes_contrib);
  EXPECT_FALSE(rule_of("rule r: Activation(Identity(x)) => Activation(x)").writes_contrib);
}

TEST(Migration, TheWordsOfChoicesWereNamesInVersionOne) {
  EXPECT_EQ(error_of("rule r: Add(Transpose(as, perm=not), for) => Add(for, Transpose(as, perm=not)) if not == [0]"),
            "no error");
  EXPECT_EQ(error_of("rule r: Relu(Relu(x)) => Relu(x) if not constant(x)  # If (not), then nothing."), "no error");
}

TEST(Migration, ALateRuleIsACleanUp) {
  const Rules rules = parse_rules("version 2\nrule late [any-type, late]: Neg(Neg(late)) => late  # [late]", "");
  EXPECT_EQ(rules[0].name, "late");
  EXPECT_EQ(rules[0].phase, Phase::cleanup);
  EXPECT_EQ(rules[0].forms[0]->source, "Neg(Neg(late)) => late");
}

TEST(Forms, ErrorsGiveThePlaceAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"class F = Relu | Rleu", "2:18: rules know no operator 'Rleu'"},
      {"class Relu = Abs", "2:7: the name Relu is taken"},
      {"class F = Relu | Softmax\nrule r: F(x, axis=0) => x", "3:14: Relu has no attribute 'axis'"},
      {"pattern P(a) = Relu(a)\nrule r: P(x, y) => x", "3:9: P takes 1 operands, not 2"},
      {"pattern P(a) = Relu(a) | Add(a, c)\nrule r: P(x) => c", "3:14: 'c' is not bound by every form"},
      {"rule r: Sum(x...) => x", "2:19: 'x' is repeated, so it needs '...'"},
      {"rule r: Relu(x) => Add(x...)", "2:24: nothing in this term is repeated"},
      {"rule r: MatMul(x, w?) => x", "2:9: MatMul cannot do without its optional operand"},
      {"rule r: Relu(vector(x, 1)) => x", "2:9: a constructor can only stand on the right side"},
      {"rule r: Relu(x) => vector(x)", "2:20: vector takes 2 arguments, not 1"},
      {"rule r: Relu(x) => x if per_channel(x)", "2:25: per_channel takes 3 arguments, not 1"},
      {"rule r: Relu(Reshaped(x)) => x", "2:14: Reshaped takes a tensor and a shape"},
      {"rule r: Relu(@x) => x", "2:9: '@' must mark an operator"},
  };
  for (const auto& [text, message] : faults)
    EXPECT_THAT(error_of("version 2\n" + text), HasSubstr("my.rules:" + message));
}

}  // namespace
}  // namespace equigraph::testing
