#pragma once

// Small models cut from a graph, on which a move is priced.

#include <optional>
#include <vector>

#include "rewrite/rewriter.h"
#include "search/cost_model.h"
#include "target/fingerprint.h"

namespace equigraph {

/// How windows are cut for a workload and a target.
struct Framing {
  Sizes sizes{};
  bool uses_stand_ins = true;  ///< See `Target::keeps_layout_between_convolutions`.
};

/// The untouched nodes around a change that the runtime might fuse with it, or keep in one layout with it: the cheap
/// ones nearby, up to and including the next convolution or product. Call it on the changed graph.
std::vector<NodeId> context_of(const Graph& graph, const Graph::Changes& changes, const Framing& framing = {});

/// A model of `core` and `context`, which are alive. Its outputs are the values that the rest of the graph reads. Where
/// the cut falls between convolutions, a cheap one stands in for those outside, so that the runtime keeps its layout.
/// Nothing if a value on the cut has no known type.
std::optional<Model> cut_window(const Graph& graph, const std::vector<NodeId>& core, const std::vector<NodeId>& context,
                                const Framing& framing = {});

/// The windows of an edit, before and after.
struct Windows {
  std::optional<Model> before, after;
  Price estimated;
};
/// For the edits since `start`, which it takes back.
Windows windows_since(Rewriter& rewriter, const Rewriter::Mark& start, const Framing& framing = {});

}  // namespace equigraph
