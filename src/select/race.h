#pragma once

// The last word on the search's moves, from whole models.

#include "runtime/stage.h"
#include "search/rejections.h"
#include "search/replayer.h"
#include "target/target.h"

namespace equigraph {

/// Times whole models with different moves against each other, on all the workloads.
class Race {
 public:
  /// The references must outlive this. No heat is expected to take less than `shortest_heat`.
  Race(Target& target, Stage& stage, const Replayer& replay, const std::vector<Feed>& feeds, Seconds shortest_heat)
      : target_(target), stage_(stage), replay_(replay), feeds_(feeds), shortest_heat_(shortest_heat) {}

  /// What the model gains on the first workload if it has `others` in place of `moves`. Nothing
  /// unless the gain over all workloads is beyond the noise, with none slower, or if there is no time to find out.
  std::optional<Micros> gain_of(const std::vector<Move>& others, const std::vector<Move>& moves, Instant deadline);

  /// Takes the moves that do not pay back out, a rule at a time.
  std::vector<Move> without_losers(std::vector<Move> moves, Instant deadline, Rejections& rejected);

  /// Whether another heat can end by then.
  bool has_time(Instant deadline) const { return now() + shortest_heat_ < deadline; }
  /// How many pairs of whole models were timed.
  int heats() const { return heats_; }

 private:
  /// The file of the model with these moves. That of the best model so far is kept, and with it a slow target's load.
  StagedModel best_file(const std::vector<Move>& moves);
  void count_heat(Instant start);

  Target& target_;
  Stage& stage_;
  const Replayer& replay_;
  const std::vector<Feed>& feeds_;
  std::vector<Move> best_moves_;
  StagedModel best_file_;
  Seconds shortest_heat_;  ///< A heat takes its few loads however little time it is given.
  int heats_ = 0;
};

}  // namespace equigraph
