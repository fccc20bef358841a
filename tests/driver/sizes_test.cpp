// The sizes and branches that the search is told about.

#include "driver/sizes.h"

#include "support/testing.h"

namespace equigraph::testing {
namespace {

Tensor vector_of(const std::vector<float>& values) { return Tensor::of(DataType::f32, {std::ssize(values)}, values); }

TEST(SizesOn, ObservesAnExtentThatTheDataDecides) {
  const Model model = parse("(float[n] x) => (float[] y) { i = NonZero(x)  y = Cast<to=1>(i) }");
  const auto sized =
      sizes_on(model, {{{"x", vector_of({1, 0, 2, 3})}}, {{"x", vector_of({0, 5})}}}, runtime(), stage());
  const auto size_of = [&](const char* name, std::size_t workload) {
    return model.graph[model.graph.find(name).value()].type.sampled_at(sized.at(workload).sizes).dim(-1).sample();
  };
  EXPECT_EQ(size_of("x", 0), 4);
  EXPECT_EQ(size_of("y", 0), 3);
  EXPECT_EQ(size_of("x", 1), 2);
  EXPECT_EQ(size_of("y", 1), 1);
}

TEST(SizesOn, NotesTheBranchThatEachFeedTakes) {
  const Model model = parse(R"((float[1] x) => (float[1] y) {
    o = Constant<value_float=0.0>()  c = Greater(x, o)
    y = If(c) <then_branch = a () => (float[1] p) { p = Neg(x) }, else_branch = b () => (float[1] q) { q = Abs(x) }> })");
  const auto sized = sizes_on(model, {{{"x", vector_of({1})}}, {{"x", vector_of({-1})}}}, runtime(), stage());
  EXPECT_TRUE(sized.at(0).conditions.at("y"));
  EXPECT_FALSE(sized.at(1).conditions.at("y"));
}

}  // namespace
}  // namespace equigraph::testing
