#pragma once

// Reading and building the layers that many rules share: convolutions and products with constant weights.

#include <algorithm>
#include <optional>

#include "rewrite/rule.h"

namespace equigraph {

/// The other operand of a binary node that has one constant operand, and that operand.
struct WithConstant {
  ValueId data, constant;
};
std::optional<WithConstant> with_constant(const Graph& graph, const Node& node);

/// Whether a constant of this type varies along `axis` of `data` alone, and does not make it larger.
bool is_per_channel(const Type& constant, const Type& data, int axis);
/// Such a constant, as one value for each of `channels`.
ValueId per_channel_vector(Builder& b, ValueId constant, const Dim& channels);
/// A vector with unit axes after it, so that it lies along the first of `rank` axes.
ValueId along_first_axis(Builder& b, ValueId vector, int rank);

/// A convolution, or a product with a matrix and perhaps the Add after it, whose weight and bias are constant.
struct Layer {
  std::vector<NodeId> nodes;        ///< The Conv or MatMul first.
  ValueId x, weight, bias, output;  ///< `bias` may be `no_value`.
  bool is_conv;
};
/// The layer that starts at this node.
std::optional<Layer> layer_at(const Graph& graph, NodeId id);
/// The layer whose result is `value`.
std::optional<Layer> layer_producing(const Graph& graph, ValueId value);
/// The layers that read `x` as their data.
std::vector<Layer> layers_reading(const Graph& graph, ValueId x);
/// Changing a weight that other nodes read stores it twice, which only a small one is worth.
bool is_cheap_to_change(const Graph& graph, ValueId weight);
/// The layer's bias as a vector, of zeros if it has none.
ValueId bias_vector(Builder& b, const Layer& layer);
/// The same kind of layer with the same attributes, on other operands.
ValueId rebuild(Builder& b, const Layer& layer, ValueId x, ValueId weight, ValueId bias);

/// A convolution's weight and attributes, in terms in which it can be padded and regrouped.
struct Filter {
  ValueId weight;
  Attributes attributes;

  std::int64_t groups() const { return attributes.integer("group"); }
};
Filter filter_of(const Graph& graph, const Layer& conv);
Ints kernel_of(const Graph& graph, ValueId weight);
/// The same convolution in fewer groups, whose count divides the present one: a block-diagonal weight.
Filter regrouped(Builder& b, const Filter& filter, std::int64_t groups);
/// Whether zero padding can give the two convolutions' kernels one size and place.
bool can_align(const Graph& graph, const Layer& a, const Layer& b);
/// The same convolutions with their kernels padded with zeros to one size and place, and with one group count.
std::vector<Filter> aligned(Builder& b, std::vector<Filter> filters);
/// Whether it is a convolution whose result at each place comes from its input at that place alone.
bool is_pointwise(const Graph& graph, const Layer& layer);

/// Whether it is a known function of one tensor that works element by element and keeps the type.
bool is_activation(const Graph& graph, const Node& node);

/// Whether the node only changes the shape, with known types. Its target shape may be computed. `id` may be `no_node`.
bool is_reshape(const Graph& graph, NodeId id);

/// A site's nodes: the root, then the others, each once.
std::vector<NodeId> rooted(NodeId root, std::vector<NodeId> others);
std::vector<NodeId> nodes_of(const std::vector<Layer>& layers);

/// Groups items, in order. Each joins the first group all of whose members it `fits`.
template <class T, class Fits>
std::vector<std::vector<T>> classes_of(const std::vector<T>& items, Fits fits) {
  std::vector<std::vector<T>> classes;
  for (const T& item : items) {
    const auto home = std::ranges::find_if(classes, [&](const std::vector<T>& members) {
      return std::ranges::all_of(members, [&](const T& member) { return fits(member, item); });
    });
    (home == classes.end() ? classes.emplace_back() : *home).push_back(item);
  }
  return classes;
}

}  // namespace equigraph
