#include "precision/sensitivity.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "support/interrupt.h"

namespace equigraph {
namespace {

struct LayerGroup {
  std::size_t first, end;
  std::vector<std::size_t> feeds;  ///< All of them, the worst first.
  std::size_t followed;            ///< On how many of those it is run, at the least.
};

class Bisection {
 public:
  Bisection(std::span<const LocalErrors> local, const OutputError& error_on, Instant deadline)
      : local_(local),
        error_on_(error_on),
        deadline_(deadline),
        factors_(local[0].errors.size()),
        // To come down to single layers takes two groups for each.
        affordable_((deadline - now()) / (2.0 * static_cast<double>(factors_.size()))) {}

  std::vector<double> run() && {
    std::vector<std::size_t> feeds(local_.size());
    std::iota(feeds.begin(), feeds.end(), 0);
    measure({0, factors_.size(), feeds, feeds.size()});
    while (!groups_.empty() && now() < deadline_) {
      const LayerGroup group = groups_.extract(groups_.begin()).mapped();
      const std::size_t middle = std::midpoint(group.first, group.end), fewer = group.followed * 3 / 4;
      measure({group.first, middle, group.feeds, fewer});
      measure({middle, group.end, group.feeds, fewer});
    }
    return std::move(factors_);
  }

 private:
  void measure(LayerGroup group) {
    constexpr double ruinous = 100;
    std::vector<double> errors(local_.size());
    std::vector<std::optional<double>> own(group.end - group.first);
    const Instant end = now() + affordable_;
    std::size_t runs = 0;
    for (const std::size_t feed : group.feeds) {
      const auto reached = std::span(local_[feed].errors).subspan(group.first, own.size());
      bool reaches = false, reaches_more = false;
      for (std::size_t i = 0; i < own.size(); ++i) {
        reaches |= reached[i].has_value();
        reaches_more |= reached[i] && !own[i];
      }
      const bool has_time = runs < group.followed || now() + local_[feed].time < end;
      if (!reaches_more && !(reaches && has_time)) continue;
      check_interrupt();
      ++runs;
      errors[feed] = std::min(error_on_(feed, group.first, group.end), ruinous);
      for (std::size_t i = 0; i < own.size(); ++i) own[i] = std::max(own[i], reached[i]);
    }
    double sum = 0;
    for (const std::optional<double> each : own) sum += each.value_or(0);
    const double worst = std::ranges::max(errors);
    std::ranges::fill(std::span(factors_).subspan(group.first, own.size()), sum > 0 ? worst / sum : 1);
    std::ranges::stable_sort(group.feeds, std::greater(), [&](std::size_t feed) { return errors[feed]; });
    if (own.size() > 1) groups_.emplace(worst, std::move(group));
  }

  std::span<const LocalErrors> local_;
  const OutputError& error_on_;
  Instant deadline_;
  std::vector<double> factors_;
  Seconds affordable_;  ///< For the runs of one group.
  std::multimap<double, LayerGroup, std::greater<>> groups_;
};

}  // namespace

std::vector<double> sensitivities(std::span<const LocalErrors> local, const OutputError& error_on, Instant deadline) {
  return Bisection(local, error_on, deadline).run();
}

}  // namespace equigraph
