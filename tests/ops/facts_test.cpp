// Operators outside ONNX's own domain, and those of which only facts are known.

#include "ops/facts.h"

#include "ops/op.h"
#include "ops/spelling.h"
#include "rewrite/rewriter.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

const Node& last_node(const Model& model) { return model.graph[model.graph.sorted().back()]; }

TEST(Facts, HoldForForeignFormsAndOnlyInTheirDomain) {
  const Model reflecting = parse(R"((float[4] x, int64[2] p) => (float[] y) { y = Pad<mode="reflect">(x, p) })");
  EXPECT_EQ(last_node(reflecting).op, nullptr);
  EXPECT_TRUE(has_trait(last_node(reflecting), Trait::passes_on));
  EXPECT_EQ(operand_role({.op_type = "GRU"}, 5), OperandRole::state);
  EXPECT_EQ(operand_role({.op_type = "GRU", .domain = "custom"}, 5), OperandRole::data);
  EXPECT_TRUE(is_deterministic({.op_type = "QGemm", .domain = "com.microsoft"}));
  EXPECT_FALSE(is_pure({.op_type = "DistributedMatMul", .domain = "com.microsoft"}));
  EXPECT_FALSE(is_deterministic({.op_type = "RandomNormalLike"}));
}

TEST(Spelled, TheLastAxesOfAReductionCountFromTheBack) {
  const auto axes = [](const std::string& stated, int opset) {
    const Graph graph =
        parse("(float[2,3,4] x) => (float[] y) { y = ReduceMean<axes=" + stated + ">(x) }", opset).graph;
    return spell(graph.call(graph.sorted().at(0)), opset).attributes.ints("axes");
  };
  EXPECT_EQ(axes("[2,1]", 11), (Ints{-2, -1}));
  EXPECT_EQ(axes("[0,-1]", 11), (Ints{0, 2}));
  EXPECT_EQ(axes("[2]", 10), Ints{2});
}

TEST(VendorNodes, AreKnownWithTheirOutputsOutOfTheirSlots) {
  const Model model = parse(R"((float[n,4] x, float[4] g) => (float[n,4] y, float[n,4] s) {
    y, "", "", s = com.microsoft.SkipLayerNormalization<epsilon=0.1>(x, x, g) })");
  ASSERT_NE(last_node(model).op, nullptr);
  EXPECT_EQ(model.graph[last_node(model).outputs.at(1)].name, "s");
  const Model spelled_out = parse(R"((float[n,4] x, float[4] g) => (float[n,4] y, float[n,4] s) {
    s = Add(x, x)  y = LayerNormalization<epsilon=0.1>(s, g) })");
  EXPECT_TRUE(same_answers(spelled_out, model));
}

TEST(VendorNodes, StayForeignAndTypedInFormsThatAreNotDefined) {
  for (const char* call : {"y, mean = com.microsoft.SkipLayerNormalization<epsilon=0.1>(x, x, w)",
                           "y = com.microsoft.Gelu<unheard_of=1>(x)"}) {
    const Model model = parse(std::string("(float[3,4] x, float[4] w) => (float[] y) { ") + call + " }");
    EXPECT_EQ(last_node(model).op, nullptr) << call;
    EXPECT_EQ(model.graph[last_node(model).output()].type.text(), "float32[3,4]") << call;
  }
  const Model model = parse(R"((uint8[3,1] a, uint8[4] b, float s) => (uint8[] y) {
    y = com.microsoft.QLinearAdd(a, s, , b, s, , s) })");
  EXPECT_EQ(last_node(model).op, nullptr);
  EXPECT_EQ(model.graph[last_node(model).output()].type.text(), "uint8[3,4]");
}

TEST(VendorNodes, AreFoldedUnlessTheyUnpackAWeight) {
  const Model model = parse(R"((float[4] x, float[4] w) => (float[4] y, float[2] z) {
    q = Constant<value=uint8[2]{1,2}>()  s = Constant<value_float=0.5>()
    y = com.microsoft.Gelu(w)  z = DequantizeLinear(q, s) })");
  EXPECT_TRUE(model.graph[*model.graph.find("y")].constant);
  EXPECT_FALSE(model.graph[*model.graph.find("z")].constant);
}

TEST(VendorNodes, OfANewKindComeOnlyFromARuleThatSaysSo) {
  const auto outcome = [](const std::string& from, bool writes_contrib) {
    Graph graph = parse("(float[4] x) => (float[4] y) { y = " + from + "(x) }", 20).graph;
    const NodeId id = graph.sorted().at(0);
    const Rule rule{.name = "mine", .writes_contrib = writes_contrib};
    const auto apply = [=](Builder& b) {
      b.replace(b.graph()[id].output(), b.op("com.microsoft.Gelu", {b.graph()[id].input()}));
    };
    return Rewriter(graph).apply({&rule, {{id}, apply}});
  };
  EXPECT_EQ(outcome("Gelu", false), Rewriter::Outcome::declined);
  EXPECT_EQ(outcome("Gelu", true), Rewriter::Outcome::applied);
  EXPECT_EQ(outcome("com.microsoft.Gelu", false), Rewriter::Outcome::applied);
}

}  // namespace
}  // namespace equigraph::testing
