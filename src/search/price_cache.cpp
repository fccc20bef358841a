#include "search/price_cache.h"

#include <algorithm>

#include "search/thresholds.h"

namespace equigraph {

PriceCache::Likeness PriceCache::likeness_of(const Move& move, const Price& estimated, std::size_t workload) {
  return {move.rule(), move.steps.back().variant, estimated.before, estimated.after, workload};
}

std::optional<Price> PriceCache::find(const Likeness& likeness) const {
  const auto found = records_.find(likeness);
  if (found == records_.end()) return std::nullopt;
  const auto& [sum, count, wins] = found->second;
  const double evidence = count * (sum.gain() / std::max(sum.before, sum.after));
  const bool is_clear = (wins == count && evidence > thresholds::clear_gain) ||
                        (wins == 0 && (evidence < -thresholds::clear_loss || count > thresholds::telling_sites));
  return is_clear ? std::optional(Price{sum.before / count, sum.after / count}) : std::nullopt;
}

void PriceCache::add(const Likeness& likeness, const Price& price, Seconds took) {
  if (price.gain() == Micros{} || (took < thresholds::slow_pricing && !records_.contains(likeness))) return;
  Record& record = records_[likeness];
  record.sum.before += price.before;
  record.sum.after += price.after;
  ++record.count;
  record.wins += price.gain() > thresholds::least_gain * price.before ? 1 : 0;
}

}  // namespace equigraph
