#pragma once

// Building a transposed convolution as a plain one and a shuffle.

#include "rewrite/rule.h"

namespace equigraph {

/// A transposed convolution of one group, with one stride for all axes, as a plain one that computes each place in a
/// stride as a filter of its own.
struct Phases {
  /// From ConvTranspose's weight, stride, `pads` and `output_padding`.
  Phases(Builder& b, ValueId transposed, std::int64_t stride, const Ints& pads, const Ints& extra);

  /// The bias, which may be `no_value`, for each phase.
  ValueId repeated(Builder& b, ValueId bias) const;

  ValueId weight;  ///< As [phase and filter, channel, tap].
  std::int64_t filters;
  Ints taps, window, crop;  ///< The plain convolution's kernel and pads, and what to crop from its shuffled result.
};

/// Along one axis: as a product, or as a convolution of an image of one row. `shape` is the result's.
ValueId as_rows(Builder& b, ValueId x, const Phases& phases, ValueId bias, const Shape& shape);
ValueId as_image(Builder& b, ValueId x, const Phases& phases, ValueId bias, const Shape& shape);

/// Along two axes: the plain convolution alone, and with the shuffle after it. `activation` may be null.
ValueId conv_by_phase(Builder& b, ValueId x, const Phases& phases, ValueId bias);
ValueId as_sub_pixels(Builder& b, ValueId x, const Phases& phases, ValueId bias, std::int64_t stride,
                      const Shape& shape, const Node* activation);

/// DepthToSpace in mode DCR, less `crop` at the edges, which leaves `shape`. With the channels last it copies long
/// runs, and a runtime with a blocked layout takes in the transposes at both ends.
ValueId shuffled(Builder& b, ValueId x, std::int64_t block, const Ints& crop, const Shape& shape);

/// `x` itself if `activation` is null.
ValueId activated(Builder& b, const Node* activation, ValueId x);

/// A site that also takes in the activation after its root, if there is one. `build` is given that, or null.
Site with_activation(const Graph& graph, std::vector<NodeId> nodes,
                     const std::function<ValueId(Builder&, const Node*)>& build);

}  // namespace equigraph
