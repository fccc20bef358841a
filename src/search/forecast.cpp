#include "search/forecast.h"

#include <algorithm>
#include <cmath>

#include "search/thresholds.h"

namespace equigraph {

Micros Prospect::likely_gain() const {
  return thresholds::likely_share * std::max(before, profiled) + std::max(before - after, Micros{});
}

int Prospect::grade() const {
  return static_cast<int>(std::lround(2 * std::log2((after + Micros(1)) / (before + Micros(1)))));
}

Prospect Forecast::operator()(const Graph& graph, const Graph::Changes& changes) const {
  Prospect prospect{estimate_(graph, changes.removed), estimate_(graph, changes.added), {}};
  for (const NodeId id : changes.removed) {
    if (graph[id].output() == no_value) continue;
    const auto found = profiled_.find(graph[graph[id].output()].name);
    if (found != profiled_.end()) prospect.profiled += found->second;
  }
  return prospect;
}

double Forecast::effort(const Prospect& prospect) const {
  return is_timed_ ? 1 + std::max(prospect.before, prospect.profiled) / thresholds::doubles_pricing : 1;
}

Micros Forecast::ceiling(const Prospect& prospect) const {
  if (prospect.profiled == Micros{}) return Micros::max();
  const Micros time = std::max(prospect.before, prospect.profiled);
  return std::max(thresholds::greatest_share * time, time - prospect.after);
}

}  // namespace equigraph
