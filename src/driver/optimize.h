#pragma once

#include "equigraph/optimize.h"
#include "target/target.h"

namespace equigraph {

/// Throws `InputError` for options that make no sense on any model.
void require_valid(const OptimizeOptions& options);

/// The public `optimize`, on `target` in place of the one that the options name, unless it is null.
Report optimize_on(std::unique_ptr<Target> target, const fs::path& input, const fs::path& output,
                   const OptimizeOptions& options);

}  // namespace equigraph
