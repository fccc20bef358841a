#include <gmock/gmock.h>

#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/numeric.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Model round_trip(const Model& model, const ImportOptions& options = {}) {
  return import_onnx(*stage().write(model), options);
}

std::string output_type(const Model& model) { return model.graph[model.graph.outputs()[0].value].type.text(); }

const Node& last_node(const Model& model) { return model.graph[model.graph.sorted().back()]; }

TEST(Import, TypesTheSpectrumOfASignalOfAnyLength) {
  const Model model = parse(R"((float[1,n,1] x, float[8] w) => (float[] y) {
    s = Constant<value_int=4>()  y = STFT<onesided=1>(x, s, w) })");
  const Type& type = model.graph[model.graph.outputs()[0].value].type;
  ASSERT_EQ(type.rank(), 4);
  EXPECT_FALSE(type.dim(1).is_static());
  EXPECT_EQ(type.dim(2), Dim(5));
  EXPECT_EQ(type.dim(3), Dim(2));
}

TEST(Export, WritesAPoolThatDropsItsLastWindowWithoutCeilMode) {
  const auto pool = [](const std::string& dims) {
    return parse("(float[1,2," + dims + R"(] x) => (float[] y) {
      y = AveragePool<ceil_mode=1, kernel_shape=[2,3], strides=[2,2], pads=[1,0,1,0]>(x) })");
  };
  const Model dropping = pool("5,6"), written = round_trip(dropping);
  EXPECT_EQ(last_node(written).attributes.integer("ceil_mode"), 0);
  EXPECT_EQ(last_node(written).attributes.ints("pads"), (Ints{1, 0, 1, 1}));
  EXPECT_EQ(output_type(written), "float32[1,2,3,3]");
  EXPECT_EQ(output_type(dropping), output_type(written));
  EXPECT_EQ(last_node(round_trip(pool("6,6"))).attributes.integer("ceil_mode"), 1);
}

TEST(Import, SortsNodesCountingWhatBodiesCapture) {
  const Model model = parse(R"((float[2] x, bool c) => (float[2] y) {
    y = If(c) <then_branch = a () => (float[2] p) { p = Neg(t) }, else_branch = b () => (float[2] q) { q = Abs(x) }>
    t = Tanh(r)
    r = Relu(x) })");
  EXPECT_EQ(op_types(model.graph), "Relu Tanh If");
  const Feed feed{{"x", Tensor::of(DataType::f32, {2}, std::vector{0.0, 20.0})},
                  {"c", Tensor::scalar(DataType::boolean, 1)}};
  EXPECT_THAT(run(model, feed)[0].parts[0].values<float>(), ::testing::ElementsAre(0, -1));
}

TEST(Import, NamesTheTensorsOfACycle) {
  EXPECT_THAT([] { parse("(float[2] x) => (float[2] y) { a = Relu(b)  b = Relu(a)  y = Relu(b) }"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("cycle"), HasSubstr("'a'"), HasSubstr("'b'"))));
}

TEST(Import, NamesATensorWithNoProducer) {
  EXPECT_THAT([] { parse("(float[2] x) => (float[2] y) { y = Relu(ghost) }"); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("no node produces"), HasSubstr("'ghost'"))));
}

TEST(Import, MakesAutomaticPaddingExplicit) {
  const Model model = parse(R"((float[1,2,7,9] x, float[3,2,4,2] w) => (float[1,3,4,5] y) {
    y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w) })");
  EXPECT_EQ(to_text(last_node(model).attributes), "dilations=[1,1], group=1, pads=[2,1,1,0], strides=[2,2]");
}

Model with_first_axes_swapped(int last) {
  return parse(R"((float[batch,seq,6] x) => (float[?,?,?] y) {
    s = Shape(x)
    order = Constant<value_ints=[1,0]>()
    rest = Constant<value_ints=[)" +
               std::to_string(last) + R"(]>()
    swapped = Gather(s, order)
    target = Concat<axis=0>(swapped, rest)
    y = Reshape(x, target) })");
}

TEST(Import, FollowsDynamicShapeArithmetic) {
  EXPECT_EQ(output_type(with_first_axes_swapped(6)), "float32[seq,batch,6]");
}

/// With no `seq`, the target [0, batch, -1] copies `batch`, and the -1 takes up the difference.
TEST(Import, KnowsThatAComputedZeroCopiesAnExtent) {
  const Model model = with_first_axes_swapped(-1);
  const Type& type = model.graph[model.graph.outputs()[0].value].type;
  EXPECT_EQ(sample_sizes(type.sampled_at({{"batch", 2}, {"seq", 3}}).shape), (Ints{3, 2, 6}));
  EXPECT_EQ(sample_sizes(type.sampled_at({{"batch", 2}, {"seq", 0}}).shape), (Ints{2, 2, 0}));
}

TEST(Import, TypesForeignNodesWithOnnxInference) {
  EXPECT_EQ(output_type(parse("(float[n,8,2,2] x) => (float[?,?,?,?] y) { y = DepthToSpace<blocksize=2>(x) }")),
            "float32[n,2,4,4]");
}

TEST(Import, RefusesSampleShapesThatContradictTheModel) {
  const Model model = parse("(float[n,3] x) => (float[n,3] y) { y = Relu(x) }");
  const Model sized = round_trip(model, {.input_shapes = {{"x", {5, 3}}}});
  EXPECT_EQ(sample_sizes(sized.graph[sized.graph.outputs()[0].value].type.shape), (Ints{5, 3}));
  EXPECT_THAT([&] { round_trip(model, {.input_shapes = {{"x", {5, 4}}}}); },
              ThrowsMessage<InputError>(HasSubstr("contradicts")));
  EXPECT_THAT([&] { round_trip(model, {.input_shapes = {{"z", {1}}}}); },
              ThrowsMessage<InputError>(HasSubstr("not an input")));
}

Model weight_listed_as_input(int ir_version) {
  return import_onnx_text("<ir_version: " + std::to_string(ir_version) + R"(, opset_import: ["": 8]>
    g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) })");
}

TEST(Import, AWeightListedAsAnInputIsConstantBeforeIr4) {
  const Model model = round_trip(weight_listed_as_input(3));
  EXPECT_EQ(model.graph.inputs().size(), 1);
  EXPECT_TRUE(model.graph[last_node(model).inputs[1]].constant);
}

TEST(Import, AWeightListedAsAnInputIsOverridableFromIr4) {
  const Model model = round_trip(weight_listed_as_input(4));
  ASSERT_EQ(model.graph.inputs().size(), 2);
  EXPECT_TRUE(model.graph.inputs()[1].fallback);
  EXPECT_FALSE(model.graph[last_node(model).inputs[1]].constant);
}

TEST(Export, SpellsOperandsAsTheOpsetDoes) {
  const Model old = parse("(float[2,3] x) => (float[1,2,3] y) { y = Unsqueeze<axes=[0]>(x) }", 11);
  const Model recent =
      parse("(float[2,3] x) => (float[1,2,3] y) { a = Constant<value_ints=[-3]>()  y = Unsqueeze(x, a) }", 13);
  EXPECT_EQ(last_node(old).attributes, last_node(recent).attributes);
  EXPECT_EQ(last_node(round_trip(old, {.keep_spelling = true})).inputs.size(), 1);
  EXPECT_EQ(last_node(round_trip(recent, {.keep_spelling = true})).inputs.size(), 2);
  EXPECT_TRUE(same_answers(old, recent));
}

TEST(Export, CarriesCustomOperatorsWhole) {
  const Model model =
      round_trip(parse(R"((float[2] x) => (float[2] y) { y = custom.Odd<mode="a", sizes=[1,2], gain=0.5>(x, , x) })"));
  EXPECT_EQ(to_text(model.graph), "y = Odd(x, _, x, gain=0.5, mode=a, sizes=[1,2])\n");
  EXPECT_EQ(last_node(model).domain, "custom");
}

TEST(Export, WritesAndReadsExternalData) {
  const Model model = parse("(float[1,32] x, float[32,32] w) => (float[1,32] y) { y = MatMul(x, w) }");
  const ScratchFolder folder;
  DataFile data(folder.path() / "weights.bin");
  export_onnx(model, folder.path() / "m.onnx", {.place = std::ref(data)});
  EXPECT_EQ(fs::file_size(folder.path() / "weights.bin"), 32 * 32 * 4);
  const Model read = import_onnx(folder.path() / "m.onnx");
  EXPECT_TRUE(read.external_data);
  EXPECT_EQ(evaluate(*read.graph[last_node(read).inputs[1]].constant),
            evaluate(*model.graph[last_node(model).inputs[1]].constant));
}

}  // namespace
}  // namespace equigraph::testing
