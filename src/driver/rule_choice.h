#pragma once

#include "equigraph/options.h"
#include "equigraph/report.h"
#include "rewrite/rule.h"
#include "target/target.h"

namespace equigraph {

/// The built-in rules and the user's, less those to skip. The generated ones are left out unless a plan is
/// replayed, or `generated` stands among the files. Throws `InputError` if one of the user's is not verified.
Rules choose_rules(const OptimizeOptions& options);

/// The rules as they suit one model, which is in `file`.
Rules rules_for(Rules rules, const Graph& graph, const fs::path& file, const Target& target,
                const OptimizeOptions& options);

/// Verifies the rules that were used, and notes each one's verdict.
void add_verdicts(std::vector<Rewrite>& rewrites, const Rules& rules);

}  // namespace equigraph
