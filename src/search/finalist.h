#pragma once

#include "search/move.h"

namespace equigraph {

/// A whole model that could be written, and how it came about.
struct Finalist {
  Model model;
  std::vector<Move> moves{};
  std::vector<Applied> log{};         ///< Every edit since the import.
  std::vector<std::size_t> starts{};  ///< Where in the log each move begins.
};

/// Makes finalists from the cleaned model, by replaying moves.
class Replayer {
 public:
  /// Cleans `original`. `rules` must outlive this.
  Replayer(const Model& original, const Rules& rules, std::int64_t weight_limit);

  const Graph& cleaned() const { return cleaned_.model.graph; }
  /// Moves that do not fit, such as those that built on one that is left out, are skipped.
  Finalist operator()(const std::vector<Move>& moves) const;

 private:
  Simplifier simplifier_;
  std::int64_t weight_limit_;
  Finalist cleaned_;
};

}  // namespace equigraph
