// Layers that share an operand, as one wider layer and a Split.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// Bounds the work of matching at a tensor that a whole model reads.
constexpr std::size_t most_siblings = 64;

/// The layers that read the root's input and fit with it, if there are several and the root is the first.
template <class Fits>
std::vector<Layer> siblings_led_by(const Graph& graph, NodeId root, Fits fits) {
  const auto own = layer_at(graph, root);
  if (!own || graph[own->x].uses.size() > most_siblings) return {};
  std::vector<Layer> layers = layers_reading(graph, own->x);
  std::erase_if(layers, [&](const Layer& layer) { return layer.is_conv != own->is_conv; });
  for (std::vector<Layer>& members : classes_of(layers, fits)) {
    if (members.size() > 1 && members[0].nodes[0] == root) return std::move(members);
  }
  return {};
}

/// In the order in which a Concat further on joins their results, so that it can cancel the Split.
std::vector<Layer> in_concat_order(const Graph& graph, std::vector<Layer> layers) {
  const auto place = [&](const Layer& layer) {
    ValueId value = layer.output;
    if (const NodeId next = graph.sole_reader(value); next != no_node && is_activation(graph, graph[next]))
      value = graph[next].output();
    const NodeId next = graph.sole_reader(value);
    return next != no_node && graph[next].is("Concat") ? graph[value].uses[0] : Use{no_node, 0};
  };
  std::ranges::stable_sort(layers, {}, place);
  return layers;
}

Site merging(const Graph& graph, NodeId root, const std::vector<Layer>& siblings, std::string variant = "") {
  return {rooted(root, nodes_of(siblings)),
          [layers = in_concat_order(graph, siblings)](Builder& b) {
            const bool is_conv = layers[0].is_conv,
                       has_bias =
                           std::ranges::any_of(layers, [](const Layer& layer) { return layer.bias != no_value; });
            std::vector<Filter> filters;
            for (const Layer& layer : layers) filters.push_back(filter_of(b.graph(), layer));
            if (is_conv) filters = aligned(b, std::move(filters));
            std::vector<ValueId> weights, biases;
            Ints widths;
            for (std::size_t i = 0; i < layers.size(); ++i) {
              weights.push_back(filters[i].weight);
              biases.push_back(bias_vector(b, layers[i]));
              widths.push_back(b.type(biases.back()).dim(0).size());
            }
            const ValueId weight = b.concat(weights, is_conv ? 0 : 1), bias = has_bias ? b.concat(biases, 0) : no_value;
            const ValueId wide = is_conv ? b.op("Conv", {layers[0].x, weight, bias}, filters[0].attributes)
                                         : rebuild(b, layers[0], layers[0].x, weight, bias);
            const std::vector<ValueId> parts = b.split(wide, is_conv ? 1 : -1, widths);
            for (std::size_t i = 0; i < layers.size(); ++i) b.replace(layers[i].output, parts[i]);
          },
          std::move(variant)};
}

void match_sibling_convs(const Graph& graph, NodeId root, Sites& sites) {
  const auto fits = [&](const Layer& a, const Layer& b) {
    return filter_of(graph, a).groups() == 1 && filter_of(graph, b).groups() == 1 && can_align(graph, a, b);
  };
  const auto is_alike = [&](const Layer& a, const Layer& b) {
    return fits(a, b) && kernel_of(graph, a.weight) == kernel_of(graph, b.weight) &&
           filter_of(graph, a).attributes == filter_of(graph, b).attributes;
  };
  const std::vector<Layer> alike = siblings_led_by(graph, root, is_alike), any = siblings_led_by(graph, root, fits);
  if (!alike.empty()) sites.push_back(merging(graph, root, alike));
  if (any.size() > alike.size()) sites.push_back(merging(graph, root, any, "enlarged"));
}

void sample_sibling_convs(Sketch& s) {
  const ValueId x = sample_image(s, s.between(1, 2));
  const Ints strides = s.between(1, 2, s.shape(x).size() - 2);
  const ValueId first = s.one_in(2) ? sample_conv(s, x, 2) : sample_branch(s, x, s.between(1, 2), strides);
  const Layer layer = layer_producing(s.graph(), first).value();
  s.output(first);
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    s.output(s.one_in(2)
                 ? sample_branch(s, x, s.between(1, 2), strides)
                 : sample_conv(s, x, 2, kernel_of(s.graph(), layer.weight), filter_of(s.graph(), layer).attributes));
  }
}

void match_sibling_products(const Graph& graph, NodeId root, Sites& sites) {
  const std::vector<Layer> layers = siblings_led_by(graph, root, [](const Layer&, const Layer&) { return true; });
  if (!layers.empty()) sites.push_back(merging(graph, root, layers));
}

void sample_sibling_products(Sketch& s) {
  const ValueId x = sample_rows(s, s.between(1, 3));
  for (std::int64_t count = s.between(2, 4); count > 0; --count) s.output(sample_dense(s, x, s.between(1, 3)));
}

/// Products of one weight with several inputs, none of which needs another's result, stacked into one.
void match_shared_weight(const Graph& graph, NodeId root, Sites& sites) {
  const auto own = layer_at(graph, root);
  if (!own || graph[own->weight].uses.size() > most_siblings || graph[own->weight].uses[0].node != root) return;
  const Type& first = graph[own->x].type;
  if (first.rank() < 2) return;
  std::vector<NodeId> products;
  for (const NodeId id : graph.readers(own->weight)) {
    const auto layer = layer_at(graph, id);
    if (!layer || layer->is_conv || layer->weight != own->weight) continue;
    const Shape& shape = graph[layer->x].type.shape;
    const bool stacks = shape.size() == first.shape.size() && shape.end()[-2].is_static() &&
                        std::equal(shape.begin(), shape.end() - 2, first.shape.begin());
    const auto feeds = [&](NodeId other) { return graph.depends_on(graph[other].input(), {&id, 1}); };
    if (stacks && !graph.depends_on(layer->x, products) && std::ranges::none_of(products, feeds))
      products.push_back(id);
  }
  if (products.size() < 2 || products[0] != root) return;
  sites.push_back({products, [=, weight = own->weight](Builder& b) {
                     std::vector<ValueId> inputs;
                     Ints rows;
                     for (const NodeId id : products)
                       rows.push_back(b.type(inputs.emplace_back(b.graph()[id].input())).dim(-2).size());
                     const std::vector<ValueId> parts =
                         b.split(b.op("MatMul", {b.concat(inputs, -2), weight}), -2, rows);
                     for (std::size_t i = 0; i < parts.size(); ++i)
                       b.replace(b.graph()[products[i]].output(), parts[i]);
                   }});
}

void sample_shared_weight(Sketch& s) {
  const std::int64_t width = s.between(1, 3);
  const ValueId weight = s.weight({width, width});
  ValueId last = sample_rows(s, width);
  for (std::int64_t count = s.between(2, 4); count > 0; --count) {
    Ints dims = sizes(s.shape(last));
    if (dims.size() > 1) dims[s.one_in(6) ? 0 : dims.size() - 2] = s.between(1, 3);
    s.output(last = s.op("MatMul", {s.one_in(4) ? s.op("Relu", {last}) : s.data(dims), weight}));
  }
}

}  // namespace

Rules merge_parallel_layers_rules() {
  return {
      make_rule("merge-parallel-convs", Phase::tuned, Domain::reals, {"Conv"}, match_sibling_convs,
                sample_sibling_convs,
                "Merges convolutions of one input into one wider convolution and a Split, so that one large kernel "
                "replaces several small ones."),
      make_rule("merge-parallel-products", Phase::tuned, Domain::reals, {"MatMul"}, match_sibling_products,
                sample_sibling_products,
                "Merges matrix products of one input into one wider product and a Split, so that one large kernel "
                "replaces several small ones."),
      make_rule("batch-products-of-one-weight", Phase::tuned, Domain::reals, {"MatMul"}, match_shared_weight,
                sample_shared_weight,
                "Stacks the inputs of matrix products that share a weight into one product, so that the weight is read "
                "once."),
  };
}

}  // namespace equigraph
