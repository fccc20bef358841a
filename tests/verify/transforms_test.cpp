#include "verify/transforms.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "verify/verify.h"

namespace equigraph::testing {
namespace {

TEST(WinogradTransforms, AreProvedAndEveryChangedEntryIsRefuted) {
  int mutants = 0;
  for (const Rule& rule : builtin_rules()) {
    EXPECT_EQ(rule.transforms.empty(), !rule.name.starts_with("winograd-")) << rule.name;
    for (MinimalFilter tables : rule.transforms) {
      EXPECT_EQ(fault_of(tables), "");
      const auto mutate = [&](Ints& row) {
        for (std::int64_t& entry : row) {
          ++entry;
          EXPECT_NE(fault_of(tables), "") << rule.name;
          --entry;
          ++mutants;
        }
      };
      for (auto* table : {&tables.input, &tables.filter, &tables.output}) std::ranges::for_each(*table, mutate);
      mutate(tables.divisors);
    }
  }
  EXPECT_GT(mutants, 1000);
}

TEST(WinogradTransforms, DecideTheVerdictOfTheirRule) {
  Rule rule = *std::ranges::find(builtin_rules(), "winograd-2x3", &Rule::name);
  EXPECT_THAT(verify(rule).detail, ::testing::HasSubstr("with the transforms F(2, 3) proved exactly"));
  rule.transforms[0].output[1][2] = 1;
  const Verification result = verify(rule);
  EXPECT_EQ(result.verdict, Verdict::refuted);
  EXPECT_THAT(result.detail, ::testing::HasSubstr("in F(2, 3), result 1 takes tap 0 times input 1"));
}

}  // namespace
}  // namespace equigraph::testing
