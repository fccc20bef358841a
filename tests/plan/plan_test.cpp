#include "plan/plan.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "support/testing.h"

namespace equigraph::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// A plan, fitted to a model and replayed.
struct ReplayedPlan {
  std::vector<std::string> roots;
  std::string note, operators;
};

ReplayedPlan replayed_plan(const Model& model, const std::string& text) {
  const ScratchFolder folder;
  write_file(folder.path() / "plan", text);
  const Replayer replay(model, builtin_rules(), INT64_MAX);
  const FittedPlan fitted = fit_plan(read_plan(folder.path() / "plan", builtin_rules(), model.graph), replay);
  const RewrittenModel result = replay(fitted.moves);
  EXPECT_EQ(result.moves.size(), fitted.moves.size());
  EXPECT_TRUE(same_answers(model, result.model));
  std::vector<std::string> roots;
  for (const Move& move : fitted.moves) roots.push_back(move.steps[0].at);
  return {roots, fitted.note, op_types(result.model.graph)};
}

std::string plan_of(const std::string& steps, int version = plan_format_version) {
  return R"({"format_version": )" + std::to_string(version) + R"(, "steps": [)" + steps + "]}";
}

Model two_products_and(const std::string& activation) {
  return parse(R"((float[2,4] x, float[4,4] w, float[4,4] w2) => (float[2,8] y) {
    a = MatMul(x, w)  b = MatMul(x, w2)  p = Tanh(a)  q = )" +
               activation + "(b)  y = Concat<axis=1>(p, q) }");
}

Move move_at(const std::string& rule, const std::string& at) {
  return {{{&*std::ranges::find(builtin_rules(), rule, &Rule::name), at, ""}}};
}

TEST(Plans, ReplayOnOtherWeightsAndAreRefusedOnAnotherGraph) {
  const Model model = two_products_and("Tanh");
  const std::string text = plan_text({move_at("merge-parallel-products", "a"), move_at("activation-before-split", "a")},
                                     Replayer(model, builtin_rules(), INT64_MAX));
  EXPECT_EQ(replayed_plan(model, text).operators, "MatMul Tanh");
  EXPECT_THAT([&] { replayed_plan(two_products_and("Relu"), text); },
              ThrowsMessage<InputError>(HasSubstr("number 2, activation-before-split")));
  EXPECT_THAT([&] { replayed_plan(model, plan_of(R"({"rule": "merge-parallel-products", "anchor": "c"})")); },
              ThrowsMessage<InputError>(HasSubstr("number 1, merge-parallel-products at 'c'")));
}

const char* const gemm = "(float[2,4] x, float[4,9] w, float[9] w2) => (float[] y) { y = Gemm(x, w, w2) }";

TEST(Plans, NameWhatARewriteMadeByATensorOfTheOriginal) {
  const std::string text =
      plan_text({move_at("pad-columns", "y/MatMul0")}, Replayer(parse(gemm), builtin_rules(), INT64_MAX));
  EXPECT_THAT(text, HasSubstr(R"("anchor": "y")"));
  EXPECT_THAT(replayed_plan(parse(gemm), text).roots, ElementsAre("y/MatMul0"));
}

TEST(Plans, FindASiteWhoseRootHasAnotherName) {
  for (const std::string made : {"", "MatMul7", "Reshape1/MatMul2"}) {
    const std::string step = R"({"rule": "pad-columns", "anchor": "y", "made": ")" + made + R"("})";
    EXPECT_THAT(replayed_plan(parse(gemm), plan_of(step)).roots, ElementsAre("y/MatMul0")) << made;
  }
}

TEST(Plans, FollowAnAnchorThatACleanUpRemoved) {
  const Model model = parse(R"((float[3] x) => (float[] y, float[] z) {
    two = Constant<value_float=2.0>()  a = Pow(x, two)  b = Pow(x, two)  c = Exp(x)  d = Pow(c, two)
    y = Add(a, d)  z = Neg(b) })");
  EXPECT_THAT(replayed_plan(model, plan_of(R"({"rule": "square-as-product", "anchor": "b"})")).roots, ElementsAre("a"));
}

TEST(Plans, ReportAStepThatTheCleanUpsMadeNeedless) {
  const Model model = parse(R"((float[2,3] x) => (float[] y) {
    a = Transpose(x)  b = Relu(a)  c = Transpose(b)  two = Constant<value_float=2.0>()  y = Pow(c, two) })");
  const ReplayedPlan result = replayed_plan(model, plan_of(R"({"rule": "relu-before-transpose", "anchor": "b"},
                                                              {"rule": "square-as-product", "anchor": "y"})"));
  EXPECT_THAT(result.note, HasSubstr("1 needless: number 1, relu-before-transpose at 'b'."));
  EXPECT_EQ(result.operators, "Relu Mul");
}

TEST(Plans, FindWhatACleanUpMadeInPlaceOfANeedlessStep) {
  const Model model = parse(R"((float[2,3] x) => (float[] y) {
    two = Constant<value_float=2.0>()  a = Transpose(x)  b = Pow(a, two)  c = Neg(b)  y = Transpose(c) })");
  const std::string steps = R"({"rule": "carry-layout", "anchor": "a"},
                               {"rule": "square-as-product", "anchor": "a", "made": "Pow1"})";
  EXPECT_EQ(replayed_plan(model, plan_of(steps)).operators, "Mul Neg");
}

TEST(Plans, PassOverAStepAtATensorThatIsNowFolded) {
  const Model model = parse(R"((float[3] x, float[3] w) => (float[] y) {
    two = Constant<value_float=2.0>()  a = Pow(w, two)  y = Add(x, a) })");
  EXPECT_THAT(replayed_plan(model, plan_of(R"({"rule": "square-as-product", "anchor": "a"})")).note,
              HasSubstr("1 needless"));
}

TEST(Plans, OfVersionOneTakeOneRegionWhereTheyNamedTwo) {
  const Model model = parse(R"((float[1,8,4,4] x, float[6,8,1,1] w, float[8,6,1,1] w2) => (float[] y) {
    a = Conv(x, w)  b = Abs(a)  y = Conv(b, w2) })");
  const std::string far = R"({"rule": "pad-channels", "at": "a", "variant": "output to 8, farthest"})";
  EXPECT_THAT(replayed_plan(model, plan_of(far, 1)).roots, ElementsAre("a"));
  // The nearer regions ended at the Abs, so each side of it was a step.
  const std::string near = R"({"rule": "pad-channels", "at": "a", "variant": "output to 8"},
                              {"rule": "pad-channels", "at": "y", "variant": "input to 8"})";
  const ReplayedPlan result = replayed_plan(model, plan_of(near, 1));
  EXPECT_EQ(result.operators, "Conv Abs Conv");
  EXPECT_THAT(result.note, HasSubstr("1 needless: number 2,"));
}

TEST(Plans, OfVersionOneMayNameARuleThatAnotherHasReplaced) {
  const Model model = parse(R"((float[4] x) => (float[] y, float[] z) { a, b = Split(x)  y = Relu(a)  z = Relu(b) })");
  const std::string step = R"({"rule": "relu-before-split", "at": "y", "variant": ""})";
  EXPECT_EQ(replayed_plan(model, plan_of(step, 1)).operators, "Relu Split");
}

}  // namespace
}  // namespace equigraph::testing
