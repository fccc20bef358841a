#pragma once

#include <map>
#include <string>
#include <vector>

#include "search/move.h"

namespace equigraph {

/// Collects the sites that did not win alone, to try each rule at all of them on the whole model. That finds gains
/// which no window shows, and is all that can be afforded where a load takes many seconds.
class Sweeps {
 public:
  /// `touched` is the time of what the move changes.
  void add(const Move& move, Micros touched);
  /// The sets of moves that change at least this much time, the most promising first. If several rules each promise a
  /// gain, the first set has them all.
  std::vector<std::vector<Move>> take(Micros least_touched);

 private:
  struct Sweep {
    std::vector<Move> moves;
    Micros gain{}, touched{};
  };
  std::map<std::string, Sweep> by_rule_;
};

}  // namespace equigraph
