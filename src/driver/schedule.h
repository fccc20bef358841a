#pragma once

#include "support/time.h"

namespace equigraph {

/// How a run divides its time budget. What the search does not need goes to nobody: the user gets it back.
struct Schedule {
  /// For a target that times nothing.
  explicit Schedule(Seconds budget) : search(budget) {}
  /// `spent` has gone on loading, and a check of the result will take about `check`. No timing of two whole models can
  /// take less than `shortest`.
  Schedule(Seconds budget, Seconds spent, Seconds shortest, Seconds check = {});

  Seconds search;
  Seconds race{};  ///< Zero for a model that is too slow to be timed more than once or twice.
  Seconds measurement{}, shortest_timing{};

  /// When the whole command should have ended, from its start. Work that can be left out is not begun after that.
  static Seconds end_of(Seconds budget) { return 1.25 * budget; }
};

}  // namespace equigraph
