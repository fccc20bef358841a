#pragma once

// Plans: the moves of a result, stored so that they can be replayed on the same model with other weights.

#include "search/replayer.h"

namespace equigraph {

struct SavedPlan {
  std::vector<Move> moves;
  std::set<std::string> left_out{};  ///< The clean-ups that the model did not pass its check with.
};

std::string plan_text(const SavedPlan& plan);

/// Throws `InputError` if the file is no plan, is of a newer format, or names a rule that is not among `rules`.
SavedPlan read_plan(const fs::path& file, const Rules& rules);

/// Throws `InputError`, naming the first rewrite that does not fit the model.
void require_fit(const std::vector<Move>& plan, const Replayer& replay);

}  // namespace equigraph
