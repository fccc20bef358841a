// Transposed convolutions and pixel shuffles, as plain convolutions at the low resolution.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/conv/conv_by_phase.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

bool has_fixed_weights(const Graph& graph, const Node& node) {
  return node.op && std::ranges::all_of(std::span(node.inputs).subspan(1),
                                        [&](ValueId input) { return graph[input].constant != nullptr; });
}

bool is_plain(const Node& node) {
  return node.attributes.integer("group") == 1 && product(node.attributes.ints("dilations")) == 1;
}

ValueId sample_transposed(Sketch& s) {
  const std::int64_t groups = s.one_in(6) ? 2 : 1, filters = s.between(1, 2);
  const auto count = s.pick<std::size_t>({1, 2});
  Ints dims = s.between(1, 3, count), weight = s.between(1, count == 1 ? 6 : 4, count);
  dims.insert(dims.begin(), {s.between(1, 2), groups * s.between(1, 2)});
  weight.insert(weight.begin(), {dims[1], filters});
  const ValueId x = s.data(dims), w = s.weight(weight), bias = s.one_in(3) ? no_value : s.weight({groups * filters});
  return s.op("ConvTranspose", {x, w, bias},
              {{"group", groups},
               {"strides", s.one_in(6) ? s.between(1, 3, count) : Ints(count, s.between(2, 3))},
               {"dilations", Ints(count, s.one_in(8) ? 2 : 1)},
               {"pads", s.between(0, s.between(0, 2), 2 * count)},
               {"output_padding", s.between(0, s.between(0, 1), count)}});
}

Phases phases_of(Builder& b, const Node& node) {
  return {b, node.input(1), node.attributes.ints("strides")[0], node.attributes.ints("pads"),
          node.attributes.ints("output_padding")};
}

void match_transposed(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!has_fixed_weights(graph, node) || !is_plain(node)) return;
  const Ints& strides = node.attributes.ints("strides");
  const std::int64_t stride = strides[0];
  if (strides.size() == 1) {
    for (const auto& [variant, form] : {std::pair{"rows", as_rows}, {"image", as_image}}) {
      sites.push_back({{root},
                       [=, form = form](Builder& b) {
                         const Node& conv = b.graph()[root];
                         b.replace(conv.output(),
                                   form(b, conv.input(), phases_of(b, conv), conv.input(2), b.shape(conv.output())));
                       },
                       variant});
    }
  } else if (strides == Ints{stride, stride}) {
    sites.push_back(with_activation(graph, {root}, [=](Builder& b, const Node* activation) {
      const Node& conv = b.graph()[root];
      return as_sub_pixels(b, conv.input(), phases_of(b, conv), conv.input(2), stride, b.shape(conv.output()),
                           activation);
    }));
  }
}

void sample_transposed_as_conv(Sketch& s) {
  const ValueId y = sample_transposed(s);
  s.output(s.one_in(2) ? y : s.op(sample_activation(s), {y}));
}

/// The activation that computes `value` for one reader, if any, and what it reads; otherwise `value` itself.
std::pair<NodeId, ValueId> before_activation(const Graph& graph, ValueId value) {
  const NodeId id = graph[value].producer;
  if (id == no_node || !is_activation(graph, graph[id]) || graph[value].uses.size() > 1) return {no_node, value};
  return {id, graph[id].input()};
}

/// The stride of a transposed convolution that turns each place into a square of its own.
std::optional<std::int64_t> square_of(const Graph& graph, const Node* node) {
  if (!node || !has_fixed_weights(graph, *node) || !is_plain(*node)) return std::nullopt;
  const Ints& strides = node->attributes.ints("strides");
  if (strides != Ints(2, strides[0]) || kernel_of(graph, node->input(1)) != strides) return std::nullopt;
  if (node->attributes.ints("pads") != Ints(4) || node->attributes.ints("output_padding") != Ints(2))
    return std::nullopt;
  return strides[0];
}

/// Two such in a row share one shuffle, if the second works on all the first's phases with a block-diagonal weight.
/// That does more arithmetic, but moves far fewer channels if the second narrows, as in a segmentation head.
void match_transposed_pair(const Graph& graph, NodeId root, Sites& sites) {
  const auto inner = square_of(graph, &graph[root]);
  if (!inner || graph.sole_reader(graph[root].input()) != root) return;
  const auto [between, middle] = before_activation(graph, graph[root].input());
  const auto outer = square_of(graph, graph.producer(middle, "ConvTranspose"));
  if (!outer || graph[middle].uses.size() > 1) return;
  const NodeId source = graph[middle].producer;
  std::vector nodes{root, source};
  if (between != no_node) nodes.push_back(between);
  sites.push_back(with_activation(graph, nodes, [=, between = between](Builder& b, const Node* activation) {
    const Node &first = b.graph()[source], &second = b.graph()[root];
    ValueId y = conv_by_phase(b, first.input(), phases_of(b, first), first.input(2));
    y = activated(b, between == no_node ? nullptr : &b.graph()[between], y);
    Phases all = phases_of(b, second);
    const std::int64_t squares = *outer * *outer;
    const ValueId dense = regrouped(b, {b.concat(std::vector(squares, all.weight), 0), {{"group", squares}}}, 1).weight;
    const Shape shape = b.shape(dense);
    // The rows of both squares come before their columns.
    const ValueId apart = b.reshape(dense, {*outer, *outer, *inner, shape[1] * (all.filters / *inner)});
    all.weight = b.reshape(b.transpose(apart, {0, 2, 1, 3}), shape);
    all.filters *= squares;
    return as_sub_pixels(b, y, all, second.input(2), *outer * *inner, b.shape(second.output()), activation);
  }));
}

void sample_transposed_pair(Sketch& s) {
  ValueId x = s.data({s.between(1, 2), s.between(1, 2), s.between(1, 2), s.between(1, 2)});
  for (int layer = 0; layer < 2; ++layer) {
    const std::int64_t stride = s.between(1, 3), filters = s.between(1, 2);
    const ValueId weight = s.weight({s.type(x).dim(1).size(), filters, stride, s.one_in(10) ? 2 : stride});
    x = s.op("ConvTranspose", {x, weight, s.one_in(3) ? no_value : s.weight({filters})},
             {{"strides", Ints(2, stride)}, {"pads", s.between(0, s.one_in(8) ? 1 : 0, 4)}});
    if (s.one_in(2)) x = s.op(sample_activation(s), {x});
  }
  s.output(x);
}

/// A pixel shuffle after a convolution, whose filters are put in the order that the quick shuffle takes.
void match_depth_to_space(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op || graph.sole_reader(graph[root].input()) != root) return;
  const auto [between, y] = before_activation(graph, graph[root].input());
  const auto conv = layer_producing(graph, y);
  if (!conv || !conv->is_conv || filter_of(graph, *conv).groups() != 1 || graph[y].uses.size() > 1) return;
  std::vector nodes{root, conv->nodes[0]};
  if (between != no_node) nodes.push_back(between);
  sites.push_back(
      with_activation(graph, nodes, [=, between = between, layer = *conv](Builder& b, const Node* activation) {
        const Node& shuffle = b.graph()[root];
        const std::int64_t block = shuffle.attributes.integer("blocksize"),
                           channels = b.type(shuffle.output()).dim(1).size();
        Ints order = iota(channels * block * block);
        if (shuffle.attributes.text("mode") == "CRD") {
          for (std::int64_t& filter : order) filter = filter % channels * block * block + filter / channels;
        }
        ValueId phases = rebuild(b, layer, layer.x, b.gather(layer.weight, 0, order),
                                 layer.bias == no_value ? no_value : b.gather(layer.bias, 0, order));
        phases = activated(b, activation, activated(b, between == no_node ? nullptr : &b.graph()[between], phases));
        return shuffled(b, phases, block, Ints(4), b.shape(shuffle.output()));
      }));
}

void sample_depth_to_space(Sketch& s) {
  const std::int64_t block = s.between(1, 3);
  ValueId y = sample_conv(s, sample_image(s, s.between(1, 2), 2), block * block * s.between(1, 2));
  if (s.one_in(3)) y = s.op(sample_activation(s), {y});
  y = s.op("DepthToSpace", {y}, {{"blocksize", block}, {"mode", s.pick({"CRD", "DCR"})}});
  s.output(s.one_in(2) ? y : s.op(sample_activation(s), {y}));
}

}  // namespace

Rules transposed_conv_rules() {
  return {
      make_rule("transposed-conv-by-phase", Phase::tuned, Domain::reals, {"ConvTranspose"}, match_transposed,
                sample_transposed_as_conv,
                "Writes a ConvTranspose as a plain convolution or a product, and then a shuffle, because runtimes have "
                "quicker kernels for those."),
      make_rule("merge-transposed-convs", Phase::tuned, Domain::reals, {"ConvTranspose"}, match_transposed_pair,
                sample_transposed_pair,
                "Writes two ConvTransposes in a row as plain convolutions that share one shuffle, which can move far "
                "less data."),
      make_rule("shuffle-channels-last", Phase::tuned, Domain::reals, {"DepthToSpace"}, match_depth_to_space,
                sample_depth_to_space,
                "Does the DepthToSpace after a convolution with the channels last, so that it copies long runs and not "
                "single elements."),
  };
}

}  // namespace equigraph
