#pragma once

#include <vector>

#include "runtime/stage.h"
#include "search/move_pricer.h"

namespace equigraph {

/// The size of each of the model's dynamic extents on each feed, and the branches that it takes. Sizes of inputs are
/// read off the feed. For those that no formula gives, such as a length that depends on data, the model is run; if that
/// fails they stay unknown.
std::vector<SizedWorkload> sizes_on(const Model& model, const std::vector<Feed>& feeds, Runtime& runtime, Stage& stage);

/// The model with the nodes of a branch in the place of each If that has a condition here, by its first output.
Model with_branches_taken(Model model, const std::map<std::string, bool>& conditions);

}  // namespace equigraph
