#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "search/move.h"

namespace equigraph {

/// A move that is waiting to be priced.
struct Candidate {
  Move move;
  std::vector<NodeId> nodes;  ///< Those that it would remove, ascending.
  double promise = 0;         ///< What it might gain, in any unit.
  std::int64_t growth = 0;    ///< Of the weights, in bytes. Set when it is priced.
  int alike = 1;              ///< How many equal sites were found with it, itself included.
};

/// Orders candidates, and prunes none. Rules that remove work come first, then tuned ones, then moves that start
/// uphill. Within each, the order is by promise, weighted by how the same kind of step has fared so far.
class Agenda {
 public:
  void add(Candidate candidate);
  /// Nothing if no candidate is left, or only those that start uphill and `uphill` is false.
  std::optional<Candidate> next(bool uphill);
  /// Removes and returns the best single steps that would remove one of the same nodes.
  std::vector<Candidate> take_rivals(const Candidate& candidate, std::size_t most);
  void record(const Move& move, bool won);

 private:
  struct Kind {
    std::multimap<double, Candidate, std::greater<>> waiting;
    int tried = 0, won = 0;

    double odds() const { return (won + 0.5) / (tried + 1); }
  };
  using Key = std::pair<int, std::string>;
  static Key key_of(const Move& move);

  std::map<Key, Kind> kinds_;
};

}  // namespace equigraph
