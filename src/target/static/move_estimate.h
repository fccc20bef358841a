#pragma once

#include <vector>

#include "rewrite/rewriter.h"
#include "support/time.h"
#include "target/known_provider.h"
#include "target/static/shape_knowledge.h"

namespace equigraph {

/// The estimated time of the kernels in which two graphs differ.
struct EstimatedChange {
  Micros before{}, after{};
};

/// Estimates what edits do to the kernels that providers run, with the fusions that they break or make possible.
class MoveEstimate {
 public:
  /// For the edits of this graph. With no provider, each node counts as one kernel.
  MoveEstimate(const Graph& graph, std::vector<KnownProvider> providers);

  /// For the edits since `start`, which it takes back, on the provider where they fare worst. Edits that add a launch
  /// or a transfer never come out as a gain.
  EstimatedChange since(Rewriter& rewriter, const Rewriter::Mark& start, const Sizes& sizes) const;
  /// The whole graph's time, on the first provider.
  Micros total(const Graph& graph, const Sizes& sizes) const;

 private:
  std::vector<KnownProvider> providers_;
  ShapeKnowledge shapes_;
};

}  // namespace equigraph
