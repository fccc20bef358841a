#include "verify/verify.h"

#include <gmock/gmock.h>

#include <limits>
#include <set>

#include "rewrite/text/load.h"
#include "verify/exact.h"
#include "verify/prove.h"
#include "verify/trial.h"

// Long rules continue on a second line.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
namespace equigraph::testing {
namespace {

using ::testing::HasSubstr;

Rule rule_of(const std::string& text) { return parse_rules("rule test" + text, "test.rules").at(0); }
std::string_view verdict_on(const std::string& text) { return name_of(verify(rule_of(text)).verdict); }

Exact apply(Fn fn, const Exact& a, const Exact& b = {}) { return Exact::apply(fn, a, b, b); }

TEST(Exact, NeitherRoundsNorOverflows) {
  const Exact huge(1e300), tiny(1e-300), one(1), third = apply(Fn::div, one, Exact(3));
  EXPECT_EQ(apply(Fn::sub, huge + tiny, huge), tiny);
  EXPECT_EQ(apply(Fn::div, huge * huge * huge, huge * huge), huge);
  EXPECT_EQ(third * Exact(3), one);
  EXPECT_NE(third, Exact(1.0 / 3));
  EXPECT_NE(Exact(0x1p61), one);
  EXPECT_EQ(apply(Fn::floor, third * Exact(-3)), Exact(-1));
}

TEST(Exact, OrdersNumbersOrSaysThatItCannot) {
  const Exact lowest(-std::numeric_limits<double>::infinity());
  EXPECT_EQ(apply(Fn::max, Exact(-2), Exact(0.5)), Exact(0.5));
  EXPECT_EQ(apply(Fn::max, lowest, Exact(-1e300)), Exact(-1e300));
  EXPECT_EQ(apply(Fn::exp, lowest), Exact(0));
  EXPECT_EQ(apply(Fn::is_nan, lowest * Exact(0)), Exact(1));
  EXPECT_THROW(apply(Fn::max, Exact(1) + Exact(1e-30), Exact(1)), TooClose);
}

TEST(Family, CoversWhatTheManualSays) {
  std::set<std::string> seen;
  const Rule rule = rule_of(": Mul(Conv(x, w, **c), y) => x");
  for (int seed = 0; seed < 200; ++seed) {
    Draw draw(seed, DataType::f32, Draw::Values::generic);
    try {
      draw.sample(rule);
    } catch (const IllFormed&) {
      continue;
    }
    const Call conv = draw.graph().call(NodeId{0}), mul = draw.graph().call(NodeId{1});
    const Ints& pads = conv.attributes.ints("pads");
    const auto note = [&](bool happens, const std::string& what) { seen.insert(happens ? what : "no " + what); };
    note(conv.attributes.integer("group") > 1, "groups");
    note(conv.attributes.ints("strides")[0] > 1, "strides");
    note(conv.attributes.ints("dilations")[0] > 1, "dilations");
    note(pads[0] != pads[pads.size() / 2], "asymmetric pads");
    note(conv.inputs[0].rank() >= 4, "rank 4");
    note(conv.inputs[0].dim(-1) == 1, "extent 1");
    note(conv.inputs[0].dim(-1) == conv.inputs[0].dim(-2), "equal extents");
    note(mul.inputs[0] != mul.results[0], "left broadcast");
    note(mul.inputs[1].rank() < mul.results[0].rank(), "right broadcast");
  }
  EXPECT_EQ(seen.size(), 18) << ::testing::PrintToString(seen);
}

TEST(Verify, ProvesTheAlgebraOfTensors) {
  for (const char* text : {
           ": Mul(Add(x, y), z) => Add(Mul(x, z), Mul(y, z)) if rank(z) == 1",
           ": Relu(x) => Max(x, 0)",
           ": Pow(x, 2) => Mul(x, x)",
           ": Concat(Concat(x, y, axis=i), z, axis=i) => Concat(x, y, z, axis=i)",
           ": Split(Neg(x), axis=i, split=s) => Neg(Split(x, axis=i, split=s)[0]), Neg(Split(x, axis=i, split=s)[1])",
           ": MatMul(MatMul(x, y), z) => MatMul(x, MatMul(y, z)) if rank(y) == 2",
           ": Relu(MatMul(x, Concat(a, b, axis=1))) => Concat(Relu(MatMul(x, a)), Relu(MatMul(x, b)), axis=-1) if "
           "rank(a) == 2",
           ": Add(MatMul(x, a), MatMul(y, b)) => MatMul(Concat(x, y, axis=-1), Concat(a, b, axis=0))"
           " if shape(x) == shape(y) and shape(a) == shape(b) and rank(a) == 2",
       }) {
    EXPECT_EQ(verdict_on(text), "proved") << text;
  }
}

TEST(Verify, ChecksWhatItCannotProve) {
  EXPECT_EQ(verdict_on(": Reshape(Reshape(x, s), t) => Reshape(x, t)"), "checked");
  EXPECT_EQ(verdict_on(": Neg(Conv(x, w, **c)) => Conv(x, Neg(w), **c)"), "checked");
  EXPECT_EQ(verdict_on(": Tanh(Neg(x)) => Neg(Tanh(x))"), "checked");
  EXPECT_EQ(verdict_on(": Sigmoid(Neg(x)) => Sub(1, Sigmoid(x))"), "checked");
}

TEST(Verify, RefutesWhatHoldsOnlyForSomeShapesAttributesOrValues) {
  for (const char* text : {
           ": Mul(Conv(x, w), y) => Conv(x, w)",
           ": Add(MatMul(x, a), MatMul(x, b)) => MatMul(x, Add(a, b))",
           ": MatMul(MatMul(x, y), z) => MatMul(x, MatMul(y, z))",
           ": Transpose(Transpose(x, perm=p), perm=p) => x",
           ": Transpose(Add(x, y), perm=p) => Add(Transpose(x, perm=p), Transpose(y, perm=p))",
           ": Conv(x, a, **c), Conv(x, b, **c) => Split(Conv(x, Concat(a, b, axis=0), **c), axis=1) if shape(a) == "
           "shape(b)",
           ": Add(Conv(Add(a, b), w, **c), Conv(d, w, **c)) => Conv(Add(Add(a, b), d), w, **c) if shape(b) == shape(d)",
           ": Relu(AveragePool(x, **c)) => AveragePool(Relu(x), **c)",
           ": Slice(x, [0], [100]) => x",
           ": Min(x, 1000) => x",
           ": Tanh(Neg(x)) => Tanh(x)",
           ": Where(Equal(Add(x, 3000), 70001), 0, x) => x",
           ": Div(Mul(x, y), y) => x if shape(x) == shape(y)",
           ": Div(x, 10) => Mul(x, 0.1)",
           ": Cast(Cast(x, to=10), to=1) => x",
       }) {
    EXPECT_EQ(verdict_on(text), "refuted") << text;
  }
}

// The checker would stop these before the prover saw them.
TEST(Verify, TheProverAloneProvesNothingFalse) {
  for (const char* text : {
           ": Relu(Add(x, y)) => Add(Relu(x), Relu(y))",
           ": Sub(Add(x, y), y) => x",
           ": MatMul(x, y) => MatMul(y, x) if rank(x) == 2 and shape(x) == shape(y)",
           ": Relu(MatMul(x, y)) => MatMul(Relu(x), Relu(y))",
           ": MatMul(Mul(x, y), Mul(a, b)) => Mul(MatMul(x, a), MatMul(y, b)) if shape(x) == shape(y) and shape(a) == "
           "shape(b)",
           ": Add(MatMul(x, y), z) => MatMul(Add(x, z), y) if rank(z) == 0",
           ": MatMul(Concat(x, y, axis=-1), Concat(a, b, axis=0)) => Add(MatMul(x, a), MatMul(y, b)) if rank(a) == 2",
           ": Concat(x, y, axis=i) => Concat(y, x, axis=i)",
           ": Split(Concat(x, y, axis=i), axis=i) => x, y",
           ": Neg(x) => x if dim(x, 0) > 1000000",
       }) {
    const Rule rule = rule_of(text);
    Scope example;
    for (const Term& term : rule.pattern->terms) example[term.name] = Type{DataType::f32};
    const Proof proof = prove(*rule.pattern, example);
    EXPECT_TRUE(proof.doubt && !proof.rank) << text;
  }
}

TEST(Verify, GivesTheSmallestCounterexample) {
  const std::string values = verify(rule_of(": Relu(Neg(x)) => Neg(Relu(x))")).detail;
  EXPECT_THAT(values, HasSubstr("x = float32[] {1}"));
  EXPECT_THAT(values, HasSubstr("left result:  float32[] {0}\nright result: float32[] {-1}"));
  const std::string shapes = verify(rule_of(": Transpose(x, perm=p) => x")).detail;
  EXPECT_THAT(shapes, HasSubstr("has another shape"));
  EXPECT_THAT(shapes, HasSubstr("perm=[1,0]"));
}

TEST(Verify, WithoutEvidenceItIsUnknown) {
  EXPECT_THAT(verify(rule_of(": Concat(x, y) => x")).detail, HasSubstr("no instance was found: the attribute 'axis'"));
  EXPECT_EQ(verdict_on(": Relu(x) => x if rank(x) < 0"), "unknown");
  EXPECT_EQ(verdict_on(": Mul(Exp(x), Exp(y)) => Exp(Add(x, y))"), "unknown");
  EXPECT_EQ(verdict_on(": Where(Equal(Mul(x, 3), 1), 0, x) => x"), "unknown");  // False at 1/3 alone.
}

TEST(Verify, KnowsHowLogAndTanhFollowFromExp) {
  EXPECT_EQ(verdict_on(": Softplus(x) => Log(Add(Exp(x), 1))"), "checked");
  EXPECT_EQ(verdict_on(": Log(Exp(x)) => x"), "checked");
  EXPECT_EQ(verdict_on(": Tanh(x) => Sub(1, Div(2, Add(Mul(Exp(x), Exp(x)), 1)))"), "checked");
  EXPECT_EQ(verdict_on(": Tanh(x) => Sub(1, Div(2, Add(Exp(x), 1)))"), "refuted");
  EXPECT_EQ(verdict_on(": Exp(Log(x)) => x"), "refuted");  // Below 0.
}

TEST(Verify, AClaimForAnyTypeIsCheckedInItsOwnArithmetic) {
  for (const std::string text : {": Add(Add(x, y), z) => Add(x, Add(y, z))", ": Div(Mul(x, 2), 2) => x"}) {
    EXPECT_EQ(verdict_on(text), "proved");
    EXPECT_EQ(verdict_on(" [any-type]" + text), "refuted");
  }
}

TEST(Verify, WarnsOfARuleInCppThatHidesANan) {
  const auto match = [](const Graph& graph, NodeId root, Sites& sites) {
    if (!graph.producer(graph[root].input(), "Add")) return;
    sites.push_back({{root}, [=](Builder& b) {
                       b.replace(b.graph()[root].output(), b.graph().producer(b.graph()[root].input(), "Add")->input());
                     }});
  };
  const auto sample = [](Sketch& s) {
    const ValueId y = s.data({4});
    s.output(s.op("Sub", {s.add(s.data({4}), y), y}));
  };
  EXPECT_EQ(verify(Rule{"cancel", Phase::tuned, Domain::reals, {"Sub"}, match, sample}).caveat, "it can hide a NaN");
}

TEST(Verify, WarnsOfWhatTheRealsDoNotShow) {
  EXPECT_THAT(verify(rule_of(": Sub(Add(x, y), y) => x if shape(x) == shape(y)")).caveat, HasSubstr("NaN"));
  EXPECT_THAT(verify(rule_of(": Mul(Add(x, y), z) => Add(Mul(x, z), Mul(y, z)) if rank(z) == 0")).caveat,
              HasSubstr("infinity"));
  EXPECT_EQ(verify(rule_of(": Neg(Neg(x)) => x")).caveat, "");
}

TEST(Verify, ANativeRuleThatMissesAConditionIsRefuted) {
  const auto dropping = [](bool looks_at_order) {
    const auto match = [=](const Graph& graph, NodeId root, Sites& sites) {
      if (looks_at_order && !std::ranges::is_sorted(graph[root].attributes.ints("perm"))) return;
      sites.push_back({{root}, [=](Builder& b) { b.replace(b.graph()[root].output(), b.graph()[root].input()); }});
    };
    const auto sample = [](Sketch& s) {
      s.output(s.op("Transpose", {s.data(s.between(1, 3, 2))}, {{"perm", s.permutation(2)}}));
    };
    return Rule{"drop", Phase::cleanup, Domain::any, {"Transpose"}, match, sample};
  };
  EXPECT_EQ(verify(dropping(true)).verdict, Verdict::checked);
  EXPECT_EQ(verify(dropping(false)).verdict, Verdict::refuted);
  Rule idle = dropping(true);
  idle.roots = {"Relu"};
  EXPECT_EQ(verify(idle).verdict, Verdict::unknown);
}

}  // namespace
}  // namespace equigraph::testing
// NOLINTEND(bugprone-suspicious-missing-comma)
