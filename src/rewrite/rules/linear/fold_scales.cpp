// Folding scales and shifts into layers that are not next to them, or into several. rules/folding.rules has the rest.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/affine.h"
#include "rewrite/regions/axes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/next_layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The layer with a scale and shift of its result folded in.
ValueId followed_by(Builder& b, const Layer& layer, const Affine& affine) {
  ValueId weight = layer.weight;
  if (affine.scale != no_value)
    weight = b.mul(weight, along_first_axis(b, affine.scale, layer.is_conv ? b.type(weight).rank() : 1));
  const ValueId bias = affine.of(b, layer.bias == no_value ? no_value : bias_vector(b, layer));
  return rebuild(b, layer, layer.x, weight, bias);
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

/// A scale or shift of a layer's result, with reshapes and transposes between the two.
void match_fold_through_layout(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::size_t longest = 6;
  for (int axis = 0; graph[root].op && axis < graph[graph[root].output()].type.rank(); ++axis) {
    const auto operand = affine_input(graph, graph[root], axis);
    if (!operand) continue;
    std::vector<NodeId> chain;  // From the root up.
    ValueId x = *operand;
    for (; chain.size() < longest && graph[x].uses.size() == 1 && is_layout(graph, graph[x].producer);
         x = graph[chain.back()].input())
      chain.push_back(graph[x].producer);
    const auto layer = layer_producing(graph, x);
    if (chain.empty() || !layer || graph[x].uses.size() > 1 || !is_cheap_to_change(graph, layer->weight)) return;
    const int features = layer->is_conv ? 1 : graph[x].type.rank() - 1;
    std::optional<int> place = features;
    for (auto id = chain.rbegin(); place && id != chain.rend(); ++id) place = axis_after(graph, *id, *place);
    const auto constant = with_constant(graph, graph[root]);
    if (place != axis && !(constant && product(graph[constant->constant].type.shape) == 1)) continue;
    std::vector<NodeId> nodes = chain;
    nodes.insert(nodes.end(), layer->nodes.begin(), layer->nodes.end());
    return sites.push_back({rooted(root, nodes), [=](Builder& b) {
                              const Affine affine = affine_over(b, b.graph()[root], b.type(x).dim(features));
                              ValueId y = followed_by(b, *layer, affine);
                              for (auto id = chain.rbegin(); id != chain.rend(); ++id) y = relaid(b, *id, y);
                              b.replace(b.graph()[root].output(), y);
                            }});
  }
}

void sample_fold_through_layout(Sketch& s) {
  ValueId x = sample_foldable(s).first;
  for (std::int64_t steps = s.between(1, 2); steps > 0; --steps) x = sample_layout(s, x);
  const auto axis = static_cast<int>(s.between(0, s.type(x).rank() - 1));
  s.output(s.one_in(3) ? sample_batch_norm(s, x) : sample_arithmetic(s, s.pick({"Mul", "Div", "Add", "Sub"}), x, axis));
}

/// The scale and shift that alone reads the layer of this product or convolution, if there is one.
NodeId affine_after(const Graph& graph, NodeId id) {
  const auto layer = layer_at(graph, id);
  const NodeId next = layer ? graph.sole_reader(layer->output) : no_node;
  if (next == no_node || !graph[next].op) return no_node;
  const int axis = layer->is_conv ? 1 : graph[layer->output].type.rank() - 1;
  return affine_input(graph, graph[next], axis) == layer->output ? next : no_node;
}

bool has_same_constants(const Graph& graph, const Node& a, const Node& b) {
  return a.op == b.op && a.attributes == b.attributes &&
         std::ranges::equal(a.inputs, b.inputs,
                            [&](ValueId x, ValueId y) { return x == y || (!graph[x].constant && !graph[y].constant); });
}

/// Layers that share a weight and are all scaled alike take the scale in together, and so share the new weight.
void match_fold_into_shared(const Graph& graph, NodeId root, Sites& sites) {
  const auto first = layer_at(graph, root);
  if (!first || graph[first->weight].uses.size() < 2 || graph[first->weight].uses[0].node != root) return;
  const NodeId scale = affine_after(graph, root);
  if (scale == no_node || graph[scale].is("Add") || graph[scale].is("Sub")) return;
  const std::vector<NodeId> readers = graph.readers(first->weight);
  std::vector<NodeId> nodes;
  for (const NodeId reader : readers) {
    const NodeId own = affine_after(graph, reader);
    if (own == no_node || graph[reader].op != graph[root].op || !has_same_constants(graph, graph[own], graph[scale]))
      return;
    const Layer layer = layer_at(graph, reader).value();
    if (layer.weight != first->weight) return;
    nodes.insert(nodes.end(), layer.nodes.begin(), layer.nodes.end());
    nodes.push_back(own);
  }
  sites.push_back({rooted(root, nodes), [=](Builder& b) {
                     for (const NodeId reader : readers) {
                       const Layer layer =
                           layer_at(b.graph(), reader).value();  // Its input may just have been replaced.
                       const Node& own = b.graph()[affine_after(b.graph(), reader)];
                       const int axis = layer.is_conv ? 1 : b.type(layer.output).rank() - 1;
                       b.replace(own.output(), followed_by(b, layer, affine_of(b, own, axis)));
                     }
                   }});
}

void sample_fold_into_shared(Sketch& s) {
  const bool is_conv = s.one_in(2);
  const std::int64_t width = s.between(1, 3);
  const ValueId weight = is_conv ? s.weight({width, width, 1, 1}) : s.weight({width, width});
  const ValueId scale = is_conv ? s.weight({width, 1, 1}) : s.weight({width});
  ValueId x = is_conv ? sample_image(s, width, 2) : sample_rows(s, width);
  for (std::int64_t layers = s.between(2, 3); layers > 0; --layers) {
    x = s.op(is_conv ? "Conv" : "MatMul", {x, weight});
    if (!is_conv && s.one_in(2)) x = s.op("Add", {x, s.weight({width})});
    x = s.op("Mul", {x, scale});
    if (s.one_in(2)) x = s.op("Relu", {x});
  }
  s.output(x);
}

/// A scale and shift before layers, all of which take it in.
void match_fold_forward(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  for (int axis = 0; node.op && axis < graph[node.output()].type.rank(); ++axis) {
    const auto x = affine_input(graph, node, axis);
    const auto next_layers =
        x ? next_layers_of(graph, node.output(), axis, !node.is("Mul") && !node.is("Div")) : std::nullopt;
    if (!next_layers) continue;
    return sites.push_back({rooted(root, next_layers->nodes),
                            [=](Builder& b) { fold_into(b, *next_layers, *x, affine_of(b, b.graph()[root], axis)); }});
  }
}

void sample_fold_forward(Sketch& s) {
  const bool is_conv = s.one_in(2);
  const ValueId x = is_conv ? sample_image(s, s.between(1, 4)) : sample_rows(s, s.between(1, 3));
  const ValueId y =
      s.one_in(3) ? sample_batch_norm(s, x)
                  : sample_arithmetic(s, s.pick({"Mul", "Div", "Add", "Sub"}), x, is_conv ? 1 : s.type(x).rank() - 1);
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    if (s.one_in(4)) {
      sample_next_layer(s, y);
    } else if (!is_conv) {
      s.output(sample_dense(s, y, s.between(1, 3)));
    } else if (s.one_in(2)) {
      s.output(sample_conv(s, y, s.between(1, 4)));
    } else {
      s.output(sample_conv(s, y, 4, s.between(1, 2, s.shape(y).size() - 2),
                           {{"group", sample_groups(s, s.type(y).dim(1).size(), 4)}}));
    }
  }
}

}  // namespace

Rules fold_scales_rules() {
  return {
      make_rule("fold-into-next-layers", Phase::portable, Domain::reals,
                {"BatchNormalization", "Mul", "Div", "Add", "Sub"}, match_fold_forward, sample_fold_forward,
                "Folds a constant scale or shift into the weights of the layers that read its result, which saves a "
                "pass over the data."),
      make_rule("fold-into-shared-weight", Phase::portable, Domain::reals, {"Conv", "MatMul"}, match_fold_into_shared,
                sample_fold_into_shared,
                "Folds a scale that follows several layers into the weight that they share, which saves a pass over "
                "each result."),
      make_rule("fold-through-layout", Phase::portable, Domain::reals,
                {"BatchNormalization", "Mul", "Div", "Add", "Sub"}, match_fold_through_layout,
                sample_fold_through_layout,
                "Folds a constant scale or shift into the layer before it, across reshapes and transposes, which saves "
                "a pass over the data."),
  };
}

}  // namespace equigraph
