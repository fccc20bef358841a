// Which workloads a model gets, by default and from the user's sizes.

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "driver/inputs.h"
#include "onnx/import.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Fails unless the model runs on each.
Workloads workloads_of(const Model& model, RunOptions options = {}, const std::optional<Tuning>& tuning = {}) {
  const StagedModel file = stage().write(model);
  options.threads = 1;
  Workloads workloads = workloads_for(*file, load_model(*file, options).graph, options, runtime(), tuning);
  for (const Workload& workload : workloads) EXPECT_NO_THROW(run(model, workload.feed)) << workload.name;
  return workloads;
}

/// Like `default: x[1,3] y[1]`, for each workload that is timed.
std::vector<std::string> timed(const Model& model, const RunOptions& options = {},
                               const std::optional<Tuning>& tuning = {}) {
  std::vector<std::string> lines;
  for (const Workload& workload : workloads_of(model, options, tuning)) {
    std::string line = workload.name + ":";
    for (const auto& [name, tensor] : workload.feed)
      line += fmt::format(" {}[{}]", name, fmt::join(tensor.dims(), ","));
    if (workload.is_timed) lines.push_back(line);
  }
  return lines;
}

/// Its mask has the name of the new tokens' axis, and the length of the cache and the new tokens together.
Model decoder() {
  return parse(R"((int64[batch,seq] ids, float[batch,seq] mask, int64[batch,seq] position_ids,
                   float[batch,past_len,4] past, float[50,4] w, float[200,4] wt) => (float[?,?,?] y) {
    a = Gather(w, ids)  b = Gather(wt, position_ids)  x = Add(a, b)
    all = Concat<axis=1>(past, x)
    last = Constant<value_ints=[1]>()  row = Unsqueeze(mask, last)
    y = MatMul(row, all) })");
}

TEST(Workloads, GiveADecoderADecodeStepAndAPrefill) {
  EXPECT_THAT(timed(decoder()), ElementsAre("decode step: ids[1,1] mask[1,129] past[1,128,4] position_ids[1,1]",
                                            "prefill: ids[1,128] mask[1,128] past[1,0,4] position_ids[1,128]"));
  EXPECT_THAT(workloads_of(decoder())[0].feed.at("position_ids").values<std::int64_t>(), ElementsAre(128));
}

TEST(Workloads, WidenTheCheckWithOtherSizesAndMasks) {
  const Workloads workloads = workloads_of(parse("(float[n,len] mask) => (float[n,len] y) { y = Relu(mask) }"));
  ASSERT_EQ(workloads.size(), 4);
  const auto mask = [&](int variant) { return workloads[variant].feed.at("mask"); };
  EXPECT_THAT(mask(0).values<float>(), Each(1));
  EXPECT_EQ(mask(1).dims(), (Ints{3, 64}));
  EXPECT_EQ(mask(1).values<float>().back(), 0);
  EXPECT_EQ(mask(2).values<float>().front(), 0);
  EXPECT_THAT(mask(3).values<float>(), Each(0));
  EXPECT_FALSE(workloads[1].is_timed);
}

TEST(Workloads, TakeSizesFromTheWeights) {
  EXPECT_THAT(timed(parse("(float[n,c,h,v] x, float[2,3,1,1] w) => (float[?,?,?,?] y) { y = Conv(x, w) }")),
              ElementsAre("default: x[1,3,448,448]"));
  EXPECT_THAT(timed(parse(R"((float[n,1,t] x, float[1,1,3] w, float[1500] wt) => (float[?,?,?] y) {
                c = Conv<strides=[2], pads=[1,1]>(x, w)  y = Add(c, wt) })")),
              ElementsAre("default: x[1,1,3000]"));
}

TEST(Workloads, GiveAStreamingModelOneChunkOfAWaveform) {
  const auto listener = [](const std::string& second_input) {
    return parse(fmt::format(R"((float[1,1,t] x, float[1,1,1] {0}, float[1,1,3] w) => (float[1,1,?] y) {{
      c = Conv(x, w)  y = Add(c, {0}) }})",
                             second_input));
  };
  EXPECT_THAT(timed(listener("state")), ElementsAre("default: state[1,1,1] x[1,1,512]"));
  EXPECT_THAT(timed(listener("offset")), ElementsAre("default: offset[1,1,1] x[1,1,48000]"));
}

TEST(Workloads, ComputeANameThatIsAFormula) {
  const Model model = parse(R"((float[1,n] x, float[1,"2*n + 1"] z, float[1,1] w) => (float[1,?] y) {
    c = Concat<axis=1>(x, x, w)  y = Add(c, z) })");
  EXPECT_THAT(timed(model, {.axes = {{{"n", 5}}}}), ElementsAre("n=5: x[1,5] z[1,11]"));
  EXPECT_THAT(timed(model, {.axes = {parse_axes("n=4..64")}}),
              ElementsAre("n=16: x[1,16] z[1,33]", "n=4: x[1,4] z[1,9]", "n=64: x[1,64] z[1,129]"));
  EXPECT_THAT([&] { timed(model, {.axes = {{{"n", {9, 4}}}}}); },
              ThrowsMessage<InputError>(HasSubstr("low end first")));
  for (const char* text : {"n=4..", "n=..4", "n=1..2..3", "n"}) EXPECT_THROW(parse_axes(text), InputError) << text;
}

TEST(Workloads, TakeEachBranchOfAnIf) {
  EXPECT_THAT(timed(parse(R"((float[2] x, int64 sr) => (float[2] y) {
                usual = Constant<value_int=16000>()  is_usual = Equal(sr, usual)
                y = If(is_usual) <then_branch = a () => (float[2] p) { p = Relu(x) },
                                  else_branch = b () => (float[2] q) { q = Neg(x) }> })")),
              ElementsAre("sr=16000: sr[] x[2]", "sr=8000: sr[] x[2]"));
}

TEST(Workloads, KeepEverySizeThatTheUserGives) {
  RunOptions options{.axes = {{{"seq", 4}, {"past_len", 2}}, {{"batch", 2}, {"seq", 3}}}};
  add_input_shape(options, "ids:1,7");
  add_input_shape(options, "ids:2,1");
  EXPECT_THAT(timed(decoder(), options),
              ElementsAre("ids:1x7: ids[1,7] mask[1,7] past[1,0,4] position_ids[1,7]",
                          "ids:2x1: ids[2,1] mask[2,129] past[2,128,4] position_ids[2,1]",
                          "past_len=2,seq=4: ids[1,4] mask[1,6] past[1,2,4] position_ids[1,4]",
                          "batch=2,seq=3: ids[2,3] mask[2,3] past[2,0,4] position_ids[2,3]"));
  EXPECT_THAT([] { timed(decoder(), {.axes = {{{"sequence", 4}}}}); },
              ThrowsMessage<InputError>(HasSubstr("'batch', 'past_len', 'seq'")));
}

const Tuning ample{Seconds(6000), true, [](const std::string&) {}};

TEST(Workloads, CoverARangeOfSizesUnlessTheUserGivesSome) {
  const Model model = parse("(float[n,3,h,v] x, float[2,3,1,1] w) => (float[?,?,?,?] y) { y = Conv(x, w) }");
  EXPECT_THAT(timed(model, {}, ample), ElementsAre("default: x[1,3,448,448]", "small: x[1,3,64,64]",
                                                   "large: x[1,3,640,640]", "batched: x[8,3,64,64]"));
  EXPECT_THAT(timed(model, {}, Tuning{{}, true, ample.warn}),
              ElementsAre("default: x[1,3,448,448]", "small: x[1,3,64,64]"));
  EXPECT_THAT(timed(model, {.axes = {parse_axes("h=9,v=9")}}, ample), ElementsAre("h=9,v=9: x[1,3,9,9]"));
  EXPECT_THAT(timed(parse("(float[n,4] x) => (float[n,4] y) { y = Relu(x) }"), {}, ample),
              ElementsAre("default: x[1,4]", "batched: x[8,4]"));
  EXPECT_EQ(timed(decoder(), {}, ample).at(2), "decode step, small: ids[1,1] mask[1,9] past[1,8,4] position_ids[1,1]");
}

TEST(Workloads, AreTimedOnlyAsFarAsTheBudgetGoesWithBothEndsAmongThem) {
  RunOptions options;
  for (std::int64_t size = 0; size < 100; ++size) options.axes.push_back({{"n", (size + 9) % 100 + 1}});
  std::string warning;
  const Model model = parse("(float[n] x) => (float[n] y) { y = Relu(x) }");
  const auto within = [&](double seconds) {
    return timed(model, options, Tuning{Seconds(seconds), true, [&](const std::string& text) { warning = text; }});
  };
  EXPECT_THAT(within(0), ElementsAre("n=10: x[10]", "n=100: x[100]", "n=1: x[1]"));
  EXPECT_THAT(warning, HasSubstr("timing 3 of the 100 workloads"));
  EXPECT_EQ(within(60).size(), 15);
}

TEST(Workloads, FindASizeThatOnlyALateLayerFixes) {
  // What Compress keeps has no formula, so nothing ties the product's 40 rows to the input.
  EXPECT_THAT(timed(parse(R"((float[1,t] x, float[1,1,1] w, float[40,3] w2) => (float[?] y) {
                one = Constant<value_ints=[1]>()  list = Constant<value_ints=[-1]>()
                u = Unsqueeze(x, one)  c = Conv<strides=[2]>(u, w)  f = Reshape(c, list)
                all = Equal(f, f)  k = Compress(f, all)  y = MatMul(k, w2) })")),
              ElementsAre("default: x[1,80]"));
}

TEST(Workloads, GiveAShapeToAnInputWithNoRank) {
  const Model model = parse("(float[] x) => (float[] y) { y = Relu(x) }");
  EXPECT_THAT(timed(model, {.input_shapes = {{"x", {2, 3}}}}), ElementsAre("x:2x3: x[2,3]"));
}

TEST(Workloads, AreAGuessIfNothingRuns) {
  const Model model = parse("(float[1,n] x, int64[1] shape) => (float[?] y) { y = Reshape(x, shape)  z = Odd(y) }");
  const Workloads workloads = workloads_for(*stage().write(model), model.graph, {}, runtime());
  ASSERT_EQ(workloads.size(), 1);
  EXPECT_EQ(workloads[0].feed.at("x").dims(), (Ints{1, 128}));
}

}  // namespace
}  // namespace equigraph::testing
