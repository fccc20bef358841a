#pragma once

#include <optional>
#include <vector>

#include "search/cost_model.h"
#include "search/move.h"
#include "search/price_cache.h"
#include "target/static/move_estimate.h"

namespace equigraph {

/// A workload as the search sees it.
struct SizedWorkload {
  Sizes sizes;
  Micros latency{};  ///< Of the whole model, roughly. Zero if it is not timed.
  /// The condition of each If that is known to run, by the name of its first output.
  std::map<std::string, bool> conditions{};
};

/// What a move does to one workload.
struct MovePrice {
  std::optional<Price> price;  ///< Unset if the windows could not be cut or timed.
  Price estimated;
  bool is_refused = false;  ///< The target runs the window before the move, and not the one after.
  std::int64_t growth = 0;  ///< Of the weights, in bytes.

  Micros gain() const { return price ? price->gain() : Micros{}; }
  /// The gain, as a share of the time of the kernels that change.
  double share() const { return gain() == Micros{} ? 0 : gain() / std::max(price->before, price->after); }
};

/// Prices moves on each workload, and keeps account of what the accepted ones gained on each.
class MovePricer {
 public:
  /// With no workloads, there is one at the sample sizes.
  MovePricer(Rewriter& rewriter, const Simplifier& simplifier, CostModel& costs, std::vector<SizedWorkload> workloads);

  const SizedWorkload& first() const { return workloads_[0]; }
  bool has_several() const { return workloads_.size() > 1; }

  /// Leaves the graph as it was. Nothing if the move does not apply.
  std::optional<MovePrice> operator()(const Move& move, std::size_t workload = 0);

  /// What a move gains on each workload, as a share of the model's time there. The first is taken from the move. A
  /// change that is within the noise counts as none. Nothing if the target refuses the move on a workload.
  std::optional<std::vector<double>> gains_of(const Move& move);
  /// Whether these gains leave no workload slower than it was before the search.
  bool can_afford(const std::vector<double>& gains) const;
  void book(const std::vector<double>& gains);

 private:
  Rewriter& rewriter_;
  const Simplifier& simplifier_;
  CostModel& costs_;
  MoveEstimate estimate_;
  PriceCache prices_;
  std::vector<SizedWorkload> workloads_;
  std::vector<Micros> totals_;     ///< The model's time on each workload, measured or else estimated.
  std::vector<double> spendable_;  ///< The share of that which later moves may lose.
};

}  // namespace equigraph
