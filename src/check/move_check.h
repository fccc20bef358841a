#pragma once

#include <optional>

#include "check/difference.h"
#include "runtime/stage.h"

namespace equigraph {

/// The unusual inputs that the whole model takes, and that a part of it must therefore take too.
struct Extremes {
  std::vector<Sizes> edges{};  ///< Sizes at which the original runs, such as an empty batch.
  bool outliers = false;       ///< Whether the original may keep an outlier from some of its outputs.
};

/// Compares the two regions of a move on drawn inputs: ordinary ones, ones near the offsets that the first subtracts,
/// and flat, large and small ones. An error that is no more than rounding causes in the first region itself is allowed.
/// If they agree on those, they are tried on the extremes. Nothing if the first cannot run.
std::optional<Difference> compare_regions(Runtime& runtime, Stage& stage, const Model& before, const Model& after,
                                          const Tolerance& tolerance, const Extremes& extremes = {});

}  // namespace equigraph
