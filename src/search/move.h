#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/body_path.h"
#include "simplify/simplify.h"
#include "support/time.h"

namespace equigraph {

/// A site by name, which means the same in every graph that came about by the same steps.
struct Step {
  const Rule* rule;
  std::string at;  ///< The first output of the site's root.
  std::string variant;

  friend bool operator==(const Step&, const Step&) = default;
};

Step step_of(const Graph& graph, const Match& match);

/// What the search accepts or rejects as one: a step, or a few of which the first may lose.
struct Move {
  std::vector<Step> steps;
  Micros gain{};     ///< As priced on its window.
  BodyPath scope{};  ///< The graph that the steps are taken in.

  /// The rule that it is reported under.
  const Rule* rule() const { return steps.back().rule; }
  /// Whether every step removes work.
  bool is_portable() const;
  /// Whether a step reorders arithmetic, and so may change the rounding.
  bool reorders() const;
};

/// Applies each step to the rewriter's graph, and cleans up after it. Unless all apply, the graph is as it was.
Rewriter::Outcome apply_move(Rewriter& rewriter, const Simplifier& simplifier, const Move& move);

}  // namespace equigraph
