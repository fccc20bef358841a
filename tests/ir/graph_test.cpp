#include "ops/numeric.h"
#include "ops/shape_arithmetic.h"
#include "rewrite/rewriter.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

const Dim batch = Dim::symbol("batch", 2), length = Dim::symbol("length", 5);

TEST(Dim, IsAPolynomialWithASample) {
  const Dim area = (batch + 1) * length * 4;
  EXPECT_EQ(area, length * 4 + batch * 4 * length);
  EXPECT_EQ(area.sample(), 60);
  EXPECT_EQ(area.divide_exactly(length * 2), batch * 2 + 2);
  EXPECT_EQ(area.divide_exactly(batch), std::nullopt);
  EXPECT_TRUE((area - area).is_static());
}

TEST(Dim, EqualSamplesDoNotMakeExtentsEqual) {
  EXPECT_NE(batch, 2);
  EXPECT_NE(Dim::unknown(3), Dim::unknown(3));
  EXPECT_NE(broadcast(batch, length), batch);
  EXPECT_EQ(broadcast(at_most(length, 512), length), length);
}

TEST(ReshapeTarget, HoldsForEverySizeOrIsRefused) {
  EXPECT_EQ(reshape_target({batch, length, 6}, {batch, length, 2, 3}), (Ints{0, 0, 2, 3}));
  EXPECT_EQ(reshape_target({batch, length, 6}, {batch * length, 6}), (Ints{-1, 6}));
  EXPECT_EQ(reshape_target({batch, length, 6}, {length, batch, 6}), std::nullopt);
  EXPECT_EQ(reshape_target({batch, length, 6}, {batch, length * 6}), std::nullopt);  // -1 fails on an empty batch.
}

TEST(Rewriter, ARollbackRestoresNodesNamesAndSize) {
  Model model = parse("(float[2,4] x, float[4,4] w) => (float[2,4] y) { m = MatMul(x, w)  y = Relu(m) }");
  Graph& graph = model.graph;
  const std::string before = to_text(graph);
  const ValueId m = *graph.find("m");
  Rewriter rewriter(graph);
  const Rewriter::Mark start = rewriter.mark();
  ASSERT_EQ(
      rewriter.apply("test", {{graph[m].producer}, [&](Builder& b) { b.replace(m, b.op("Neg", {*graph.find("x")})); }}),
      Rewriter::Outcome::applied);
  EXPECT_EQ(to_text(graph), "m = Neg(x) : float32[2,4]\ny = Relu(m) : float32[2,4]\n");
  EXPECT_EQ(graph.weight_bytes(), 0);
  rewriter.rollback(start);
  EXPECT_EQ(to_text(graph), before);
  EXPECT_EQ(graph.weight_bytes(), 64);
}

TEST(Rewriter, DeclinesAMergeThatWouldMakeACycle) {
  Model model = parse("(float[2] x) => (float[2] y) { a = Relu(x)  t = Tanh(a)  y = Relu(t) }");
  Graph& graph = model.graph;
  const ValueId x = *graph.find("x"), a = *graph.find("a"), t = *graph.find("t"), y = *graph.find("y");
  const auto merge = [&](Builder& b) {
    const std::vector<ValueId> parts = b.split(b.op("Relu", {b.concat({x, t}, 0)}), 0, {2, 2});
    b.replace(a, parts[0]);
    b.replace(y, parts[1]);
  };
  EXPECT_EQ(Rewriter(graph).apply("test", {{graph[a].producer}, merge}), Rewriter::Outcome::declined);
  EXPECT_EQ(op_types(graph), "Relu Tanh Relu");
}

TEST(Builder, AnOperatorOnConstantsIsAnExpressionNotANode) {
  Graph graph;
  Builder b(graph);
  const ValueId two = b.constant(Tensor::scalar(DataType::f32, 2)), four = b.mul(two, two);
  EXPECT_EQ(graph.node_count(), 0);
  EXPECT_FALSE(graph[four].constant->tensor);
  EXPECT_EQ(evaluate(*graph[four].constant), Tensor::scalar(DataType::f32, 4));
}

}  // namespace
}  // namespace equigraph::testing
