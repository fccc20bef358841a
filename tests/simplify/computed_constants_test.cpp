#include <fmt/format.h>

#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

std::string cleaned_ops(const std::string& text) { return op_types(finished(parse(text)).graph); }

TEST(ComputedConstants, AMaskOfZerosIsNotAdded) {
  constexpr const char* text = R"((float[n,3,m] x) => (float[] y) {{
    s = Shape<start=2>(x)  seen = ConstantOfShape<value=float[1] {{{}}}>(s)  one = Constant<value_float=1.0>()
    low = Constant<value_float=-100.0>()  d = Sub(one, seen)  c = Cast<to=9>(d)  b = Where(c, low, d)  y = Add(x, b) }})";
  EXPECT_EQ(cleaned_ops(fmt::format(text, "1.0")).find("Add"), std::string::npos);
  EXPECT_NE(cleaned_ops(fmt::format(text, "0.5")).find("Add"), std::string::npos);
}

TEST(ComputedConstants, PositionsAreLookedUpBeforeTheyAreCut) {
  EXPECT_EQ(cleaned_ops(R"((float[n] x, float[200,2] w) => (float[] y) {
    places = Constant<value=int64[1,3] {2, 0, 1}>()  start = Constant<value_ints=[0]>()  axis = Constant<value_ints=[1]>()
    end = Shape(x)  cut = Slice(places, start, end, axis)  y = Gather(w, cut) })"),
            "Shape Slice");
}

TEST(ComputedConstants, ARepeatedIndexIsLookedUpOnce) {
  EXPECT_EQ(cleaned_ops(R"((float[n,m,2] x, float[3,2] w) => (float[] y) {
    type = Constant<value=int64[1,1] {1}>()  s = Shape<end=2>(x)  all = Expand(type, s)  e = Gather(w, all)  y = Add(x, e) })"),
            "Add");
}

TEST(ComputedConstants, LayersShareAMaskOnlyIfTheirCachesShareAName) {
  constexpr const char* text =
      R"((float[2,past] a0, float[2,{}] b0, float[2,new] x, float[1,400] m) => (float[] y, float[] z) {{
    a = Concat<axis=1>(a0, x)  b = Concat<axis=1>(b0, x)
    start = Constant<value_ints=[0]>()  axis = Constant<value_ints=[1]>()  ea = Shape<start=1>(a)  eb = Shape<start=1>(b)
    ma = Slice(m, start, ea, axis)  mb = Slice(m, start, eb, axis)  y = Add(a, ma)  z = {}(b, mb) }})";
  const auto slices = [&](const char* name, const char* op) {
    const std::string ops = cleaned_ops(fmt::format(text, name, op));
    return ops.find("Slice") == ops.rfind("Slice") ? 1 : 2;
  };
  EXPECT_EQ(slices("past", "Add"), 1);
  EXPECT_EQ(slices("other", "Add"), 2);
  EXPECT_EQ(slices("past", "Mul"), 2);
}

}  // namespace
}  // namespace equigraph::testing
