#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "onnx/import.h"
#include "precision/error_budget.h"
#include "precision/rounded_weights.h"
#include "target/static/static_target.h"

namespace equigraph {
namespace {

Tensor noise(const Ints& dims, float low, float high, unsigned seed = 0) {
  std::mt19937 random(seed);
  std::vector<float> values(product(dims));
  std::ranges::generate(values, [&] { return std::uniform_real_distribution(low, high)(random); });
  return Tensor::of(DataType::f32, dims, values);
}

/// A model of one layer, as `build` adds it.
Model model_of(const Ints& input, const Recipe& build) {
  Model model;
  Builder b(model.graph);
  const ValueId y = build(b, b.input("x", {DataType::f32, to_shape(input)}));
  model.graph.add_output({"y", y});
  return model;
}

/// Of each form that suits the layer, as the runtime computes it with its optimizer on.
std::map<std::string, double> errors_of(const Model& exact, const Tensor& x, const std::optional<Tensor>& other = {}) {
  Runtime runtime;
  Stage stage;
  const std::vector<FloatLayer> layers = lowerable_layers(exact.graph);
  const Laboratory laboratory(runtime, stage, exact, layers, false);
  const std::vector<Feed> feeds{{{"x", x}}, {{"x", other.value_or(x)}}};
  const Ranges ranges = laboratory.ranges(feeds, {});
  const FloatLayer& layer = layers.at(0);
  std::map<std::string, double> errors;
  for (const Form& form : all_forms()) {
    if (const Recipe recipe = form.fit(layer, ranges.at(layer.input), ranges.at(layer.result))) {
      errors[form.rule + " " + form.variant] = relative_error(
          laboratory.open(exact).run(feeds[0]), laboratory.open(model_of(x.dims(), recipe)).run(feeds[0]));
    }
  }
  return errors;
}

Model product_of(const Ints& input, const Tensor& weight) {
  return model_of(input, [&](Builder& b, ValueId x) {
    return b.add(b.op("MatMul", {x, b.constant(weight)}), b.constant(noise({weight.dims()[1]}, -1, 1)));
  });
}

TEST(Forms, EachIsAsCloseAsItsBitsAllow) {
  const auto errors = errors_of(product_of({2, 8, 128}, noise({128, 48}, -1, 1)), noise({2, 8, 128}, -1, 1, 1));
  EXPECT_EQ(errors.size(), 11);
  for (const auto& [name, error] : errors) {
    EXPECT_GT(error, 0) << name;
    EXPECT_LT(error, name.starts_with("int4") ? 0.1 : name.starts_with("int8") ? 0.015 : 0.001) << name;
  }
}

// On a processor without VNNI, these are the values on which pairs of full bytes saturate.
TEST(Forms, NoneSaturatesOnExtremeValues) {
  for (const auto& [name, error] :
       errors_of(product_of({8, 128}, noise({128, 48}, 0.9, 1)), noise({8, 128}, 0.9, 1, 1)))
    EXPECT_LT(error, name.starts_with("int4") ? 0.05 : 0.01) << name;
  for (const auto& [channels, group] : {std::pair{16, 1}, {3, 1}, {16, 16}, {16, 2}}) {
    const Model conv = model_of({1, channels, 9, 9}, [&](Builder& b, ValueId x) {
      return b.op("Conv", {x, b.constant(noise({16, channels / group, 3, 3}, 0.9, 1))}, {{"group", group}});
    });
    EXPECT_LT(errors_of(conv, noise({1, channels, 9, 9}, 0.9, 1, 1)).at("int8-conv "), 0.01)
        << channels << " " << group;
  }
}

TEST(Forms, NeighboursFitSixteenBitsUnlessAsked) {
  constexpr std::int64_t width = 5;
  const std::vector<float> matrix = noise({64, width}, -1, 1).values<float>();
  const auto largest_pair = [&](bool may_saturate) {
    const std::vector<std::int8_t> steps = to_bytes(matrix, width, may_saturate).steps;
    int largest = 0;
    for (std::size_t at = width; at < steps.size(); ++at)
      largest = std::max(largest, std::abs(steps[at] + steps[at - width]));
    return largest * UINT8_MAX;
  };
  EXPECT_LE(largest_pair(false), INT16_MAX);
  EXPECT_GT(largest_pair(true), INT16_MAX);
}

TEST(Forms, LoudChannelsAndRowsAreTamed) {
  std::vector<float> values = noise({8, 128}, -1, 1, 1).values<float>();
  std::vector<float> weights = noise({128, 48}, -1, 1).values<float>();
  for (std::size_t row = 0; row < 8; ++row) values[row * 128 + 7] *= 100;
  for (std::size_t column = 0; column < 48; ++column) weights[7 * 48 + column] /= 100;
  const auto errors = errors_of(product_of({8, 128}, Tensor::of(DataType::f32, {128, 48}, weights)),
                                Tensor::of(DataType::f32, {8, 128}, values));
  EXPECT_LT(errors.at("int8-product smoothed"), errors.at("int8-product plain") / 3);
  EXPECT_LT(errors.at("int8-product outliers"), errors.at("int8-product smoothed") / 2);
  EXPECT_LT(errors.at("int8-product rows"), errors.at("int8-product smoothed"));
}

TEST(Forms, ARotationTamesAnOutlierThatIsElsewhereInEachRow) {
  std::vector<float> values = noise({128, 128}, -1, 1, 1).values<float>();
  for (std::size_t row = 0; row < 128; ++row) values[row * 128 + row] = row % 2 == 0 ? 30 : -30;
  const auto errors =
      errors_of(product_of({128, 128}, noise({128, 48}, -1, 1)), Tensor::of(DataType::f32, {128, 128}, values));
  EXPECT_LT(errors.at("int8-product rotated rows"), errors.at("int8-product rows") / 2);
}

TEST(Forms, ASecondByteLeavesLittleErrorEvenBesideOutliers) {
  std::vector<float> values = noise({128, 128}, -1, 1, 1).values<float>();
  for (std::size_t row = 0; row < 128; ++row) values[row * 128 + row] = row % 2 == 0 ? 30 : -30;
  const auto errors =
      errors_of(product_of({128, 128}, noise({128, 48}, -1, 1)), Tensor::of(DataType::f32, {128, 128}, values));
  EXPECT_LT(errors.at("int16-product "), errors.at("int8-product rows") / 100);
}

TEST(Forms, EachTakesDynamicAxes) {
  const Model model = import_onnx_text(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[n,m,128] x) => (float[n,m,128] y) { y = Identity(x) })");
  const Model product = product_of({1, 128}, noise({128, 48}, -1, 1));
  const FloatLayer layer = lowerable_layers(product.graph).at(0);
  for (const Form& form : byte_product_forms(false)) {
    Graph graph = model.graph;
    Builder b(graph);
    const Recipe recipe = form.fit(layer, any_range(layer, 128), any_range(layer, 48));
    EXPECT_EQ(b.type(recipe(b, graph.inputs()[0].value)).dim(-1), 48) << form.rule << " " << form.variant;
  }
}

TEST(Forms, AFixedScaleIsTriedOnFaintInputs) {
  const Model exact = model_of(
      {1, 8, 8, 8}, [&](Builder& b, ValueId x) { return b.op("Conv", {x, b.constant(noise({8, 8, 1, 1}, -1, 1))}); });
  const Workloads inputs{{.feed = {{"x", noise({1, 8, 8, 8}, -1, 1, 1)}}},
                         {.feed = {{"x", noise({1, 8, 8, 8}, -0.3, 0.3, 2)}}}};
  Runtime runtime;
  Stage stage;
  const Calibration standard{.original = exact, .patience = Seconds(100)};
  const auto target = make_static_target();
  ErrorBudget budget(0.1, inputs, {0, 1}, standard, *target, runtime);
  const std::vector<FloatLayer> layers = lowerable_layers(exact.graph);
  const Laboratory laboratory(runtime, stage, exact, layers, false);
  const Ranges ranges = laboratory.ranges(budget.fitting_feeds(), {});
  const Form form = byte_conv_forms(false)[0];
  const Model lowered = model_of({1, 8, 8, 8}, form.fit(layers[0], ranges.at("x"), ranges.at(layers[0].result)));
  EXPECT_LT(budget.of_model(lowered, false, exact, laboratory, stage).excess, 1);
  EXPECT_GT(budget.of_model(lowered, form.has_fixed_scales, exact, laboratory, stage).excess, 1);
}

TEST(Forms, AConvolutionEvensOutALoudChannel) {
  std::vector<float> values = noise({1, 16, 8, 8}, -0.2, 1, 1).values<float>();
  std::vector<float> weights = noise({16, 16, 1, 1}, -1, 1).values<float>();
  for (std::size_t place = 0; place < 64; ++place) values[place] *= 100;
  for (std::size_t filter = 0; filter < 16; ++filter) weights[filter * 16] /= 100;
  const Model conv = model_of({1, 16, 8, 8}, [&](Builder& b, ValueId x) {
    return b.op("Conv", {x, b.constant(Tensor::of(DataType::f32, {16, 16, 1, 1}, weights))});
  });
  const auto errors = errors_of(conv, Tensor::of(DataType::f32, {1, 16, 8, 8}, values));
  EXPECT_LT(errors.at("int8-conv smoothed"), errors.at("int8-conv ") / 3);
  // Where one input alone has it, the next may have another.
  EXPECT_FALSE(errors_of(conv, Tensor::of(DataType::f32, {1, 16, 8, 8}, values), noise({1, 16, 8, 8}, -0.2, 1, 2))
                   .contains("int8-conv smoothed"));
}

TEST(Forms, AConvolutionMayFeedAProductAlongAnotherAxis) {
  const Model both = model_of({1, 4, 9}, [&](Builder& b, ValueId x) {
    return b.op("MatMul", {b.op("Conv", {x, b.constant(noise({6, 4, 1}, -1, 1))}), b.constant(noise({9, 2}, -1, 1))});
  });
  Runtime runtime;
  Stage stage;
  const std::vector<FloatLayer> layers = lowerable_layers(both.graph);
  const std::vector<Feed> feeds{{{"x", noise({1, 4, 9}, -1, 1, 1)}}};
  const Laboratory laboratory(runtime, stage, both, layers, false);
  const Ranges ranges = laboratory.ranges(feeds, {});
  const Recipe recipe =
      byte_conv_forms(false)[0].fit(layers[0], ranges.at(layers[0].input), ranges.at(layers[0].result));
  const std::vector<Laboratory::Trial> trials{{0, recipe}};
  EXPECT_LT(laboratory.local_errors(trials, feeds, Instant::max()).at(0).errors.at(0).value(), 1e-3);
}

TEST(Forms, AFilterThatIsAllBiasDoesNotKeepAConvolutionExact) {
  std::vector<float> weights = noise({4, 4, 1, 1}, -1, 1).values<float>();
  std::fill_n(weights.begin(), 4, 1e-12F);
  const Model conv = model_of({1, 4, 8, 8}, [&](Builder& b, ValueId x) {
    return b.op("Conv",
                {x, b.constant(Tensor::of(DataType::f32, {4, 4, 1, 1}, weights)), b.constant(noise({4}, 0.5, 1))});
  });
  EXPECT_LT(errors_of(conv, noise({1, 4, 8, 8}, -1, 1, 1)).at("int8-conv "), 0.015);
}

TEST(Forms, Float16IsNotOfferedNearItsOverflow) {
  const auto errors = errors_of(product_of({4, 32}, noise({32, 8}, 0, 100)), noise({4, 32}, 0, 100, 1));
  EXPECT_FALSE(errors.contains("float16-layer "));
  EXPECT_TRUE(errors.contains("int8-product plain"));
}

TEST(Forms, WhatFeedsAChoiceOrASizeIsNoCandidate) {
  const Model model = import_onnx_text(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[3,2] x) => (int64[3,1] best, float[?,?] grown, float[3,2] free, int64[2] size) <float[2,2] w = {1, 2, 3, 4}> {
      early = MatMul(x, w)  scores = MatMul(early, w)  best = ArgMax<axis = 1>(scores)
      counts = MatMul(x, w)  most = ReduceMax<axes = [0], keepdims = 0>(counts)  repeats = Cast<to = 7>(most)
      grown = Tile(x, repeats)
      free = MatMul(early, w)  size = Shape(free)
    })");
  EXPECT_THAT(lowerable_layers(model.graph), testing::ElementsAre(testing::Field(&FloatLayer::name, "free")));
}

TEST(Forms, ASigmoidIsWatchedBehindAnyJoinOrCast) {
  const Model model = import_onnx_text(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[3,2] boxes, float[3,2] logits) => (double[3,4] y) {
      scores = Sigmoid(logits)  joined = Concat<axis = 1>(boxes, scores)  y = Cast<to = 11>(joined)
    })");
  EXPECT_THAT(hidden_by_saturation(model.graph),
              testing::ElementsAre(testing::Pair("scores", *model.graph.find("logits"))));
}

TEST(Laboratory, FollowsTheErrorOfALayerInABranch) {
  const Model model = import_onnx_text(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[3,2] x, bool s) => (float[3,2] y) <float[2,2] w = {1, 2, 3, 4}> {
      y = If<then_branch = a () => (float[3,2] p) { p = MatMul(x, w) }, else_branch = b () => (float[3,2] q) { q = Neg(x) }>(s)
    })");
  Runtime runtime;
  Stage stage;
  const std::vector<FloatLayer> layers = lowerable_layers(model.graph);
  const std::vector<Laboratory::Trial> tenth_more{
      {0, [&](Builder& b, ValueId x) { return b.mul(add_layer(b, layers.at(0), x), b.filled(1.1, x)); }}};
  const std::vector<Feed> feeds{{{"x", noise({3, 2}, 1, 2)}, {"s", Tensor::scalar(DataType::boolean, 1)}}};
  const auto factors = Laboratory(runtime, stage, model, layers, false)
                           .follow(tenth_more, std::vector{LocalErrors{{}, {0.01}}}, feeds, now() + Seconds(100));
  EXPECT_NEAR(factors.at(0), 1, 1e-3);
}

TEST(RelativeError, IsThatOfTheWorstOutputWithoutItsMask) {
  const auto output = [](const char* name, const std::vector<float>& values, DataType dtype = DataType::f32) {
    return Output{name, {Tensor::of(dtype, {std::ssize(values)}, values)}};
  };
  EXPECT_NEAR(relative_error({output("a", {3, 4}), output("b", {1})}, {output("a", {3, 5}), output("b", {1})}), 0.2,
              1e-6);
  EXPECT_NEAR(relative_error({output("a", {3, 4, -1e9})}, {output("a", {3, 5, -1e9})}), 0.2, 1e-6);
  EXPECT_NEAR(relative_error({output("a", {0.3, 2e5})}, {output("a", {0.3, 3e5})}), 0.5, 1e-6);
  EXPECT_EQ(relative_error({output("a", {1, -INFINITY})}, {output("a", {1, -INFINITY})}), 0);
  EXPECT_EQ(relative_error({output("a", {1, -INFINITY})}, {output("a", {1, INFINITY})}), INFINITY);
  for (const Output& other : {output("a", {1, NAN}), output("a", {1, INFINITY}), output("a", {1})})
    EXPECT_EQ(relative_error({output("a", {1, 2})}, {other}), INFINITY);
  EXPECT_EQ(relative_error({output("a", {1, 200}, DataType::i64)}, {output("a", {1, 201}, DataType::i64)}), INFINITY);
}

}  // namespace
}  // namespace equigraph
