#pragma once

// Choosing a form for each layer, for the most gain within an error.

#include <vector>

namespace equigraph {

/// What one form does to one layer. Gains and costs are shares of the model's time.
struct Offer {
  int form;
  double gain;
  double entry = 0, exit = 0;  ///< What conversions cost, where a chain of layers in this form begins and ends here.
  double error = 0;            ///< Squared, at the model's outputs. Such errors add.
  double first_gain = 0;       ///< On the first workload alone, for the report.
};

struct Item {
  /// In `sources` and `sinks`, what is no layer.
  static constexpr int open_end = -1;

  std::vector<Offer> offers{};
  /// The items that would be its neighbours in a chain.
  std::vector<int> sources{}, sinks{};
};

/// For each item, the place of the offer that is taken, or `stays_exact`.
using Selection = std::vector<int>;
inline constexpr int stays_exact = -1;

/// Less the conversions. Each is paid in the share of the neighbours that are not in the same form.
double gain_of(const std::vector<Item>& items, const Selection& selection);
double gain_of(const std::vector<Item>& items, const Selection& selection, int item);
double error_of(const std::vector<Item>& items, const Selection& selection);

/// A selection of nearly the greatest gain among those whose error is at most `allowance`.
Selection best_within(const std::vector<Item>& items, double allowance);

}  // namespace equigraph
