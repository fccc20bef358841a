#include <gmock/gmock.h>

#include "search/agenda.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

const Rule tuned_rule{"tuned", Phase::tuned}, portable_rule{"portable", Phase::portable};

Candidate candidate_at(const std::string& site, double promise, std::size_t steps = 1, const Rule& rule = tuned_rule) {
  return {.move = {std::vector(steps, Step{&rule, site, ""})}, .nodes = {NodeId{0}}, .promise = promise};
}

std::string order_of(Agenda agenda, bool uphill) {
  std::string sites;
  while (const auto next = agenda.next(uphill)) sites += next->move.steps[0].at;
  return sites;
}

TEST(Agenda, LetsUphillMovesCompeteWithTunedOnesWhenAsked) {
  const auto agenda = [] {
    Agenda made;
    made.add(candidate_at("a", 1));
    made.add(candidate_at("b", 5, 2));
    made.add(candidate_at("c", 9));
    made.add(candidate_at("d", 0.5, 1, portable_rule));
    return made;
  };
  EXPECT_EQ(order_of(agenda(), false), "dca");
  EXPECT_EQ(order_of(agenda(), true), "dcba");
}

TEST(Agenda, HoldsALossAgainstItsOwnGrade) {
  Agenda agenda;
  Candidate other = candidate_at("b", 1);
  other.grade = 1;
  agenda.add(candidate_at("a", 1.5));
  agenda.add(other);
  agenda.record(candidate_at("z", 3), false);
  EXPECT_EQ(order_of(std::move(agenda), false), "ba");
}

TEST(Agenda, GivesAWinnerTheBestOfTheMovesThatOverlapIt) {
  Agenda agenda;
  Candidate elsewhere = candidate_at("e", 9);
  elsewhere.nodes = {NodeId{1}};
  for (const Candidate& each : {elsewhere, candidate_at("s", 1), candidate_at("r", 2)}) agenda.add(each);
  const std::vector<Candidate> rivals = agenda.take_rivals(candidate_at("w", 1), 1);
  ASSERT_EQ(rivals.size(), 1);
  EXPECT_EQ(rivals[0].move.steps[0].at, "r");
  EXPECT_EQ(order_of(std::move(agenda), false), "es");
}

}  // namespace
}  // namespace equigraph::testing
