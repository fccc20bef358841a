#include "driver/schedule.h"

#include <algorithm>

namespace equigraph {

Schedule::Schedule(Seconds budget, Seconds spent, Seconds shortest, Seconds check)
    : search(budget * 2 / 3), shortest_timing(shortest) {
  constexpr Seconds longest_timing{8}, always_affordable{1};
  measurement = std::min(0.11 * budget, longest_timing);
  if (shortest_timing <= std::max(measurement, always_affordable)) race = 0.15 * budget;
  // Half a timing more is kept for the report's kernel times, or for a result that has to be taken back.
  const Seconds after_search = race + check + 1.5 * std::max(measurement, shortest_timing);
  search = std::clamp(end_of(budget) - spent - after_search, budget / 4, search);
}

}  // namespace equigraph
