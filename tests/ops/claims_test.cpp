// What each operator says of itself, and rules rely on, held against its meaning.

#include <fmt/format.h>

#include <cmath>

#include "check/feed.h"
#include "ops/numeric.h"
#include "rewrite/regions/axes.h"
#include "rewrite/sketch.h"
#include "support/instances.h"

namespace equigraph::testing {
namespace {

/// Calls that no blind draw finds.
const std::map<std::string, std::string> written_calls{
    {"Resize", "(float[2,2,3] x) => (float[] y) { s = Constant<value_floats=[1.0,1.0,2.0]>()  y = Resize(x, , s) }"},
    {"InstanceNormalization",
     "(float[2,3,4] x, float[3] g, float[3] b) => (float[] y) { y = InstanceNormalization(x, g, b) }"},
    {"com.microsoft.MatMulNBits", R"((float[2,3,16] x, uint8[2,1,8] k, float[2] s) => (float[] y) {
       y = com.microsoft.MatMulNBits<K=16, N=2, bits=4, block_size=16>(x, k, s) })"},
    {"Conv", "(float[2,3,4] x, float[3,1,2] k, float[3] b) => (float[] y) { y = Conv<group=3>(x, k, b) }"}};

/// Expects the graph's one node, and what `other` builds from its operands and its result, to give the same.
void expect_same(Graph graph, const Feed& feed, const char* claim,
                 const std::function<std::pair<ValueId, ValueId>(Builder&, NodeId)>& other) {
  SCOPED_TRACE(fmt::format("{}: {}", claim, to_text(graph)));
  Builder b(graph);
  const auto [first, second] = other(b, graph.sorted().back());
  b.output(first);
  b.output(second);
  const std::vector<Tensor> results = evaluate(graph, feed);
  EXPECT_EQ(difference(results.end()[-2], results.back()).cause, "");
}

/// Returns how many claims were tested.
int test_claims(const Graph& graph, const Feed& feed, Sketch& random) {
  const NodeId id = graph.sorted().back();
  const Node& node = graph[id];
  const Call call = graph.call(id);
  const Type& result = call.results[0];
  int claims = 0;
  for (int axis = 0; node.op->carries && axis < result.rank(); ++axis) {
    const OperandAxes axes = node.op->carries(call, axis);
    if (!axes || result.dim(axis) == 1) continue;
    const Ints places = random.between(0, result.dim(axis).size() - 1, random.between(2, 4));
    expect_same(graph, feed, "carries", [&](Builder& b, NodeId) {
      std::vector<ValueId> inputs = node.inputs;
      for (std::size_t slot = 0; slot < inputs.size(); ++slot)
        inputs[slot] = (*axes)[slot] == whole ? inputs[slot] : b.gather(inputs[slot], (*axes)[slot], places);
      return std::pair(b.gather(node.output(), axis, places), with_extent(b, node, inputs, axis, std::ssize(places)));
    });
    ++claims;
  }
  if (const Ints perm = random.permutation(result.rank()); operand_axes(graph, id, every_axis)) {
    expect_same(graph, feed, "transposed", [&](Builder& b, NodeId own) {
      std::vector<ValueId> inputs = node.inputs;
      for (ValueId& input : inputs) {
        Shape shape = b.shape(input);
        shape.insert(shape.begin(), perm.size() - shape.size(), 1);
        input = b.transpose(b.reshape(input, shape), perm);
      }
      return std::pair(b.transpose(node.output(), perm), on_transposed(b, own, inputs, perm));
    });
    ++claims;
  }
  if (node.op->commutes) {
    expect_same(graph, feed, "commutes", [&](Builder& b, NodeId) {
      return std::pair(node.output(), b.like(node, {node.input(1), node.input()}));
    });
    ++claims;
  }
  if (!node.op->makes_non_finite) {
    for (const double value : evaluate(graph, feed)[0].values<double>())
      EXPECT_TRUE(std::isfinite(value)) << to_text(graph);
  }
  return claims;
}

class Claims : public ::testing::TestWithParam<std::string> {};

TEST_P(Claims, AreTrueOfTheMeaning) {
  const Op& op = *find_op(GetParam());
  Graph unused;
  Sketch random(unused, 0);
  int claims = 0;
  for_instances(op, 20, [&](const Graph& graph, const Feed& feed) { claims += test_claims(graph, feed, random); });
  if (written_calls.contains(GetParam())) {
    const Graph graph = parse(written_calls.at(GetParam())).graph;
    claims += test_claims(graph, draw_feed(graph), random);
  }
  EXPECT_EQ(claims > 0, op.carries || op.transposed || op.commutes);
}

std::vector<std::string> all_names() {
  std::vector<std::string> names;
  for (const Op& op : all_ops()) names.emplace_back(op.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Ops, Claims, ::testing::ValuesIn(all_names()),
                         [](const auto& each) { return as_test_name(each.param); });

}  // namespace
}  // namespace equigraph::testing
