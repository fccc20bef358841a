#include "select/proposers.h"

#include <gmock/gmock.h>

#include "select/culprits.h"

namespace equigraph {
namespace {

using ::testing::ElementsAre;
using Names = std::set<std::string>;

const Rule a{"a", Phase::tuned, Domain::reals}, b{"b", Phase::tuned, Domain::any}, c{"c", Phase::tuned},
    lean{"p", Phase::portable};

Move move_of(const Rule& rule, double gain = 1) { return {{{&rule, "y", ""}}, Micros(gain)}; }

std::string rules_of(const Moves& moves) {
  std::string names;
  for (const Move& move : moves) names += move.rule()->name;
  return names;
}

/// All that is proposed, if none of it is taken.
std::vector<std::string> proposals(const Proposer& propose, const Moves& best) {
  std::vector<std::string> all;
  while (const auto next = propose(best)) all.push_back(rules_of(*next));
  return all;
}

TEST(Alternatives, LeaveOutEachContestedRuleAndThoseThatHaveLost) {
  for (const Rule* kept : {&a, &c}) {
    std::vector<Names> asked;
    const auto search_without = [&](const Names& rules) { return asked.push_back(rules), Moves{}; };
    proposals(alternatives({{"a", Micros(2)}, {"b", Micros(1)}}, search_without), {move_of(*kept)});
    EXPECT_THAT(asked, ElementsAre(Names{"a"}, kept == &a ? Names{"b"} : Names{"a", "b"}));
  }
}

TEST(Omissions, DropTheWeakestTunedRuleFirstAndSkipOneThatChangesNoKernel) {
  EXPECT_THAT(proposals(omissions(), {move_of(lean), move_of(a, 2), move_of(a, 2), move_of(b, 3), move_of(c, 0)}),
              ElementsAre("paac", "pbc", "aabc"));
}

TEST(Sweeps, AddARuleAtAllItsSitesIfThoseChangeEnough) {
  const auto joined = [](Moves best, const Moves& more) {
    return best.insert(best.end(), more.begin(), more.end()), best;
  };
  const std::vector<NearMiss> misses{
      {move_of(a), 0.1}, {move_of(a), 0.1}, {move_of(b, 5), 0.1}, {move_of(c), 0.01}, {move_of(c), 0.01}};
  EXPECT_THAT(proposals(sweeps(misses, 1, joined), {move_of(lean)}), ElementsAre("pb", "paa"));
  EXPECT_THAT(proposals(sweeps(misses, 2, joined), {move_of(lean)}), ElementsAre("p", "paa"));
}

TEST(Fallback, IsThePortableMovesAndThenNone) {
  EXPECT_EQ(rules_of(fallback({move_of(a), move_of(lean)})), "p");
  EXPECT_EQ(rules_of(fallback({move_of(lean)})), "");
}

TEST(Trifles, AreTheLeastValuableMovesThatChangeTheRounding) {
  std::vector<double> gains;
  for (const Move& move : without_trifles({move_of(a, 4), move_of(a, 90), move_of(b), move_of(a, 2), move_of(a, 3)}))
    gains.push_back(move.gain.count());
  EXPECT_THAT(gains, ElementsAre(4, 90, 1));
}

}  // namespace
}  // namespace equigraph
