#pragma once

#include "rewrite/rewriter.h"

namespace equigraph {

/// Where folding has made a transposed copy of a large weight that the graph still reads, as of an embedding that is
/// also the output layer, puts the Transpose back. The runtime folds it at load, and the file holds the weight once.
void keep_weights_tied(Rewriter& rewriter);

}  // namespace equigraph
