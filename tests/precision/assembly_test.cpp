#include "precision/assembly.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "support/testing.h"

namespace equigraph::testing {
namespace {

/// What the move would lose to each layer that can be lowered, and the rank of that layer's operand.
std::vector<std::pair<double, int>> stakes_of(const std::string& text, const std::string& rule, std::string variant) {
  const Replayer replay(parse(text), builtin_rules(), INT32_MAX);
  const Step step{&*std::ranges::find(builtin_rules(), rule, &Rule::name), "y", std::move(variant)};
  const Assembler assembler(replay, {{{step}, Micros(7)}}, false);
  const std::vector<FloatLayer> layers = lowerable_layers(assembler.base().graph);
  const std::vector<Micros> stakes = assembler.stakes(layers);
  std::vector<std::pair<double, int>> found;
  for (std::size_t i = 0; i < layers.size(); ++i) found.emplace_back(stakes[i].count(), layers[i].operand.rank());
  return found;
}

TEST(Assembler, KeepsAMoveThatOnlyReshapesALayer) {
  const char* const conv = "(float[1,4,9] x, float[4,4,3] w) => (float[] y) { y = Conv(x, w) }";
  EXPECT_THAT(stakes_of(conv, "conv-as-image", ""), ::testing::ElementsAre(std::pair{0.0, 4}));
  EXPECT_THAT(stakes_of(conv, "winograd-as-products", "tiles of 4"), ::testing::ElementsAre(std::pair{7.0, 3}));
  EXPECT_THAT(stakes_of("(float[2,4] x, float[4,4] w) => (float[] y) { y = MatMul(x, w) }", "products-as-convs", ""),
              ::testing::ElementsAre(std::pair{7.0, 2}));
}

}  // namespace
}  // namespace equigraph::testing
