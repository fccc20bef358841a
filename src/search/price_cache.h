#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "search/cost_model.h"
#include "search/move.h"

namespace equigraph {

/// Prices that were slow to measure and clear, to stand for those of like moves in other surroundings. A model with
/// heavy layers has many that are alike, and time to price only a few.
class PriceCache {
 public:
  /// Moves are alike if they take the same step, and the estimate gives them the same price on the same workload.
  using Likeness = std::tuple<const Rule*, std::string, Micros, Micros, std::size_t>;
  static Likeness likeness_of(const Move& move, const Price& estimated, std::size_t workload);

  std::optional<Price> find(const Likeness& likeness) const;
  /// `took` is how long the measuring took.
  void add(const Likeness& likeness, const Price& price, Seconds took);

 private:
  struct Record {
    Price sum;
    int count = 0, wins = 0;
  };
  std::map<Likeness, Record> records_;
};

}  // namespace equigraph
