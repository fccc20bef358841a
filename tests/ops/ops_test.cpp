// The verifier is only as right as the operators' meanings, so each is compared with ONNX Runtime, in floating point
// and in exact arithmetic, on the family of shapes and attributes that rules are checked on.

#include <cmath>
#include <set>

#include "ops/numeric.h"
#include "support/instances.h"
#include "verify/exact.h"

namespace equigraph::testing {
namespace {

/// The exact algebra has no sign of zero, so it gives NaN for any division by zero.
::testing::AssertionResult are_close(const std::vector<double>& want, const std::vector<double>& got, bool is_exact) {
  for (std::size_t i = 0; i < want.size(); ++i) {
    const double a = want[i], b = got.at(i);
    const bool both_lack_a_value = std::isnan(b) && (std::isnan(a) || (is_exact && std::isinf(a)));
    if (a != b && !both_lack_a_value && !(std::abs(a - b) <= 1e-4 * (1 + std::abs(a)))) {
      return ::testing::AssertionFailure() << "element " << i << " is " << b << ", not " << a;
    }
  }
  return ::testing::AssertionSuccess();
}

void expect_runtime_agrees(const Graph& graph, const Feed& feed) {
  const std::vector<Tensor> numeric = evaluate(graph, feed);
  SCOPED_TRACE(to_text(graph));
  std::vector<Array> inputs;
  for (const Port& port : graph.inputs()) inputs.push_back(exact_algebra().constant(feed.at(port.name)));
  const std::vector<Array> exact = evaluate(exact_algebra(), graph, inputs);
  const Outputs outputs = run({graph}, feed);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& want = outputs[i].parts.at(0);
    ASSERT_EQ(numeric[i].type().text(), want.type().text());
    ASSERT_EQ(exact[i]->type.text(), want.type().text());
    std::vector<double> approximations;
    for (const Exact& element : exact_elements(exact[i])) approximations.push_back(element.approximation());
    EXPECT_TRUE(are_close(want.values<double>(), numeric[i].values<double>(), false));
    EXPECT_TRUE(are_close(want.values<double>(), approximations, true)) << "in exact arithmetic";
  }
}

class Meaning : public ::testing::TestWithParam<std::string> {};

TEST_P(Meaning, IsOnnxRuntimes) {
  const Op& op = *find_op(GetParam());
  const int wanted = op.kind == OpKind::elementwise ? 8 : op.attributes.size() > 4 ? 120 : 30;
  EXPECT_EQ(for_instances(op, wanted, expect_runtime_agrees), wanted);
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  // The others need operands that no blind draw finds. The rules that write them meet the runtime in
  // rewrite/families_test.cpp, and their meanings in the verifier.
  const std::set<std::string_view> picky{"InstanceNormalization", "Resize",        "ConvTranspose",
                                         "DepthToSpace",          "Attention",     "RotaryEmbedding",
                                         "ConvInteger",           "MatMulInteger", "STFT"};
  for (const Op& op : all_ops()) {
    if (!picky.contains(op.name) && op.domain().empty()) names.emplace_back(op.name);
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Ops, Meaning, ::testing::ValuesIn(op_names()), [](const auto& each) { return each.param; });

}  // namespace
}  // namespace equigraph::testing
