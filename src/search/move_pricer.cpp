#include "search/move_pricer.h"

#include <algorithm>
#include <cmath>

#include "search/thresholds.h"
#include "search/window.h"

namespace equigraph {

MovePricer::MovePricer(Rewriter& rewriter, const Simplifier& simplifier, CostModel& costs,
                       std::vector<SizedWorkload> workloads)
    : rewriter_(rewriter),
      simplifier_(simplifier),
      costs_(costs),
      estimate_(rewriter.graph(), costs.target().estimated_providers()),
      workloads_(std::move(workloads)) {
  if (workloads_.empty()) workloads_.emplace_back();
  const Graph& graph = rewriter.graph();
  for (const auto& [sizes, latency, conditions] : workloads_)
    totals_.push_back(latency > Micros{} ? latency : estimate_.total(graph, sizes) + Micros(1));
  if (costs.measures() && !costs.target().estimated_providers().empty()) {
    scale_ = totals_[0] / (estimate_.total(graph, first().sizes) + Micros(1));
  } else {
    fitted_.emplace(graph, first().sizes, first().latency);
  }
}

Price MovePricer::guess_since(const Rewriter::Mark& start) {
  if (!fitted_) {
    const auto [before, after] = estimate_.since(rewriter_, start, first().sizes);
    return {scale_ * before, scale_ * after};
  }
  const Graph& graph = rewriter_.graph();
  const Graph::Changes changes = graph.changes_since(start.checkpoint);
  const Price guess{(*fitted_)(graph, changes.removed), (*fitted_)(graph, changes.added)};
  rewriter_.rollback(start);
  return guess;
}

std::optional<MovePrice> MovePricer::operator()(const Move& move, std::size_t workload) {
  const Rewriter::Mark start = rewriter_.mark();
  const std::int64_t room = rewriter_.room();
  if (apply_move(rewriter_, simplifier_, move) != Rewriter::Outcome::applied) return std::nullopt;
  MovePrice priced{.growth = std::max<std::int64_t>(room - rewriter_.room(), 1)};
  const Target& target = costs_.target();
  if (!target.measures() && !target.estimated_providers().empty()) {
    const Graph& graph = rewriter_.graph();
    const Graph::Changes changes = graph.changes_since(start.checkpoint);
    const Sizes& sizes = workloads_[workload].sizes;
    priced.estimated = {estimate(graph, changes.removed, sizes), estimate(graph, changes.added, sizes)};
    const auto [before, after] = estimate_.since(rewriter_, start, sizes);
    priced.price = {before, after};
    return priced;
  }
  const auto [before, after, estimated] =
      windows_since(rewriter_, start, {workloads_[workload].sizes, target.keeps_layout_between_convolutions()});
  priced.estimated = estimated;
  const PriceCache::Likeness likeness = PriceCache::likeness_of(move, estimated, workload);
  priced.price = prices_.find(likeness);
  if (!priced.price && before && after && target.prices_windows()) {
    const Instant asked = now();
    const int pairs = costs_.pairs();
    priced.price = costs_(*before, *after);
    if (priced.price && target.measures() && costs_.pairs() > pairs)
      prices_.add(likeness, *priced.price, now() - asked);
    priced.is_refused = !priced.price && costs_.can_time(*before);
  }
  if (!target.measures()) priced.price = priced.price.value_or(estimated);
  return priced;
}

MovePricer::Effect MovePricer::on_the_others(const Move& move, int sites) {
  Effect effect = Effect::ties;
  for (std::size_t workload = 1; workload < workloads_.size(); ++workload) {
    const std::optional<MovePrice> found = (*this)(move, workload);
    if (!found || found->is_refused) return Effect::loses;
    if (std::abs(found->share()) <= thresholds::least_gain ||
        std::abs(found->gain() / totals_[workload]) * sites <= thresholds::negligible_share)
      continue;
    if (found->share() < 0) return Effect::loses;
    effect = Effect::gains;
  }
  return effect;
}

}  // namespace equigraph
