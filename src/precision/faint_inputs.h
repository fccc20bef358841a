#pragma once

// A fixed scale rounds a faint input as coarsely as a loud one. A few real inputs seldom hold the faintest that will
// come, so such inputs are made.

#include <span>

#include "runtime/runtime.h"

namespace equigraph {

/// The feeds with less contrast in their floats: as far below the faintest feed as that is below the loudest, and at
/// most four times. Empty if the feeds are all about as loud.
std::vector<Feed> faint_copies(std::span<const Feed> feeds);

}  // namespace equigraph
