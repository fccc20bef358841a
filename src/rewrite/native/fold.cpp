// Folding scales, shifts and padding into the weights and attributes of the layer beside them.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/native/affine.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

/// Changing a weight that other nodes read stores it twice, which only a small one is worth.
bool is_cheap_to_change(const Graph& graph, ValueId weight) {
  constexpr std::int64_t small_bytes = 64 << 10;
  return graph[weight].uses.size() == 1 || graph[weight].type.bytes() <= small_bytes;
}

void fold_into_layer(const Graph& graph, NodeId root, const Layer& layer, Sites& sites) {
  const int axis = layer.is_conv ? 1 : graph[layer.output].type.rank() - 1;
  const bool only_shifts = graph[root].is("Add") || graph[root].is("Sub");
  if (affine_input(graph, graph[root], axis) != layer.output) return;
  if (only_shifts ? !layer.is_conv && layer.bias == no_value : !is_cheap_to_change(graph, layer.weight)) return;
  sites.push_back({rooted(root, layer.nodes), [=](Builder& b) {
                     const Affine affine = affine_of(b, b.graph()[root], axis);
                     ValueId weight = layer.weight;
                     if (affine.scale != no_value)
                       weight =
                           b.mul(weight, along_first_axis(b, affine.scale, layer.is_conv ? b.type(weight).rank() : 1));
                     const ValueId bias = affine.of(b, layer.bias == no_value ? no_value : bias_vector(b, layer));
                     b.replace(b.graph()[root].output(), rebuild(b, layer, layer.x, weight, bias));
                   }});
}

void fold_into_norm(const Graph& graph, NodeId root, NodeId norm, Sites& sites) {
  const Node& node = graph[norm];
  const int last = graph[node.output()].type.rank() - 1, axis = node.is("BatchNormalization") ? 1 : last;
  if (node.is("LayerNormalization") && node.attributes.integer("axis") != last) return;
  if (!graph[node.inputs[1]].constant || (node.input(2) != no_value && !graph[node.input(2)].constant)) return;
  if (affine_input(graph, graph[root], axis) != node.output()) return;
  sites.push_back({{root, norm}, [=](Builder& b) {
                     const Affine affine = affine_of(b, b.graph()[root], axis);
                     std::vector<ValueId> inputs = b.graph()[norm].inputs;
                     inputs.resize(std::max<std::size_t>(inputs.size(), 3), no_value);
                     inputs[1] = Affine{affine.scale}.of(b, inputs[1]);
                     inputs[2] = affine.of(b, inputs[2]);
                     b.replace(b.graph()[root].output(), b.like(b.graph()[norm], inputs));
                   }});
}

void match_fold(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  for (const ValueId x : graph[root].inputs) {
    const NodeId source = graph[x].producer;
    if (source == no_node || graph.sole_reader(x) != root) continue;
    if (const auto layer = layer_producing(graph, x)) fold_into_layer(graph, root, *layer, sites);
    if (graph[source].is("BatchNormalization") || graph[source].is("LayerNormalization"))
      fold_into_norm(graph, root, source, sites);
  }
}

/// Something that can be folded into, and the axis of its channels.
std::pair<ValueId, int> sample_foldable(Sketch& s) {
  const std::int64_t width = s.between(1, 4);
  switch (s.between(0, 4)) {
    case 0: return {sample_batch_norm(s, sample_image(s, width)), 1};
    case 1: {
      const ValueId x = sample_rows(s, width), scale = s.weight({width});
      return {s.op("LayerNormalization", {x, scale, s.one_in(2) ? no_value : s.weight({width})}, {{"epsilon", 0.5F}}),
              s.type(x).rank() - 1};
    }
    case 2: {
      const ValueId y = sample_dense(s, sample_rows(s, s.between(1, 3)), width);
      return {y, s.type(y).rank() - 1};
    }
    default: return {sample_conv(s, sample_image(s, s.between(1, 4)), width), 1};
  }
}

Rule folding(const char* name, const std::vector<std::string>& roots) {
  return {name, Phase::cleanup, Domain::reals, roots, match_fold, [roots](Sketch& s) {
            const auto [x, axis] = sample_foldable(s);
            const std::string& op = roots[s.between(0, std::ssize(roots) - 1)];
            s.output(op == "BatchNormalization" ? sample_batch_norm(s, x) : sample_arithmetic(s, op.c_str(), x, axis));
          }};
}

/// A scale and shift before layers, all of which take it in. A convolution's padding is not shifted, so it must have
/// none.
void match_fold_forward(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!node.op) return;
  const std::vector<Layer> layers = layers_reading(graph, node.output());
  if (layers.empty() || layers.size() != graph[node.output()].uses.size()) return;
  const int axis = layers[0].is_conv ? 1 : graph[node.output()].type.rank() - 1;
  const auto x = affine_input(graph, node, axis);
  const bool shifts = !node.is("Mul") && !node.is("Div");
  const auto takes_it = [&](const Layer& layer) {
    return layer.is_conv == layers[0].is_conv && is_cheap_to_change(graph, layer.weight) &&
           !(shifts && layer.is_conv && std::ranges::max(graph[layer.nodes[0]].attributes.ints("pads")) > 0);
  };
  if (!x || !std::ranges::all_of(layers, takes_it)) return;
  sites.push_back(
      {rooted(root, nodes_of(layers)), [=](Builder& b) {
         const Affine affine = affine_of(b, b.graph()[root], axis);
         std::vector<ValueId> results;
         for (const Layer& layer : layers) {
           // The weight as [group, filter, channel, tap], and a vector laid along its channels.
           const Shape shape = b.shape(layer.weight);
           const std::int64_t groups = layer.is_conv ? filter_of(b.graph(), layer).groups() : 1;
           const Shape blocks = layer.is_conv ? Shape{groups, shape[0].floor_divide(groups), shape[1],
                                                      product(std::span(shape).subspan(2))}
                                              : Shape{1, 1, shape[0], shape[1]};
           const auto times = [&](ValueId vector) {
             return b.mul(b.reshape(layer.weight, blocks), b.reshape(vector, {groups, 1, blocks[2], 1}));
           };
           ValueId bias = layer.bias;
           if (affine.shift != no_value) {
             const ValueId sums =
                 b.op("ReduceSum", {times(affine.shift)}, {{"axes", layer.is_conv ? Ints{2, 3} : Ints{2}}});
             bias = b.add(bias_vector(b, layer), b.reshape(sums, {product(b.shape(sums))}));
           }
           results.push_back(rebuild(
               b, layer, *x, affine.scale == no_value ? layer.weight : b.reshape(times(affine.scale), shape), bias));
         }
         for (std::size_t i = 0; i < layers.size(); ++i) b.replace(layers[i].output, results[i]);
       }});
}

void sample_fold_forward(Sketch& s) {
  const bool is_conv = s.one_in(2);
  const ValueId x = is_conv ? sample_image(s, s.between(1, 4)) : sample_rows(s, s.between(1, 3));
  const ValueId y =
      s.one_in(3) ? sample_batch_norm(s, x)
                  : sample_arithmetic(s, s.pick({"Mul", "Div", "Add", "Sub"}), x, is_conv ? 1 : s.type(x).rank() - 1);
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    if (!is_conv) {
      s.output(sample_dense(s, y, s.between(1, 3)));
    } else if (s.one_in(2)) {
      s.output(sample_conv(s, y, s.between(1, 4)));
    } else {
      s.output(sample_conv(s, y, 4, s.between(1, 2, s.shape(y).size() - 2),
                           {{"group", sample_groups(s, s.type(y).dim(1).size(), 4)}}));
    }
  }
}

void match_fold_pad(const Graph& graph, NodeId root, Sites& sites) {
  const Node* pad = graph[root].op ? graph.producer(graph[root].input(), "Pad") : nullptr;
  if (!pad || pad->attributes.real("value") != 0) return;
  const Ints& zeros = pad->attributes.ints("pads");
  const std::size_t rank = zeros.size() / 2;
  if (zeros[0] + zeros[1] + zeros[rank] + zeros[rank + 1] > 0) return;
  Ints pads = graph[root].attributes.ints("pads");
  for (std::size_t axis = 2; axis < rank; ++axis) {
    pads[axis - 2] += zeros[axis];
    pads[rank + axis - 4] += zeros[rank + axis];
  }
  sites.push_back({{root, graph[graph[root].input()].producer}, [=, x = pad->input()](Builder& b) {
                     const Node& conv = b.graph()[root];
                     b.replace(conv.output(),
                               b.op("Conv", {x, conv.input(1), conv.input(2)}, conv.attributes.with("pads", pads)));
                   }});
}

void sample_fold_pad(Sketch& s) {
  const ValueId x = sample_image(s, s.between(1, 2));
  const std::size_t rank = s.shape(x).size();
  Ints pads = s.between(0, 2, 2 * rank);
  if (!s.one_in(5)) pads[0] = pads[1] = pads[rank] = pads[rank + 1] = 0;
  s.output(sample_conv(s, s.op("Pad", {x}, {{"pads", pads}, {"value", s.pick({0.0F, 0.0F, 0.0F, 1.0F})}}), 2));
}

}  // namespace

Rules folding_rules() {
  return {
      folding("fold-batch-norm", {"BatchNormalization"}),
      folding("fold-scale", {"Mul", "Div"}),
      folding("fold-bias", {"Add", "Sub"}),
      {"fold-pad", Phase::cleanup, Domain::any, {"Conv"}, match_fold_pad, sample_fold_pad},
      {"fold-into-next-layers",
       Phase::portable,
       Domain::reals,
       {"BatchNormalization", "Mul", "Div", "Add", "Sub"},
       match_fold_forward,
       sample_fold_forward},
  };
}

}  // namespace equigraph
