#pragma once

#include <optional>
#include <vector>

#include "search/cost_model.h"
#include "search/move.h"
#include "search/price_cache.h"
#include "target/estimate.h"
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

/// Prices moves on each workload.
class MovePricer {
 public:
  /// With no workloads, there is one at the sample sizes.
  MovePricer(Rewriter& rewriter, const Simplifier& simplifier, CostModel& costs, std::vector<SizedWorkload> workloads);

  const SizedWorkload& first() const { return workloads_[0]; }

  /// An estimate of the edits since `start`, which it takes back, fitted to the first workload's time.
  Price guess_since(const Rewriter::Mark& start);
  /// Leaves the graph as it was. Nothing if the move does not apply.
  std::optional<MovePrice> operator()(const Move& move, std::size_t workload = 0);

  /// What a move does to the workloads after the first, at `sites` sites that are alike.
  enum class Effect : std::uint8_t { loses, ties, gains };
  /// It loses if it does on one of them, or if the target refuses it there.
  Effect on_the_others(const Move& move, int sites);

 private:
  Rewriter& rewriter_;
  const Simplifier& simplifier_;
  CostModel& costs_;
  MoveEstimate estimate_;
  double scale_ = 1;                      ///< From that to the device's times.
  std::optional<FittedEstimate> fitted_;  ///< For guesses on a device whose provider the estimate does not know.
  PriceCache prices_;
  std::vector<SizedWorkload> workloads_;
  std::vector<Micros> totals_;  ///< The model's time on each workload, measured or else estimated.
};

}  // namespace equigraph
