#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "search/move.h"
#include "search/pricer.h"

namespace equigraph {

/// Why a move was not kept.
enum class Reason : std::uint8_t {
  slower,
  size,
  precision,  ///< Right over the reals, and out of tolerance in floating point.
  mismatch,   ///< The rule is wrong.
};

/// How many sites of each rule were rejected, and why.
using Rejections = std::map<std::pair<std::string, Reason>, int>;

/// Why two results that differ do. No rounding explains an error of a hundred times the tolerance.
inline Reason reason_for(const Difference& difference) {
  return difference.excess > 100 ? Reason::mismatch : Reason::precision;
}

struct SearchOptions {
  Instant deadline = Instant::max();
  bool portable = false;
  /// Compares the region of a move, before and after, with its real weights. If unset, regions are not checked.
  std::function<Difference(const Model& before, const Model& after)> check{};
  std::function<void(const std::string&)> progress{};
  /// A gain below this, over all equal sites, is one that no race could confirm, and is not worth a change.
  Micros negligible{};
};

struct SearchResult {
  enum class Stop : std::uint8_t { exhausted, budget };

  std::vector<Move> moves;  ///< Those that were accepted, in order.
  Rejections rejected;
  int priced = 0;
  Stop stop = Stop::exhausted;
};

/// Cost-based backtracking, best first. It leaves the accepted moves applied to the rewriter's graph, which starts
/// clean.
///
/// Each move is priced on a window, so moves that do not overlap are decided independently, and equal sites are timed
/// once. A move that wins is compared with those that overlap it. One that loses by little is followed up with the
/// steps that it makes possible, because some pay only together.
SearchResult search(Rewriter& rewriter, const Rules& rules, Pricer& pricer, const SearchOptions& options);

}  // namespace equigraph
