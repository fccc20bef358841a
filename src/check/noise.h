#pragma once

#include "runtime/stage.h"

namespace equigraph {

/// Whether a node of the graph, or of a body in it, draws random numbers.
bool has_random_operators(const Graph& graph);

/// The file to run `model` from, which is also in `file`. If it has random operators, that is a copy in which they are
/// seeded: fresh loads of the original and of a result then draw the same noise, and so do the same work.
StagedModel repeatable_file(const Model& model, const fs::path& file, Stage& stage);

}  // namespace equigraph
