#include "select/alternatives.h"

#include <gmock/gmock.h>

#include "select/culprits.h"

namespace equigraph {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using Names = std::set<std::string>;

/// Three rules want one site, and each takes it from those after it.
class Alternatives : public ::testing::Test {
 protected:
  SearchResult search_without(const Names& left_out) {
    asked.push_back(left_out);
    const Rule& rule = *std::ranges::find_if(rules, [&](const Rule& each) { return !left_out.contains(each.name); });
    SearchResult result{.moves = {{{{&rule, "y", ""}}}}, .priced = 1, .stop = stop};
    if (&rule != &rules.back()) result.contested[rule.name] = Micros(1);
    return result;
  }

  SearchResult best(std::map<std::string, int> latencies, bool has_time = true) {
    const auto latency = [&](const std::vector<Move>& moves) { return latencies.at(moves[0].rule()->name); };
    return best_alternative(search_without({}),
                            {[&](const Names& names) { return search_without(names); },
                             [&](const auto& others, const auto& moves) { return latency(others) < latency(moves); },
                             [&] { return has_time; }});
  }

  Rules rules{{"a"}, {"b"}, {"c"}};
  std::vector<Names> asked;
  SearchResult::Stop stop = SearchResult::Stop::exhausted;
};

TEST_F(Alternatives, LeaveOutEachRuleThatStandsInTheWay) {
  const SearchResult result = best({{"a", 3}, {"b", 2}, {"c", 1}});
  EXPECT_EQ(result.moves.at(0).rule()->name, "c");
  EXPECT_THAT(asked, ElementsAre(Names{}, Names{"a"}, Names{"a", "b"}));
  EXPECT_THAT(result.rejected, ElementsAre(Pair(Pair("a", Reason::slower), 1), Pair(Pair("b", Reason::slower), 1)));
  EXPECT_EQ(result.priced, 3);
}

TEST_F(Alternatives, ThatLoseChangeNothing) {
  const SearchResult result = best({{"a", 1}, {"b", 2}});
  EXPECT_EQ(result.moves.at(0).rule()->name, "a");
  EXPECT_TRUE(result.rejected.empty());
}

TEST_F(Alternatives, AreNotSoughtWithoutTime) {
  best({}, false);
  stop = SearchResult::Stop::budget;
  best({});
  EXPECT_THAT(asked, ElementsAre(Names{}, Names{}));
}

TEST(Trifles, AreTheLeastValuableMovesThatChangeTheRounding) {
  const Rule rounds{"rounds", Phase::tuned, Domain::reals}, exact{"exact", Phase::tuned, Domain::any};
  const auto move = [](const Rule& rule, double gain) { return Move{{{&rule, "y", ""}}, Micros(gain)}; };
  EXPECT_THAT(without_trifles({move(rounds, 4), move(rounds, 90), move(exact, 1), move(rounds, 2), move(rounds, 3)}),
              ElementsAre(true, true, true, false, false));
}

}  // namespace
}  // namespace equigraph
