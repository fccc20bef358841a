#include "search/sweeps.h"

#include <algorithm>
#include <utility>

namespace equigraph {

void Sweeps::add(const Move& move, Micros touched) {
  Sweep& sweep = by_rule_[move.steps[0].rule->name + " " + move.steps[0].variant];
  sweep.moves.push_back(move);
  sweep.gain += move.gain;
  sweep.touched += touched;
}

std::vector<std::vector<Move>> Sweeps::take(Micros least_touched) {
  std::vector<Sweep> sweeps;
  for (auto& [rule, sweep] : std::exchange(by_rule_, {})) sweeps.push_back(std::move(sweep));
  std::ranges::stable_sort(sweeps, std::greater(),
                           [](const Sweep& each) { return std::pair(each.gain, each.touched); });
  Sweep together;
  int rules = 0;
  for (; rules < std::ssize(sweeps) && sweeps[rules].gain > Micros{}; ++rules) {
    together.moves.insert(together.moves.end(), sweeps[rules].moves.begin(), sweeps[rules].moves.end());
    together.touched += sweeps[rules].touched;
  }
  if (rules > 1) sweeps.insert(sweeps.begin(), std::move(together));
  std::vector<std::vector<Move>> sets;
  for (Sweep& sweep : sweeps) {
    if (sweep.touched >= least_touched) sets.push_back(std::move(sweep.moves));
  }
  return sets;
}

}  // namespace equigraph
