#pragma once

#include "rewrite/rewriter.h"

namespace equigraph {

/// Computes each dynamic extent, and each list of them, once and by the shortest way. Exporters ask every tensor for
/// its shape anew, although most of them have the extents of an earlier one.
void share_extents(Rewriter& rewriter);

}  // namespace equigraph
