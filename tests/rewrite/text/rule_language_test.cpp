#include <gmock/gmock.h>

#include "equigraph/error.h"
#include "rewrite/text/load.h"
#include "rewrite/text/pattern.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

using ::testing::HasSubstr;

std::string rewritten(const std::string& rule, const std::string& text) {
  return ops_after_one_site(parse_rules("rule test" + rule, "test.rules").at(0), parse(text));
}

std::string error_of(const std::string& text) {
  try {
    parse_rules(text, "my.rules");
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

TEST(RuleLanguage, ARuleOverTheRealsLeavesIntegersAlone) {
  const std::string body = " y) { a = Div(x, z) y = Mul(a, z) }", rule = ": Mul(Div(x, z), z) => Div(Mul(x, z), z)";
  EXPECT_EQ(rewritten(rule, "(float[3] x, float[3] z) => (float[3]" + body), "Mul Div");
  EXPECT_EQ(rewritten(rule, "(int32[3] x, int32[3] z) => (int32[3]" + body), "no site");
}

TEST(RuleLanguage, AnOmittedAttributeHasItsDefault) {
  const std::string rule = ": Conv(Neg(x), w) => Neg(Conv(x, w))",
                    start = "(float[1,1,5] x, float[1,1,2] w) => (float[] y) { a = Neg(x) y = Conv";
  EXPECT_EQ(rewritten(rule, start + "<strides=[1]>(a, w) }"), "Conv Neg");
  EXPECT_EQ(rewritten(rule, start + "<strides=[2]>(a, w) }"), "no site");
  EXPECT_EQ(rewritten(": Conv(Neg(x), w, **c) => Neg(Conv(x, w, **c))", start + "<strides=[2]>(a, w) }"), "Conv Neg");
}

TEST(RuleLanguage, ANumberIsAScalarConstant) {
  const auto scaled = [](const std::string& by) {
    return "(float[3] x) => (float[3] y) { c = Constant<value = " + by + ">() y = Mul(c, x) }";
  };
  EXPECT_THAT(rewritten(": Mul(x, 2) => Div(x, 0.5)", scaled("float {2}")), HasSubstr("Div"));
  EXPECT_EQ(rewritten(": Mul(x, 2) => Div(x, 0.5)", scaled("float {3}")), "no site");
}

TEST(RuleLanguage, AConditionMustHoldForEveryDynamicExtent) {
  const auto on = [](const std::string& extent) { return "(float[" + extent + "] x) => (float[] y) { y = Neg(x) }"; };
  for (const std::string test : {"dim(x, 0) != 1", "dim(x, 0) > 1", "shape(x) != [2]"}) {
    EXPECT_EQ(rewritten(": Neg(x) => Mul(x, -1) if " + test, on("3")), "Mul");
    EXPECT_EQ(rewritten(": Neg(x) => Mul(x, -1) if " + test, on("n")), "no site");
  }
}

TEST(RuleLanguage, SiblingsAreFoundOnceAndSplitAsTheyWere) {
  const std::string model =
      "(float[n,3] x, float[3,2] w, float[3,4] w2) => (float[] y, float[] z) { y = MatMul(x, w) z = MatMul(x, w2) }";
  const Rules rules =
      parse_rules("rule m: MatMul(x, a), MatMul(x, b) => Split(MatMul(x, Concat(a, b, axis=-1)), axis=-1)", "");
  EXPECT_EQ(ops_after_one_site(rules[0], parse(model)), "MatMul Split");
  const Graph graph = parse(model).graph;
  Sites sites;
  for (const NodeId root : graph.sorted()) rules[0].match(graph, root, sites);
  ASSERT_EQ(sites.size(), 1);
  EXPECT_EQ(sites[0].nodes, graph.sorted());
}

TEST(RuleLanguage, TheIndexOffersOnlyRulesWithTheSameOperators) {
  std::string text;
  const std::vector<std::string> names{"Abs", "Neg", "Relu", "Exp", "Sin", "Cos", "Tanh", "Erf"};
  for (const std::string& a : names) {
    for (const std::string& b : names) text += "rule " + a + b + ": Add(" + a + "(" + b + "(x)), y) => y\n";
  }
  const Rules rules = parse_rules(text, "");
  PatternIndex index;
  for (const Rule& rule : rules) index.add(rule);
  const Graph graph = parse("(float[3] x) => (float[3] y) { a = Sin(x) b = Exp(a) y = Add(x, b) }").graph;
  const auto found = index.candidates(graph, graph.sorted().back());
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0]->name, "ExpSin");
}

TEST(RuleLanguage, LineEndsTabsAndAMarkReadLikeACleanFile) {
  const Rules rules = parse_rules(
      "\xEF\xBB\xBF# Note.\r\nversion 1\r\n\r\nrule\ta-1 [cleanup]:\r\n\tNeg(Neg(x))  # why\r\n => x\r\n\r\n", "");
  ASSERT_EQ(rules.size(), 1);
  EXPECT_EQ(rules[0].name, "a-1");
  EXPECT_EQ(rules[0].phase, Phase::cleanup);
  EXPECT_EQ(rules[0].pattern->source, "Neg(Neg(x)) => x");
}

TEST(RuleLanguage, TheSummaryIsTheFirstSentenceOfTheCommentDirectlyAbove) {
  const auto summary_after = [](const std::string& before) {
    return parse_rules(before + "rule last: Neg(Neg(x)) => x", "my.rules").back().summary;
  };
  EXPECT_EQ(summary_after("# Scales by 0.5\n#  at once. A remark.\n"), "Scales by 0.5 at once.");
  EXPECT_EQ(summary_after("# The file.\r\n\r\n\t# Two \r\n#\r\n# lines\r\n  "), "Two lines");
  EXPECT_EQ(summary_after("rule a: Abs(Abs(x)) => Abs(x)  # Of a.\n# Of the last.\n"), "Of the last.");
  EXPECT_EQ(summary_after("rule a: Abs(Abs(x)) => Abs(x)  # Of a.\n"), "");
  EXPECT_EQ(summary_after("# The file.\nversion 2\n"), "");
  EXPECT_EQ(summary_after("# Apart.\n\n"), "");
}

TEST(RuleLanguage, ErrorsGiveThePlaceAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"rule a:\r\n  Transpose(x, perm=p) => Transpose(x, perm=q)", "2:45: 'q' is not bound by the left side of a"},
      {"rule a: Relu(x) => y", "1:20: 'y' is not bound"},
      {"rule a: Rleu(x) => x", "1:9: rules know no operator 'Rleu'"},
      {"rule a: Relu(x, y) => x", "1:9: Relu takes 1 operand, not 2"},
      {"rule a: Relu(x, axis=1) => x", "1:17: Relu has no attribute 'axis'"},
      {"rule a: Relu(x => x", "1:16: expected ',' or ')', but found '=>'"},
      {"rule a: Relu(x)\n\nrule b: Neg(x) => x", "1:16: expected '=>', but the next rule starts"},
      {"rule a: Relu(x) =>\n", "1:19: expected an operator or a name, but the file ends"},
      {"rule a Relu(x) => x", "1:8: expected ':'"},
      {"rule a [fast]: Relu(x) => x", "1:9: there is no tag 'fast'"},
      {"rule a: x => Relu(x)", "1:9: each result of the left side must be an operator's"},
      {"rule a: Relu(x), Relu(y) => x, y", "1:9: each result of the left side must share"},
      {"rule a: Relu(x), Neg(x) => x", "1:25: the left side has 2 results and the right side 1"},
      {"rule a: Transpose(x, perm=x) => x", "1:27: 'x' stands for a tensor, not an attribute's value"},
      {"rule a: Split(x)[2] => x", "1:18: this Split has 2 parts"},
      {"rule a: Relu(x) => x if size(x) == 1", "1:25: there is no function 'size'"},
      {"rule a: Relu(x) => x if rank(x)", "1:32: expected a comparison"},
      {"rule a: Mul(x, 1.2.3) => x", "1:16: '1.2.3' is not a number"},
      {"rule a: Relu(x) => x\nrule a: Neg(x) => x", "2:6: there is already a rule named a"},
      {"version 3\nrule a: Relu(x) => x", "1:1: this is version 3 of the rule language"},
      {"# Nothing.\n", "1:1: expected 'rule', but the file ends"},
      {std::string("r\0u\0", 4), "1:2: this is not UTF-8 text"},
      {"rule a: Transpose(x, perm=" + std::string(100000, '('), "1:425: a is too long"},
  };
  for (const auto& [text, message] : faults) EXPECT_THAT(error_of(text), HasSubstr("my.rules:" + message));
}

}  // namespace
}  // namespace equigraph::testing
