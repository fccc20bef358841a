#include "search/knapsack.h"

#include <algorithm>
#include <set>

namespace equigraph {
namespace {

struct Choice {
  std::vector<const Candidate*> taken;
  Micros gain{};
};

/// Greedy by gain less the rent that a candidate pays for its bytes. Those that cannot pay it still get what is left.
Choice choose(const std::vector<Candidate>& candidates, std::int64_t room, Micros rent) {
  std::vector<const Candidate*> order;
  for (const Candidate& candidate : candidates) order.push_back(&candidate);
  std::ranges::stable_sort(order, std::greater(), [&](const Candidate* each) {
    return each->move.gain - rent * static_cast<double>(each->growth);
  });
  Choice choice;
  std::set<NodeId> used;
  for (const Candidate* each : order) {
    if (each->growth > room || std::ranges::any_of(each->nodes, [&](NodeId id) { return used.contains(id); })) continue;
    used.insert(each->nodes.begin(), each->nodes.end());
    room -= each->growth;
    choice.taken.push_back(each);
    choice.gain += each->move.gain;
  }
  return choice;
}

}  // namespace

std::vector<Candidate> best_that_fit(const std::vector<Candidate>& candidates, std::int64_t room) {
  Choice best = choose(candidates, room, {});
  for (const Candidate& marginal : candidates) {
    Choice choice = choose(candidates, room, marginal.move.gain / static_cast<double>(marginal.growth));
    if (choice.gain > best.gain) best = std::move(choice);
  }
  std::vector<Candidate> chosen;
  for (const Candidate* each : best.taken) chosen.push_back(*each);
  return chosen;
}

}  // namespace equigraph
