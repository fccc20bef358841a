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
  double promise = 0;         ///< What it might gain for the time that its pricing takes, in any unit.
  std::int64_t growth = 0;    ///< Of the weights, in bytes. Set when it is priced.
  int alike = 1;              ///< How many equal sites were found with it, itself included.
  bool is_minor = false;      ///< It promises too little to go before anything, whatever its rule.
  int grade = 0;              ///< How the estimate likes it. Sites of one grade tend to fare alike.
};

/// Orders candidates, and prunes none. Rules that remove work come first, then tuned ones and moves that start
/// uphill. Within each group, the order is by promise, weighted by how the same kind of step has fared so far.
class Agenda {
 public:
  void add(Candidate candidate);
  /// Nothing if no candidate is left. Those that start uphill count only if `uphill` is true.
  std::optional<Candidate> next(bool uphill);
  /// Removes and returns the best single steps that would remove one of the same nodes.
  std::vector<Candidate> take_rivals(const Candidate& candidate, std::size_t most);
  void record(const Candidate& candidate, bool won);

 private:
  struct Record {
    int tried = 0, won = 0;

    double odds(double prior) const { return (won + prior) / (tried + 1); }
  };
  struct Kind {
    std::multimap<double, Candidate, std::greater<>> waiting;
    Record record;
    Record* of_rule = nullptr;

    /// A variant that has not been tried is expected to fare like its rule.
    double odds() const { return record.odds(of_rule->odds(0.5)); }
  };
  using Key = std::pair<int, std::string>;
  static Key key_of(const Candidate& candidate);
  Kind& kind_of(const Candidate& candidate);

  std::map<Key, Kind> kinds_;
  std::map<std::pair<int, const Rule*>, Record> by_rule_;
};

}  // namespace equigraph
