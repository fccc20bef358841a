#pragma once

// The layers that read a tensor, directly or through reshapes and transposes, and folding a scale and shift of that
// tensor into their weights.

#include "rewrite/regions/affine.h"
#include "rewrite/regions/layers.h"

namespace equigraph {

struct NextLayers {
  ValueId source;
  std::vector<NodeId> nodes{};    ///< All of the below.
  std::vector<NodeId> layouts{};  ///< In order.
  std::vector<Layer> layers{};
  std::vector<NodeId> from_left{};  ///< Products whose left operand is the weight.
};

/// Nothing unless every use of `source` ends in a layer that sums over its `axis`. A convolution's padding is not
/// shifted, so for a shift it must have none.
std::optional<NextLayers> next_layers_of(const Graph& graph, ValueId source, int axis, bool shifts);

/// Has the layers read `x`, of which the source is `affine`.
void fold_into(Builder& b, const NextLayers& next_layers, ValueId x, const Affine& affine);

}  // namespace equigraph
