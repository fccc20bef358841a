#pragma once

#include <optional>

#include "check/difference.h"
#include "runtime/stage.h"

namespace equigraph {

/// Compares the two regions of a move on drawn inputs. Nothing if the first cannot run on those.
std::optional<Difference> compare_regions(Runtime& runtime, Stage& stage, const Model& before, const Model& after,
                                          const Tolerance& tolerance);

}  // namespace equigraph
