// Sums of linear layers, as one layer.

#include <algorithm>
#include <map>

#include "ops/op.h"
#include "rewrite/regions/affine.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// A tree of Adds whose inner results nothing else reads, flattened.
struct Sum {
  std::vector<NodeId> nodes;
  std::vector<ValueId> terms;
};

std::optional<Sum> sum_at(const Graph& graph, NodeId root) {
  constexpr std::size_t most_nodes = 64;
  const NodeId above = graph.sole_reader(graph[root].output());
  if (!graph[root].op || (above != no_node && graph[above].is("Add"))) return std::nullopt;
  Sum sum{{root}, {}};
  for (std::vector pending{graph[root].inputs[1], graph[root].inputs[0]}; !pending.empty();) {
    const ValueId term = pending.back();
    pending.pop_back();
    const Node* inner = graph.producer(term, "Add");
    if (inner && graph[term].uses.size() == 1 && sum.nodes.size() < most_nodes && !layer_producing(graph, term)) {
      sum.nodes.push_back(graph[term].producer);
      pending.insert(pending.end(), {inner->inputs[1], inner->inputs[0]});
    } else {
      sum.terms.push_back(term);
    }
  }
  return sum;
}

/// The terms that are layers, read by the sum alone, and as large as it.
std::vector<Layer> summed_layers(const Graph& graph, const Sum& sum, bool convs) {
  std::vector<Layer> layers;
  for (const ValueId term : sum.terms) {
    auto layer = layer_producing(graph, term);
    if (layer && layer->is_conv == convs && graph[term].uses.size() == 1 &&
        graph[term].type == graph[graph[sum.nodes[0]].output()].type) {
      layers.push_back(std::move(*layer));
    }
  }
  return layers;
}

/// The site that puts `build`'s result in the place of the `merged` terms. The other terms keep their order.
Site merging(const Sum& sum, const std::vector<ValueId>& merged, std::vector<NodeId> nodes, std::size_t number,
             std::function<ValueId(Builder&)> build) {
  nodes.insert(nodes.end(), sum.nodes.begin(), sum.nodes.end());
  return {rooted(sum.nodes[0], std::move(nodes)),
          [=, build = std::move(build)](Builder& b) {
            ValueId total = no_value;
            std::vector<ValueId> left = merged;
            for (const ValueId term : sum.terms) {
              const auto found = std::ranges::find(left, term);
              if (found == left.end()) {
                total = b.add(total, term);
                continue;
              }
              if (left.size() == merged.size()) total = b.add(total, build(b));
              left.erase(found);
            }
            b.replace(b.graph()[sum.nodes[0]].output(), total);
          },
          number == 0 ? "" : std::to_string(number)};
}

std::vector<ValueId> outputs_of(const std::vector<Layer>& layers) {
  std::vector<ValueId> outputs(layers.size());
  std::ranges::transform(layers, outputs.begin(), &Layer::output);
  return outputs;
}

ValueId total_bias(Builder& b, const std::vector<Layer>& layers) {
  ValueId total = no_value;
  for (const Layer& layer : layers) total = b.add(total, layer.bias == no_value ? no_value : bias_vector(b, layer));
  return total;
}

/// A term that is `x`, or a scale and shift of it: a depthwise 1x1 convolution in all but name.
bool is_diagonal(const Graph& graph, ValueId term, ValueId x) {
  const NodeId source = graph[term].producer;
  return term == x || (source != no_node && graph[term].uses.size() == 1 && affine_input(graph, graph[source], 1) == x);
}

ValueId summed_convs(Builder& b, const std::vector<Layer>& convs, const std::vector<ValueId>& diagonals) {
  const ValueId x = convs[0].x;
  const std::int64_t channels = b.type(convs[0].weight).dim(0).size();
  const int rank = b.type(x).rank();
  std::vector<Filter> filters;
  for (const Layer& conv : convs) filters.push_back(filter_of(b.graph(), conv));
  ValueId bias = total_bias(b, convs), weight = no_value;
  for (const ValueId term : diagonals) {
    const Affine affine = term == x ? Affine{} : affine_of(b, b.graph()[b.graph()[term].producer], 1);
    const ValueId scale = affine.scale == no_value ? b.filled(1, x, {channels}) : affine.scale;
    const Ints ones(rank - 2, 1);
    filters.push_back({along_first_axis(b, scale, rank),
                       {{"group", channels}, {"strides", ones}, {"dilations", ones}, {"pads", Ints(2 * ones.size())}}});
    bias = b.add(bias, affine.shift);
  }
  filters = aligned(b, std::move(filters));
  for (const Filter& filter : filters) weight = b.add(weight, filter.weight);
  return b.op("Conv", {x, weight, bias}, filters[0].attributes);
}

void match_parallel_convs(const Graph& graph, NodeId root, Sites& sites) {
  const auto sum = sum_at(graph, root);
  if (!sum) return;
  const auto is_parallel = [&](const Layer& a, const Layer& b) { return a.x == b.x && can_align(graph, a, b); };
  for (const std::vector<Layer>& convs : classes_of(summed_layers(graph, *sum, true), is_parallel)) {
    const ValueId x = convs[0].x;
    std::vector<ValueId> merged = outputs_of(convs), diagonals;
    std::vector<NodeId> nodes = nodes_of(convs);
    const bool keeps_places =
        graph[x].type == graph[convs[0].output].type && product(graph[nodes[0]].attributes.ints("strides")) == 1;
    for (const ValueId term : sum->terms) {
      if (!keeps_places || !is_diagonal(graph, term, x)) continue;
      diagonals.push_back(term);
      merged.push_back(term);
      if (term != x) nodes.push_back(graph[term].producer);
    }
    if (merged.size() > 1)
      sites.push_back(
          merging(*sum, merged, nodes, sites.size(), [=](Builder& b) { return summed_convs(b, convs, diagonals); }));
  }
}

void sample_parallel_convs(Sketch& s) {
  const std::int64_t channels = s.pick({1, 2, 4}), filters = s.one_in(3) ? s.between(1, 4) : channels;
  const ValueId x = sample_image(s, channels);
  const Ints strides = s.between(1, s.pick({1, 1, 2}), s.shape(x).size() - 2);
  ValueId total = sample_branch(s, x, filters, strides);
  for (std::int64_t count = s.between(1, 3); count > 0; --count) {
    const std::int64_t kind = s.between(0, 7);
    const ValueId term = kind == 0   ? x
                         : kind == 1 ? sample_batch_norm(s, x)
                         : kind == 2 ? sample_arithmetic(s, "Mul", x, 1)
                         : kind == 3 ? s.data(sizes(s.shape(total)))
                                     : sample_branch(s, x, filters, strides);
    total = s.one_in(2) ? s.add(total, term) : s.add(term, total);
  }
  s.output(total);
}

/// A product, seen through the low-rank factor before it if it has one: `(x a) b` is `x (a b)`.
struct Factored {
  Layer layer;
  std::optional<Layer> first;

  ValueId x() const { return first ? first->x : layer.x; }
};

void match_parallel_products(const Graph& graph, NodeId root, Sites& sites) {
  const auto sum = sum_at(graph, root);
  if (!sum) return;
  const std::vector<Layer> layers = summed_layers(graph, *sum, false);
  std::vector<Factored> products;
  for (const Layer& layer : layers) {
    auto first = layer_producing(graph, layer.x);
    const bool is_factor = first && !first->is_conv && first->bias == no_value && graph[layer.x].uses.size() == 1;
    products.push_back({layer, is_factor ? first : std::nullopt});
  }
  for (const auto& parallel :
       classes_of(products, [](const Factored& a, const Factored& b) { return a.x() == b.x(); })) {
    if (parallel.size() < 2) continue;
    std::vector<Layer> last, all;
    for (const auto& [layer, first] : parallel) {
      last.push_back(layer);
      all.push_back(layer);
      if (first) all.push_back(*first);
    }
    sites.push_back(merging(*sum, outputs_of(last), nodes_of(all), sites.size(), [=](Builder& b) {
      ValueId weight = no_value;
      for (const auto& [layer, first] : parallel)
        weight = b.add(weight, first ? b.op("MatMul", {first->weight, layer.weight}) : layer.weight);
      return rebuild(b, last[0], parallel[0].x(), weight, total_bias(b, last));
    }));
  }
}

void sample_parallel_products(Sketch& s) {
  const std::int64_t width = s.between(1, 3);
  const ValueId x = sample_rows(s, s.between(1, 3));
  ValueId total = no_value;
  for (std::int64_t count = s.between(2, 3); count > 0; --count) {
    const ValueId source = s.one_in(3)   ? sample_dense(s, x, s.between(1, 2))
                           : s.one_in(6) ? s.data(sizes(s.shape(x)))
                                         : x;
    total = s.add(total, sample_dense(s, source, s.one_in(8) ? 1 : width));
  }
  s.output(total);
}

/// `a u + b v` is `[a b] [u; v]`, for products and for convolutions alike.
Rule joining(const char* name, bool convs, const char* summary) {
  const auto match = [convs](const Graph& graph, NodeId root, Sites& sites) {
    const auto sum = sum_at(graph, root);
    if (!sum) return;
    const auto can_join = [&](const Layer& a, const Layer& b) {
      if (!convs) return true;
      const Shape &first = graph[a.x].type.shape, &second = graph[b.x].type.shape;
      return filter_of(graph, a).groups() == 1 && filter_of(graph, a).attributes == filter_of(graph, b).attributes &&
             kernel_of(graph, a.weight) == kernel_of(graph, b.weight) &&
             std::equal(first.begin() + 2, first.end(), second.begin() + 2);
    };
    for (const std::vector<Layer>& layers : classes_of(summed_layers(graph, *sum, convs), can_join)) {
      if (layers.size() < 2) continue;
      sites.push_back(merging(*sum, outputs_of(layers), nodes_of(layers), sites.size(), [=](Builder& b) {
        std::vector<ValueId> inputs, weights;
        for (const Layer& layer : layers) {
          inputs.push_back(layer.x);
          weights.push_back(layer.weight);
        }
        const ValueId x = b.concat(inputs, convs ? 1 : -1), weight = b.concat(weights, convs ? 1 : 0);
        return rebuild(b, layers[0], x, weight, total_bias(b, layers));
      }));
    }
  };
  const auto sample = [convs](Sketch& s) {
    const std::int64_t width = s.pick({1, 2, 2});
    const ValueId first = convs ? sample_conv(s, sample_image(s, s.between(1, 2)), width)
                                : sample_dense(s, sample_rows(s, s.between(1, 3)), width);
    const auto layer = layer_producing(s.graph(), first);
    require(layer.has_value(), "the bias does not make a layer");
    ValueId total = first;
    for (std::int64_t count = s.between(1, 2); count > 0; --count) {
      Ints dims = sizes(s.shape(layer->x));
      dims[convs ? 1 : dims.size() - 1] = s.between(1, 2);
      if (s.one_in(6)) dims[s.between(0, std::ssize(dims) - 1)] = 1;
      const ValueId x = s.data(dims);
      total = s.add(total, convs ? sample_conv(s, x, width, kernel_of(s.graph(), layer->weight),
                                               filter_of(s.graph(), *layer).attributes)
                                 : sample_dense(s, x, width));
    }
    s.output(total);
  };
  return make_rule(name, Phase::tuned, Domain::reals, {"Add"}, match, sample, summary);
}

}  // namespace

Rules merge_summed_layers_rules() {
  return {
      make_rule("sum-parallel-convs", Phase::portable, Domain::reals, {"Add"}, match_parallel_convs,
                sample_parallel_convs,
                "Adds up the weights of convolutions that read one input and are summed, so that one convolution does "
                "the work of all the branches."),
      make_rule("sum-parallel-products", Phase::portable, Domain::reals, {"Add"}, match_parallel_products,
                sample_parallel_products,
                "Adds up the weights of matrix products that read one input and are summed, low-rank adapters "
                "included, so that one product does the work of all."),
      joining("join-summed-products", false,
              "Writes a sum of matrix products as one product of their concatenated inputs, which trades kernels and "
              "sums for a copy."),
      joining("join-summed-convs", true,
              "Writes a sum of convolutions as one convolution of their concatenated inputs, which trades kernels and "
              "sums for a copy."),
  };
}

}  // namespace equigraph
