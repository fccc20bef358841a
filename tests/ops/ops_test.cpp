// The verifier is only as right as the operators' meanings, so each is compared with ONNX Runtime, in floating point
// and in exact arithmetic, on the family of shapes and attributes that rules are checked on.

#include <fmt/format.h>

#include <cmath>
#include <random>
#include <set>

#include "check/feed.h"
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
  const std::set<std::string_view> picky{"InstanceNormalization",
                                         "Resize",
                                         "ConvTranspose",
                                         "DepthToSpace",
                                         "Attention",
                                         "RotaryEmbedding",
                                         "ConvInteger",
                                         "MatMulInteger",
                                         "STFT",
                                         "Einsum",
                                         "LRN",
                                         "RNN",
                                         "GRU",
                                         "LSTM"};
  for (const Op& op : all_ops()) {
    if (!picky.contains(op.name) && op.domain().empty() && !op.facts.has(Trait::quantized)) names.emplace_back(op.name);
  }
  return names;
}

INSTANTIATE_TEST_SUITE_P(Ops, Meaning, ::testing::ValuesIn(op_names()), [](const auto& each) { return each.param; });

TEST(WrittenMeaning, IsOnnxRuntimes) {
  const auto einsum = [](const char* left, const char* right, const char* equation) {
    return fmt::format("(float[{}] a, float[{}] b) => (float[] y) {{ y = Einsum<equation=\"{}\">(a, b) }}", left, right,
                       equation);
  };
  const auto layer = [](int gates, const char* call) {
    return fmt::format(
        "(float[3,2,4] x, float[1,{0},4] w, float[1,{0},2] wr, float[1,{1}] wb, float[1,2,2] h, float[1,2,2] c) "
        "=> (float[] y, float[] last) {{ {2} }}",
        2 * gates, 4 * gates, call);
  };
  for (const std::string& text : std::vector<std::string>{
           einsum("2,3,4", "4,5,2", "abc,cde->abde"), einsum("2,3,4", "1,4,5", "...ij, ...jk"),
           einsum("2,3", "3,4", "zb,bA"), einsum("2,3", "4", "ab,c->ca"), einsum("2,3,4", "4,2", "a...c,cd->d...a"),
           "(float[2,6,2,3] x) => (float[] y) { y = LRN<size=3, alpha=0.5>(x) }",
           "(float[1,4,2,1] x) => (float[] y) { y = LRN<size=5, alpha=2.0, beta=0.3, bias=2.0>(x) }",
           layer(1, "y, last = RNN<hidden_size=2>(x, w, wr, wb, , h)"),
           layer(3, "y, last = GRU<hidden_size=2, linear_before_reset=0>(x, w, wr, wb, , h)"),
           layer(3, "y, last = GRU<hidden_size=2, linear_before_reset=1>(x, w, wr, wb, , h)"),
           layer(4, "y, hidden, last = LSTM<hidden_size=2>(x, w, wr, wb, , h, c)")}) {
    const Graph graph = parse(text).graph;
    ASSERT_NE(graph[graph.sorted().at(0)].op, nullptr) << text;
    expect_runtime_agrees(graph, draw_feed(graph));
  }
}

struct WrittenCall {
  std::string signature, call;
  double steps = 1;  ///< How far the runtime's integer kernels may be from the definition.
};

/// Bytes over their whole range. Floats are quarters, which often lie halfway between two steps. Scales start with `s`.
Feed quantized_feed(const Graph& graph) {
  std::mt19937 random;
  Feed feed;
  for (const Port& port : graph.inputs()) {
    const Type& type = graph[port.value].type;
    std::vector<double> values(product(type.shape).size());
    for (double& value : values) {
      const auto drawn = static_cast<double>(random() % 256);
      value = port.name.starts_with('s')   ? (port.name == "sy" ? 8 : 0.25) / (1 + random() % 2)
              : is_float(type.dtype)       ? (drawn - 100) / 16
              : port.name.starts_with('z') ? (type.dtype == DataType::u8 ? 120 + random() % 9 : 0)
              : type.dtype == DataType::u8 ? drawn
                                           : std::floor(drawn / 2) - 64;
    }
    feed[port.name] = Tensor::of(type.dtype, sizes(type.shape), std::move(values));
  }
  return feed;
}

TEST(QuantizedMeaning, IsOnnxRuntimes) {
  const std::string x = "uint8[2,3,4] x, float sx, uint8 zx, ", y = "float sy, uint8 zy";
  const std::string blocks = "com.microsoft.MatMulNBits<K=48, N=2, block_size=16, ";
  for (const auto& [signature, call, steps] : std::vector<WrittenCall>{
           {"float[9,8] x, float s, uint8 z", "QuantizeLinear(x, s, z)", 0},
           {"float[9,8] x, float s", "QuantizeLinear(x, s)", 0},
           {"float[9,8] x, float[9] s, int8[9] z", "QuantizeLinear<axis=-2>(x, s, z)", 0},
           {"int8[2,3,4] x, float[3] s, int8[3] z", "DequantizeLinear(x, s, z)", 0},
           {"uint8[5] x, float s", "DequantizeLinear(x, s)", 0},
           {"float[4,9] x", "DynamicQuantizeLinear(x)", 0},
           {x + "uint8[4] v, float sv, uint8 zv, " + y, "com.microsoft.QLinearAdd(x, sx, zx, v, sv, zv, sy, zy)"},
           {x + "uint8[4] v, float sv, uint8 zv, " + y, "com.microsoft.QLinearMul(x, sx, zx, v, sv, zv, sy, zy)"},
           {x + "int8[4,5] v, float[5] sv, int8[5] zv, " + y, "QLinearMatMul(x, sx, zx, v, sv, zv, sy, zy)"},
           {x + "int8[5,3,2] v, float[5] sv, int8 zv, int32[5] b, " + y,
            "QLinearConv<pads=[1,0], strides=[2]>(x, sx, zx, v, sv, zv, sy, zy, b)"},
           {x + "uint8 zy", "com.microsoft.QLinearSigmoid(x, sx, zx, fine, zy)"},
           {x + "uint8 zy", "com.microsoft.QLinearLeakyRelu<alpha=0.25>(x, sx, zx, sx, zy)"},
           {x + "uint8 zy", "com.microsoft.QLinearSoftmax<axis=1, opset=13>(x, fine, zx, fine, zy)"},
           {"float[2,3,48] x, uint8[2,3,8] v, float[6] s", blocks + "bits=4>(x, v, s)", 0.01},
           {"float[3,48] x, uint8[2,3,8] v, float[2,3] s, uint8[2,2] p", blocks + "bits=4>(x, v, s, p)", 0.01},
           {"float[3,48] x, uint8[2,3,16] v, float[6] s, uint8[6] p", blocks + "bits=8>(x, v, s, p)", 0.01},
       }) {
    SCOPED_TRACE(call);
    const bool has_three = call.starts_with("Dynamic"),
               gives_floats = call.starts_with("Deq") || call.starts_with(blocks);
    const Model model =
        parse(fmt::format("({}) => ({}[] y{}) {{ fine = Constant<value_float=0.00390625>()  y{} = {} }}", signature,
                          gives_floats                          ? "float"
                          : call.starts_with("QuantizeLinear<") ? "int8"
                                                                : "uint8",
                          has_three ? ", float[] s, uint8[] z" : "", has_three ? ", s, z" : "", call));
    ASSERT_NE(model.graph[model.graph.sorted().at(0)].op, nullptr);
    const Feed feed = quantized_feed(model.graph);
    const std::vector<Tensor> ours = evaluate(model.graph, feed);
    const Outputs theirs = run(model, feed);
    for (std::size_t i = 0; i < ours.size(); ++i) {
      const Tensor& want = theirs.at(i).parts.at(0);
      ASSERT_EQ(ours[i].type().text(), want.type().text());
      const std::vector<double> a = want.values<double>(), b = ours[i].values<double>();
      EXPECT_TRUE(i > 0 || std::set(a.begin(), a.end()).size() > 3);
      for (std::size_t at = 0; at < a.size(); ++at) EXPECT_NEAR(a[at], b[at], steps);
    }
  }
}

}  // namespace
}  // namespace equigraph::testing
