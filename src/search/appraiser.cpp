#include "search/appraiser.h"

#include <algorithm>
#include <cmath>

#include "search/thresholds.h"
#include "search/window.h"
#include "target/estimate.h"

namespace equigraph {

Appraiser::Appraiser(Rewriter& rewriter, const Simplifier& simplifier, Pricer& pricer,
                     std::vector<SizedWorkload> workloads)
    : rewriter_(rewriter), simplifier_(simplifier), pricer_(pricer), workloads_(std::move(workloads)) {
  if (workloads_.empty()) workloads_.emplace_back();
  const Graph& graph = rewriter.graph();
  for (const auto& [sizes, latency, conditions] : workloads_)
    totals_.push_back(latency > Micros{} ? latency : estimate(graph, graph.sorted(), sizes) + Micros(1));
  spendable_.resize(workloads_.size(), thresholds::negligible_share);
}

std::optional<Appraisal> Appraiser::operator()(const Move& move, std::size_t workload) {
  const Rewriter::Mark start = rewriter_.mark();
  const std::int64_t room = rewriter_.room();
  if (apply_move(rewriter_, simplifier_, move) != Rewriter::Outcome::applied) return std::nullopt;
  Appraisal appraisal{.growth = std::max<std::int64_t>(room - rewriter_.room(), 1)};
  const Target& target = pricer_.target();
  const auto [before, after, estimated] =
      windows_since(rewriter_, start, {workloads_[workload].sizes, target.keeps_layout_between_convolutions()});
  appraisal.estimated = estimated;
  const Precedents::Likeness likeness = Precedents::likeness_of(move, estimated, workload);
  appraisal.price = precedents_.find(likeness);
  if (!appraisal.price && before && after && target.prices_windows()) {
    const Instant asked = now();
    const int pairs = pricer_.pairs();
    appraisal.price = pricer_(*before, *after);
    if (appraisal.price && target.measures() && pricer_.pairs() > pairs)
      precedents_.add(likeness, *appraisal.price, now() - asked);
    appraisal.is_refused = !appraisal.price && pricer_.can_time(*before);
  }
  if (!target.measures()) appraisal.price = appraisal.price.value_or(estimated);
  return appraisal;
}

std::optional<std::vector<double>> Appraiser::gains_of(const Move& move) {
  std::vector<double> gains{std::max(move.gain / totals_[0], 0.0)};
  for (std::size_t workload = 1; workload < workloads_.size(); ++workload) {
    const std::optional<Appraisal> found = (*this)(move, workload);
    if (!found || found->is_refused) return std::nullopt;
    gains.push_back(std::abs(found->share()) > thresholds::least_gain ? found->gain() / totals_[workload] : 0);
  }
  return gains;
}

bool Appraiser::can_afford(const std::vector<double>& gains) const {
  return std::ranges::equal(gains, spendable_, [](double gain, double spendable) { return gain >= -spendable; });
}

void Appraiser::book(const std::vector<double>& gains) {
  for (std::size_t i = 0; i < gains.size(); ++i)
    spendable_[i] += gains[i] * (gains[i] > 0 ? thresholds::spendable_gain : 1);
}

}  // namespace equigraph
