#include <gmock/gmock.h>

#include "rewrite/rule.h"

namespace equigraph::testing {
namespace {

TEST(Summaries, EveryShippedRuleHasOneShortSentence) {
  ASSERT_FALSE(builtin_rules().empty());
  for (const Rule& rule : builtin_rules()) {
    EXPECT_THAT(rule.summary, ::testing::MatchesRegex("[A-Z][ -~]{30,170}[.]")) << rule.name;
    EXPECT_EQ(rule.summary.find(". "), std::string::npos) << rule.name;
  }
}

}  // namespace
}  // namespace equigraph::testing
