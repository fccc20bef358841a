#pragma once

// The layers whose precision may be lowered, described apart from any graph.

#include <functional>
#include <optional>

#include "ir/body_path.h"
#include "ops/builder.h"

namespace equigraph {

/// A product or a convolution of float32 with constant weights, with its bias. A convolution's has a Relu or a Clip
/// too.
struct FloatLayer {
  BodyPath scope;
  std::string name;                    ///< What the product or the convolution itself computes.
  std::string input, result;           ///< The values at its two ends.
  Type operand;                        ///< The type of `input`.
  ConstantPtr weight;                  ///< A product's is [depth, width].
  ConstantPtr bias{};                  ///< A vector, or null.
  std::optional<Attributes> window{};  ///< Set for a convolution.
  std::optional<float> ceiling{};      ///< If set, the result is clipped to lie between 0 and this.

  /// The extent of the axis of the input that is summed over.
  std::int64_t channels() const;
  /// That of the result, on the same axis.
  std::int64_t width() const { return weight->type.dim(window ? 0 : 1).size(); }
  int channel_axis() const { return window ? 1 : operand.rank() - 1; }
};

/// The layer whose product or convolution computes the value of this name.
std::optional<FloatLayer> layer_named(const Graph& graph, const std::string& name, const BodyPath& scope);

/// Adds the layer as it is, with its weights in the element type of `x`.
ValueId add_layer(Builder& b, const FloatLayer& layer, ValueId x);

/// The layers of a model and of its branches, in order, but for those that feed a discrete choice or a size.
std::vector<FloatLayer> lowerable_layers(const Graph& graph);

/// The values that a saturating operator turns into outputs of the graph, each with the name of that operator's result.
/// Such an output can be right while the value is far off.
std::vector<std::pair<std::string, ValueId>> hidden_by_saturation(const Graph& graph);

}  // namespace equigraph
