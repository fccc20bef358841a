#include <gmock/gmock.h>

#include "search/agenda.h"
#include "search/forecast.h"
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

TEST(Agenda, HoldsAClearLossAgainstItsOwnGrade) {
  Agenda agenda;
  Candidate other = candidate_at("b", 1);
  other.grade = 1;
  agenda.add(candidate_at("a", 3));
  agenda.add(other);
  agenda.record(candidate_at("z", 3), false, 4);
  EXPECT_EQ(order_of(std::move(agenda), false), "ba");
}

TEST(Agenda, KeepsRivalsThatCouldNotBeatTheWinner) {
  Agenda agenda;
  Candidate winner = candidate_at("w", 1), small = candidate_at("s", 1);
  winner.move.gain = Micros(10);
  small.ceiling = Micros(9);
  agenda.add(small);
  agenda.add(candidate_at("r", 1));
  const std::vector<Candidate> rivals = agenda.take_rivals(winner, 5);
  ASSERT_EQ(rivals.size(), 1);
  EXPECT_EQ(rivals[0].move.steps[0].at, "r");
  EXPECT_EQ(order_of(std::move(agenda), false), "s");
}

TEST(Forecast, ExpectsMoreOfANodeThatTheProfileShowsToBeSlow) {
  const Graph graph = parse("(float[8] x) => (float[8] y) { a = Relu(x)  y = Relu(a) }").graph;
  const std::map<std::string, Micros> profiled{{"a", Micros(900)}};
  const Forecast forecast(graph, {}, Micros(10), profiled);
  const Prospect slow = forecast(graph, {.removed = {graph.sorted()[0]}});
  const Prospect unseen = forecast(graph, {.removed = {graph.sorted()[1]}});
  EXPECT_GT(slow.likely_gain(), unseen.likely_gain() + Micros(100));
  EXPECT_GT(forecast.effort(slow), forecast.effort(unseen));
  EXPECT_EQ(forecast.ceiling(slow), Micros(900));
  EXPECT_EQ(forecast.ceiling(unseen), Micros::max());
}

}  // namespace
}  // namespace equigraph::testing
