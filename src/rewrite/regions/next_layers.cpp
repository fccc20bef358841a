#include "rewrite/regions/next_layers.h"

#include <map>

#include "rewrite/regions/axes.h"

namespace equigraph {
namespace {

ValueId preceded_by(Builder& b, const Layer& layer, ValueId x, const Affine& affine) {
  // The weight as [group, filter, channel, tap], and a vector laid along its channels.
  const Shape shape = b.shape(layer.weight);
  const std::int64_t groups = layer.is_conv ? filter_of(b.graph(), layer).groups() : 1;
  const Shape blocks =
      layer.is_conv ? Shape{groups, shape[0].floor_divide(groups), shape[1], product(std::span(shape).subspan(2))}
                    : Shape{1, 1, shape[0], shape[1]};
  const auto times = [&](ValueId vector) {
    return b.mul(b.reshape(layer.weight, blocks), b.reshape(vector, {groups, 1, blocks[2], 1}));
  };
  ValueId bias = layer.bias;
  if (affine.shift != no_value) {
    const ValueId sums = b.op("ReduceSum", {times(affine.shift)}, {{"axes", layer.is_conv ? Ints{2, 3} : Ints{2}}});
    bias = b.add(bias_vector(b, layer), b.reshape(sums, {product(b.shape(sums))}));
  }
  return rebuild(b, layer, x, affine.scale == no_value ? layer.weight : b.reshape(times(affine.scale), shape), bias);
}

}  // namespace

std::optional<NextLayers> next_layers_of(const Graph& graph, ValueId source, int axis, bool shifts) {
  constexpr std::size_t most_layouts = 8;
  NextLayers next_layers{source};
  std::vector<std::pair<ValueId, int>> values{{source, axis}};
  for (std::size_t next = 0; next < values.size(); ++next) {
    const auto [value, place] = values[next];
    const int rank = graph[value].type.rank();
    for (const auto [id, slot] : graph[value].uses) {
      if (const auto layer = layer_at(graph, id)) {
        const bool is_padded = layer->is_conv && std::ranges::max(graph[id].attributes.ints("pads")) > 0;
        if (place != (layer->is_conv ? 1 : rank - 1) || !is_cheap_to_change(graph, layer->weight) ||
            (shifts && is_padded))
          return std::nullopt;
        next_layers.layers.push_back(*layer);
      } else if (id != no_node && graph[id].is("MatMul") && slot == 1 && place == rank - 2) {
        const ValueId weight = graph[id].input();
        if (!graph[weight].constant || graph[weight].type.rank() != 2 || !is_cheap_to_change(graph, weight))
          return std::nullopt;
        next_layers.from_left.push_back(id);
      } else if (const auto after = is_layout(graph, id) && slot == 0 ? axis_after(graph, id, place) : std::nullopt;
                 after && next_layers.layouts.size() < most_layouts) {
        next_layers.layouts.push_back(id);
        values.emplace_back(graph[id].output(), *after);
      } else {
        return std::nullopt;
      }
    }
  }
  next_layers.nodes = nodes_of(next_layers.layers);
  next_layers.nodes.insert(next_layers.nodes.end(), next_layers.from_left.begin(), next_layers.from_left.end());
  if (next_layers.nodes.empty()) return std::nullopt;
  next_layers.nodes.insert(next_layers.nodes.end(), next_layers.layouts.begin(), next_layers.layouts.end());
  return next_layers;
}

void fold_into(Builder& b, const NextLayers& next_layers, ValueId x, const Affine& affine) {
  const Graph& graph = b.graph();
  std::map<ValueId, ValueId> made{{next_layers.source, x}};
  for (const NodeId id : next_layers.layouts) made[graph[id].output()] = relaid(b, id, made.at(graph[id].input()));
  std::vector<std::pair<ValueId, ValueId>> results;
  for (const Layer& layer : next_layers.layers)
    results.emplace_back(layer.output, preceded_by(b, layer, made.at(layer.x), affine));
  for (const NodeId id : next_layers.from_left) {
    const ValueId weight = graph[id].input();
    const ValueId y = b.op("MatMul", {Affine{affine.scale}.of(b, weight), made.at(graph[id].input(1))});
    const ValueId shift =
        affine.shift == no_value ? no_value : b.op("MatMul", {weight, along_first_axis(b, affine.shift, 2)});
    results.emplace_back(graph[id].output(), b.add(y, shift));
  }
  for (const auto& [from, to] : results) b.replace(from, to);
}

}  // namespace equigraph
