#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "search/move_checker.h"
#include "search/move_pricer.h"

namespace equigraph {

struct SearchOptions {
  Instant deadline = Instant::max();
  bool portable = false;
  RegionCheck check{};  ///< If unset, regions are not checked.
  std::function<void(const std::string&)> progress{};
  /// Moves are ranked on the first, and must not lose on another. If empty, the sample sizes are the only one.
  std::vector<SizedWorkload> workloads{};
  Exactness exactness = Exactness::nowhere;
  /// The time that went on each tensor when the model was profiled, by name. It shows the slow kernels that no estimate
  /// would, and only orders the sites.
  std::map<std::string, Micros> profiled{};
  /// Whether the whole model keeps outliers in place with these moves. If unset, that is left to the last check.
  std::function<bool(const std::vector<Move>& moves)> contains_outliers{};
};

/// A step that lost by little, or that no window could price. Only the whole model can tell more.
struct NearMiss {
  Move move;
  double weight;  ///< The share of the model's time that it changes.
};

struct SearchResult {
  enum class Stop : std::uint8_t { exhausted, budget };

  std::vector<Move> moves;  ///< Those that were accepted, in order.
  Rejections rejected;
  std::vector<NearMiss> near_misses;
  /// The tuned rules that took a site from another rule which would have gained too, with what that would have been.
  std::map<std::string, Micros> contested;
  /// What the moves that won their timing, and were rejected all the same, would have gained.
  std::map<Reason, Micros> forgone;
  int priced = 0;
  int unchecked = 0;  ///< Of the accepted moves, those whose regions could not be cut out or run.
  Stop stop = Stop::exhausted;
};

/// Cost-based backtracking, best first. It leaves the accepted moves applied to the rewriter's graph, which starts
/// clean.
///
/// Each move is priced on a window, so moves that do not overlap are decided independently, and equal sites are timed
/// once. A move that wins is compared with those that overlap it. One that loses by little is followed up with the
/// steps that it makes possible, because some pay only together.
SearchResult search(Rewriter& rewriter, const Rules& rules, CostModel& costs, const SearchOptions& options);

}  // namespace equigraph
