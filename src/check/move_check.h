#pragma once

#include <optional>

#include "check/difference.h"
#include "runtime/stage.h"

namespace equigraph {

/// Compares the two regions of a move on drawn inputs: ordinary ones, ones near the offsets that the first subtracts,
/// and flat, large and small ones. An error that is no more than rounding causes in the first region itself is allowed.
/// Nothing if the first cannot run.
std::optional<Difference> compare_regions(Runtime& runtime, Stage& stage, const Model& before, const Model& after,
                                          const Tolerance& tolerance);

}  // namespace equigraph
