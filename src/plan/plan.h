#pragma once

// Plans: the moves of a result, stored as hints so that they can be replayed on the same model with other weights.
// docs/rules.md describes the file.

#include "plan/anchors.h"
#include "precision/precision_search.h"
#include "search/replayer.h"

namespace equigraph {

inline constexpr int plan_format_version = 2;

/// Where a rule paid once, in terms that outlast a change to the clean-ups or to the rule.
struct Hint {
  const Rule* rule;
  std::string variant;
  Anchor anchor;
  BodyPath scope;
};

struct Plan {
  std::vector<Hint> hints;
  std::set<std::string> left_out{};  ///< The clean-ups that the model did not pass its check with.
  std::vector<LoweringHint> lowerings{};
};

/// The file for moves that `replay` makes.
std::string plan_text(const std::vector<Move>& moves, const Replayer& replay,
                      const std::vector<Lowering>& lowerings = {});

/// Throws `InputError` if the file is no plan, is of a newer format, or names a rule that is not among `rules`.
Plan read_plan(const fs::path& file, const Rules& rules, const Graph& original);

struct FittedPlan {
  std::vector<Move> moves;
  std::string note{};  ///< Names the hints that have become needless. Empty if there are none.
};

/// Takes, for each hint in turn, the site of its rule that covers its anchor. A hint without one is needless if the
/// clean-ups or an earlier hint did away with its site. At any other, throws `InputError`.
FittedPlan fit_plan(const Plan& plan, const Replayer& replay);

}  // namespace equigraph
