#include <gmock/gmock.h>

#include "equigraph/error.h"
#include "rewrite/rewriter.h"
#include "rewrite/text/load.h"
#include "rewrite/text/pattern.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

using ::testing::HasSubstr;

/// The operators after the rule's first site is applied, or "no site". ONNX Runtime must see no change.
std::string rewritten(const Rule& rule, const std::string& text) {
  const Model before = parse(text);
  Model after = before;
  RuleIndex index;
  index.add(rule);
  for (const NodeId root : after.graph.sorted()) {
    for (const Match& match : index.match(after.graph, root)) {
      if (Rewriter(after.graph).apply(match) != Rewriter::Outcome::applied) continue;
      EXPECT_TRUE(same_answers(before, after));
      return op_types(after.graph);
    }
  }
  return "no site";
}

std::string rewritten(const std::string& rule, const std::string& text) {
  return rewritten(parse_rules("rule test" + rule, "test.rules").at(0), text);
}

std::string error_of(const std::string& text) {
  try {
    parse_rules(text, "my.rules");
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

struct Case {
  std::string rule, inputs, body, becomes, near_miss;
};

// Each body's last value is `y`. The near miss is another body on the same inputs.
const std::vector<Case> cases{
    {"cancel-negations", "int32[3] x", "a = Neg(x) b = Neg(a) y = Abs(b)", "Abs", "a = Neg(x) b = Abs(a) y = Neg(b)"},
    {"cancel-nots", "bool[3] x", "a = Not(x) b = Not(a) y = And(b, x)", "And", "a = Not(x) b = Or(a, x) y = Not(b)"},
    {"merge-relus", "float[n] x", "a = Relu(x) y = Relu(a)", "Relu", "a = LeakyRelu(x) y = Relu(a)"},
    {"merge-abs", "float[n] x", "a = Abs(x) y = Abs(a)", "Abs", "a = Sin(x) y = Abs(a)"},
    {"abs-of-negation", "float[n] x", "a = Neg(x) y = Abs(a)", "Abs", "a = Abs(x) y = Neg(a)"},
    {"add-negation", "float[3] x, float[3] z", "a = Neg(z) y = Add(a, x)", "Sub",
     "a = Neg(z) b = Add(a, x) y = Mul(a, b)"},
    {"subtract-negation", "float[3] x, float[3] z", "a = Neg(z) y = Sub(x, a)", "Add", "a = Neg(z) y = Sub(a, x)"},
    {"where-not", "float[9] x, float[9] z, bool[9] c", "a = Not(c) y = Where(a, x, z)", "Where", "y = Where(c, x, z)"},
    {"merge-scales", "float[n,3] x, float[3] w, float[1] w2", "a = Mul(w, x) y = Mul(a, w2)", "Mul",
     "l = Constant<value = float {-3.4e38}>() a = Mul(x, l) y = Mul(a, w)"},
    {"merge-divisors", "float[n,3] x, float[3] wp, float[1] wp2", "a = Div(x, wp) y = Div(a, wp2)", "Div",
     "a = Div(wp, x) y = Div(a, wp2)"},
    {"merge-offsets", "float[2,3] x, float[3] w, float[3] w2, float[2,1] w3", "a = Add(x, w) y = Add(w2, a)", "Add",
     "a = Add(x, w) y = Add(a, w3)"},
    {"merge-offset-and-subtraction", "float[2,3] x, float[3] w, float[3] w2", "a = Sub(x, w) y = Add(a, w2)", "Add",
     "a = Sub(x, w) b = Add(a, w2) y = Mul(a, b)"},
    {"relu-after-max-pool", "float[1,2,n] x", "a = Relu(x) y = MaxPool<kernel_shape=[2], pads=[1,0]>(a)",
     "MaxPool Relu", "a = Relu(x) y = AveragePool<kernel_shape=[2], pads=[1,0]>(a)"},
    {"gelu-in-fusable-order", "float[n] x, float[1] w",
     "h = Constant<value = float {0.5}>() a = Erf(x) b = Add(a, w) c = Mul(h, b) y = Mul(x, c)", "Erf Add Mul Mul",
     "a = Erf(x) b = Add(a, w) c = Mul(x, b) y = Mul(x, c)"},
    {"mean-as-global-pool", "float[n,2,3,3] x", "y = ReduceMean<axes=[-1,2]>(x)", "GlobalAveragePool",
     "y = ReduceMean<axes=[2,3], keepdims=0>(x)"},
    {"gate-into-weight", "float[1,2,2,2] x, float[1,2,1,1] g, float[3,2,2,2] w, float[3] wb",
     "a = Mul(g, x) y = Conv(a, w, wb)", "Mul Conv", "a = Mul(x, x) y = Conv(a, w, wb)"},
    {"square-as-product", "float[n] x", "e = Constant<value = float {2}>() y = Pow(x, e)", "Mul",
     "e = Constant<value = float {3}>() y = Pow(x, e)"},
    {"merge-transposes", "float[2,n,4] x", "a = Transpose<perm=[1,2,0]>(x) y = Transpose<perm=[1,0,2]>(a)", "Transpose",
     "a = Transpose<perm=[1,2,0]>(x) b = Softmax(a) y = Transpose<perm=[1,0,2]>(b)"},
    {"cancel-split-concat", "float[4,4] x", "a, b = Split(x) c = Concat<axis=0>(a, b) y = Abs(c)", "Abs",
     "a, b = Split(x) y = Concat<axis=0>(b, a)"},
    {"cancel-concat-split", "float[2,5] x, float[2,5] z, float[1,5] u, float[3,5] v",
     "c = Concat<axis=0>(x, z) a, b = Split(c) y = Sub(a, b)", "Sub",
     "c = Concat<axis=0>(u, v) a, b = Split(c) y = Sub(a, b)"},
    {"relu-before-transpose", "float[2,n] x", "a = Transpose(x) y = Relu(a)", "Relu Transpose",
     "a = Transpose(x) b = Relu(a) y = Add(a, b)"},
    {"sigmoid-before-transpose", "float[2,n] x", "a = Transpose(x) y = Sigmoid(a)", "Sigmoid Transpose",
     "a = Transpose(x) y = Softmax(a)"},
    {"tanh-before-transpose", "float[2,n] x", "a = Transpose(x) y = Tanh(a)", "Tanh Transpose",
     "a = Tanh(x) y = Transpose(a)"},
    {"merge-transposes-around-relu", "float[2,3,4] x", "a = Transpose(x) b = Relu(a) y = Transpose<perm=[1,0,2]>(b)",
     "Relu Transpose", "a = Transpose(x) b = Softmax(a) y = Transpose<perm=[1,0,2]>(b)"},
    {"transpose-after-add", "float[3,3,3] x, float[3,3,3] z", "a = Transpose(x) b = Transpose(z) y = Add(a, b)",
     "Add Transpose", "a = Transpose(x) b = Transpose<perm=[1,0,2]>(z) y = Add(a, b)"},
    {"transpose-after-mul", "float[4,3] x, float[4,3] z, float[1,3] u",
     "a = Transpose(x) b = Transpose(z) y = Mul(a, b)", "Mul Transpose",
     "a = Transpose(x) b = Transpose(u) y = Mul(a, b)"},
    {"transpose-after-concat", "float[2,2,2] x, float[2,2,2] z",
     "a = Transpose<perm=[1,2,0]>(x) b = Transpose<perm=[1,2,0]>(z) y = Concat<axis=0>(a, b)", "Concat Transpose",
     "a = Transpose<perm=[1,2,0]>(x) b = Transpose(z) y = Concat<axis=0>(a, b)"},
    {"relu-after-concat", "float[2,n] x, float[2,3] z", "a = Relu(x) b = Relu(z) y = Concat<axis=-1>(a, b)",
     "Concat Relu", "a = Relu(x) y = Concat<axis=-1>(a, z)"},
    {"relu-before-split", "float[4,n] x", "a, b = Split(x) c = Relu(a) d = Relu(b) y = Sub(c, d)", "Relu Split Sub",
     "a, b = Split(x) c = Relu(a) y = Sub(c, b)"},
    {"factor-matmul", "float[n,3] x, float[3,2] w, float[3,2] w2, float[3,1] w3",
     "a = MatMul(x, w) b = MatMul(x, w2) y = Add(a, b)", "MatMul", "a = MatMul(x, w) b = MatMul(x, w3) y = Add(a, b)"},
    {"factor-matmul-weight", "float[4,3] x, float[4,3] z, float[3,2] w, float[3,2] w2",
     "a = MatMul(x, w) b = MatMul(z, w) y = Add(a, b)", "Add MatMul",
     "a = MatMul(x, w) b = MatMul(z, w2) y = Add(a, b)"},
    {"merge-matmul-chain", "float[n,4] x, float[4,4] w, float[4,1] w2, float[1,4] w3",
     "a = MatMul(x, w) y = MatMul(a, w2)", "MatMul", "a = MatMul(x, w2) y = MatMul(a, w3)"},
    {"merge-matmul-chain-with-bias", "float[n,4] x, float[4,4] w, float[4] w2, float[1] w3",
     "a = MatMul(x, w) b = Add(w2, a) y = MatMul(b, w)", "MatMul Add",
     "a = MatMul(x, w) b = Add(w3, a) y = MatMul(b, w)"},
    {"transpose-matmul", "float[2,n,4] x, float[4,3] w", "a = MatMul(x, w) y = Transpose<perm=[0,2,1]>(a)",
     "Transpose MatMul", "a = MatMul(x, w) y = Transpose<perm=[1,0,2]>(a)"},
    {"absorb-transposes-into-matmul", "float[2,4,n] x, float[4,3] w, float[4] w2",
     "a = Transpose<perm=[0,2,1]>(x) b = MatMul(a, w) y = Transpose<perm=[0,2,1]>(b)", "MatMul",
     "a = Transpose<perm=[0,2,1]>(x) b = MatMul(a, w2) y = Transpose(b)"},
};

TEST(TextRules, EachFiresAndHasANearMiss) {
  for (const Rule& rule : shipped_text_rules()) {
    if (rule.name.starts_with("gen-")) continue;
    SCOPED_TRACE(rule.name);
    const auto found = std::ranges::find(cases, rule.name, &Case::rule);
    ASSERT_NE(found, cases.end());
    const auto model = [&](const std::string& body) {
      const std::string dtype = found->inputs.substr(0, found->inputs.find('['));
      return "(" + found->inputs + ") => (" + dtype + "[] y) { " + body + " }";
    };
    EXPECT_EQ(rewritten(rule, model(found->body)), found->becomes);
    EXPECT_EQ(rewritten(rule, model(found->near_miss)), "no site");
  }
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
  EXPECT_EQ(rewritten(rules[0], model), "MatMul Split");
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
      {"version 2\nrule a: Relu(x) => x", "1:1: this is version 2 of the rule language"},
      {"# Nothing.\n", "1:1: expected 'rule', but the file ends"},
      {std::string("r\0u\0", 4), "1:2: this is not UTF-8 text"},
      {"rule a: Transpose(x, perm=" + std::string(100000, '('), "1:425: a is too long"},
  };
  for (const auto& [text, message] : faults) EXPECT_THAT(error_of(text), HasSubstr("my.rules:" + message));
}

}  // namespace
}  // namespace equigraph::testing
