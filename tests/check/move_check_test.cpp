#include "check/move_check.h"

#include <gmock/gmock.h>

#include "support/testing.h"

namespace equigraph::testing {
namespace {

using ::testing::EndsWith;

/// Why two bodies that compute `y` differ, or "unchecked".
std::string cause(const std::string& before, const std::string& after, const std::string& input = "float[n,80] x") {
  const auto model = [&](const std::string& body) { return parse("(" + input + ") => (y) {" + body + "}"); };
  const auto found = compare_regions(runtime(), stage(), model(before), model(after), {});
  return found ? found->cause : "unchecked";
}

TEST(MoveCheck, TriesValuesNearTheOffsetThatARegionSubtracts) {
  const std::string constants = "m = Constant<value_float=999000.0>()  s = Constant<value_float=0.3>()  ";
  const std::string exact = constants + "d = Sub(x, m)  y = Mul(d, s)";
  EXPECT_THAT(cause(exact, constants + "a = Mul(x, s)  b = Mul(m, s)  y = Sub(a, b)"), EndsWith("on offset values"));
  EXPECT_EQ(cause(exact, constants + "r = Reciprocal(s)  d = Sub(x, m)  y = Div(d, r)"), "");
}

TEST(MoveCheck, FindsAVarianceThatIsTakenInOnePass) {
  const std::string mean = "e = Constant<value_float=1e-5>()  m = ReduceMean<axes=[1]>(x)  d = Sub(x, m)  ",
                    rest = "  t = Add(v, e)  r = Sqrt(t)  y = Div(d, r)";
  const std::string two_passes = mean + "q = Mul(d, d)  v = ReduceMean<axes=[1]>(q)" + rest;
  EXPECT_THAT(
      cause(two_passes, mean + "q = Mul(x, x)  a = ReduceMean<axes=[1]>(q)  b = Mul(m, m)  v = Sub(a, b)" + rest),
      EndsWith(" values"));
  EXPECT_EQ(cause(two_passes,
                  "k = Constant<value_ints=[80]>()  s = ConstantOfShape<value=float[1] {1}>(k)  "
                  "y = LayerNormalization(x, s)"),
            "");
}

TEST(MoveCheck, TriesLargeAndSmallValues) {
  EXPECT_THAT(
      cause("y = Relu(x)", "l = Constant<value_float=0.0>()  h = Constant<value_float=99.0>()  y = Clip(x, l, h)"),
      EndsWith("on large values"));
  EXPECT_THAT(cause("y = Abs(x)", "a = Abs(x)  e = Constant<value_float=1e-5>()  y = Add(a, e)"),
              EndsWith("on small values"));
}

TEST(MoveCheck, AllowsWhatRoundingDoesToTheRegionItself) {
  const std::string constants = "a = Constant<value_float=700.1>()  b = Constant<value_float=30.3>()  ";
  const std::string apart = constants + "u = Mul(x, a)  v = Mul(u, b)  y = Sin(v)";
  EXPECT_EQ(cause(apart, constants + "c = Mul(a, b)  v = Mul(x, c)  y = Sin(v)"), "");
  EXPECT_NE(cause(apart, constants + "c = Mul(a, b)  v = Mul(x, c)  y = Cos(v)"), "");
}

TEST(MoveCheck, AllowsAQuantizerOneStep) {
  const auto body = [](const std::string& nudge) {
    return "s = Constant<value_float=0.05>()  z = Constant<value=uint8 {128}>()  k = Constant<value_float=" + nudge +
           ">()  m = Mul(x, k)  q = QuantizeLinear(m, s, z)  y = DequantizeLinear(q, s, z)";
  };
  EXPECT_EQ(cause(body("1.0"), body("1.00001"), "float[256,256] x"), "");
  EXPECT_NE(cause(body("1.0"), body("1.1"), "float[256,256] x"), "");
}

TEST(MoveCheck, SaysNothingOfARegionThatCannotRun) {
  EXPECT_EQ(cause("y = custom.Unknown(x)", "y = Relu(x)"), "unchecked");
  EXPECT_THAT(cause("y = Relu(x)", "y = custom.Unknown(x)"), ::testing::StartsWith("it does not run"));
}

}  // namespace
}  // namespace equigraph::testing
