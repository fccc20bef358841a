#include "precision/knapsack.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace equigraph {
namespace {

class Packing {
 public:
  /// `rate` is the gain that a unit of error is worth.
  Packing(const std::vector<Item>& items, double rate) : items_(items), rate_(rate), taken_(items.size(), stays_exact) {
    // Chains pay only as a whole, so this starts as if no conversion were needed.
    for (int item = 0; item < count(); ++item) {
      double best = 0;
      for (int place = 0; const Offer& offer : items_[item].offers) {
        if (const double worth = offer.gain - rate_ * offer.error; worth > best) best = worth, taken_[item] = place;
        ++place;
      }
    }
    settle();
    for (int item = 0; item < count(); ++item) drop_chain_if_it_loses(item);
  }

  const Selection& selection() const { return taken_; }

  /// Spends what is left of the allowance on single items, the best gain for its error first.
  void fill(double allowance) {
    rate_ = 0;
    for (int step = 0; step < count(); ++step) {
      const double room = allowance - error_of(items_, taken_);
      double best = 0;
      std::pair<int, int> change;
      for (int item = 0; item < count(); ++item) {
        for (int place = 0; place < std::ssize(items_[item].offers); ++place) {
          const double more = items_[item].offers[place].error - error_at(item);
          const double merit = more > room ? 0 : profit(item, place) / std::max(more, 1e-30);
          if (merit > best) best = merit, change = {item, place};
        }
      }
      if (best == 0) return;
      taken_[change.first] = change.second;
    }
  }

 private:
  int count() const { return static_cast<int>(items_.size()); }
  double error_at(int item) const { return taken_[item] == stays_exact ? 0 : items_[item].offers[taken_[item]].error; }
  double worth(int item) const { return gain_of(items_, taken_, item) - rate_ * error_at(item); }

  double worth_around(int item) const {
    double sum = worth(item);
    for (const auto* side : {&items_[item].sources, &items_[item].sinks}) {
      for (const int other : *side) sum += other == Item::open_end ? 0 : worth(other);
    }
    return sum;
  }

  /// Of giving the item this offer.
  double profit(int item, int place) {
    const double before = worth_around(item);
    std::swap(taken_[item], place);
    const double after = worth_around(item);
    taken_[item] = place;
    return after - before;
  }

  void settle() {
    constexpr int passes = 4;
    for (int pass = 0; pass < passes; ++pass) {
      for (int item = 0; item < count(); ++item) {
        for (int place = stays_exact; place < std::ssize(items_[item].offers); ++place) {
          if (profit(item, place) > 0) taken_[item] = place;
        }
      }
    }
  }

  void drop_chain_if_it_loses(int start) {
    if (taken_[start] == stays_exact || !judged_.insert(start).second) return;
    std::vector<int> chain{start};
    double sum = 0;
    for (std::size_t next = 0; next < chain.size(); ++next) {
      sum += worth(chain[next]);
      for (const auto* side : {&items_[chain[next]].sources, &items_[chain[next]].sinks}) {
        for (const int other : *side) {
          if (other != Item::open_end && taken_[other] != stays_exact && judged_.insert(other).second)
            chain.push_back(other);
        }
      }
    }
    for (const int item : chain) taken_[item] = sum > 0 ? taken_[item] : stays_exact;
  }

  const std::vector<Item>& items_;
  double rate_;
  Selection taken_;
  std::set<int> judged_;
};

}  // namespace

double gain_of(const std::vector<Item>& items, const Selection& selection, int item) {
  if (selection[item] == stays_exact) return 0;
  const Offer& offer = items[item].offers[selection[item]];
  const auto share_outside = [&](const std::vector<int>& neighbours) {
    const auto is_outside = [&](int other) {
      return other == Item::open_end || selection[other] == stays_exact ||
             items[other].offers[selection[other]].form != offer.form;
    };
    return neighbours.empty() ? 1
                              : static_cast<double>(std::ranges::count_if(neighbours, is_outside)) /
                                    static_cast<double>(neighbours.size());
  };
  return offer.gain - offer.entry * share_outside(items[item].sources) - offer.exit * share_outside(items[item].sinks);
}

double gain_of(const std::vector<Item>& items, const Selection& selection) {
  double sum = 0;
  for (int item = 0; item < std::ssize(items); ++item) sum += gain_of(items, selection, item);
  return sum;
}

double error_of(const std::vector<Item>& items, const Selection& selection) {
  double sum = 0;
  for (std::size_t item = 0; item < items.size(); ++item)
    sum += selection[item] == stays_exact ? 0 : items[item].offers[selection[item]].error;
  return sum;
}

// The higher the rate, the less error is taken on. So the least rate that fits is found by halving.
Selection best_within(const std::vector<Item>& items, double allowance) {
  constexpr int halvings = 16;
  double cheap = 1e-6, dear = 1e18;
  for (int step = 0; step < halvings; ++step) {
    const double rate = std::sqrt(cheap * dear);
    (error_of(items, Packing(items, rate).selection()) <= allowance ? dear : cheap) = rate;
  }
  Packing packing(items, dear);
  packing.fill(allowance);
  return packing.selection();
}

}  // namespace equigraph
