#pragma once

// Lossy rules: the forms that a layer can take in a lower precision. No verdict of the verifier covers them. Only the
// measured error of a whole model admits one.

#include "precision/layer.h"
#include "precision/ranges.h"

namespace equigraph {

/// Adds a layer in some form on an operand of float32, and returns its result in float32. Throws `IllFormed`.
using Recipe = std::function<ValueId(Builder& b, ValueId x)>;

struct Form {
  std::string rule, variant;
  std::string precision;  ///< `int16`, `int8`, `int4` or `float16`.
  std::string summary;
  /// Rounds the weights. It gives no recipe for a layer that the form does not suit.
  std::function<Recipe(const FloatLayer& layer, const Seen& input, const Seen& result)> fit;
  /// Set if layers in this form make chains, and convert their values only at the borders. It says whether a node
  /// between two of them can work on the converted values.
  std::function<bool(const Graph& graph, const Node& node)> carries{};
  /// Makes such a node do so, if what it reads is converted. It is called for each in order, after the layers before
  /// it.
  std::function<void(Builder& b, NodeId node, const BodyPath& scope, const Ranges& ranges)> carry{};
  bool is_stock = false;          ///< Other tools give this form to every layer.
  bool has_fixed_scales = false;  ///< It rounds in steps that suit the inputs which were seen.
  bool is_nearly_exact = false;   ///< Its error would be lost among those of other layers in other forms.
};

/// For a processor. `may_saturate` allows weights on which one without VNNI goes wrong.
std::vector<Form> byte_product_forms(bool may_saturate);
std::vector<Form> byte_conv_forms(bool may_saturate);
/// These write an operator of com.microsoft.
std::vector<Form> block_product_forms();
/// For an accelerator.
Form half_form();

std::vector<Form> all_forms();

/// The elements of a weight of float32. Empty if there is no weight, or if one is not finite.
std::vector<float> finite_elements(const ConstantPtr& weight);

/// Stands for ranges where only the time of a form matters.
Seen any_range(const FloatLayer& layer, std::int64_t channels);

}  // namespace equigraph
