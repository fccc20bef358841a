// Products that work row by row, with the elementwise operators between them, in another layout: transposed, as 1x1
// convolutions, or a few rows at a time. The whole chain changes at once, so that only its ends are converted.

#include <algorithm>
#include <map>
#include <set>

#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/empty_tensors.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The products that read `x`, and what follows from their results alone.
struct Chain {
  ValueId x;
  std::vector<NodeId> nodes{};  ///< In order. A layer is listed by its product alone.
  std::vector<NodeId> matched{};
  std::vector<ValueId> exits{};  ///< The results that the rest of the graph reads.
  bool is_deep = false;          ///< A product reads what another computed.
};

std::optional<Layer> product_at(const Graph& graph, NodeId id) {
  return graph[id].is("MatMul") ? layer_at(graph, id) : std::nullopt;
}

std::optional<Chain> chain_at(const Graph& graph, NodeId root) {
  constexpr std::size_t most_nodes = 48;
  const auto first = product_at(graph, root);
  if (!first || graph[first->x].type.rank() < 2 || graph[first->x].uses.size() > most_nodes) return std::nullopt;
  Chain chain{first->x};
  std::vector<ValueId> values{chain.x};
  const auto is_made = [&](ValueId value) {
    return std::find(values.begin() + 1, values.end(), value) != values.end();
  };
  const auto is_matched = [&](NodeId id) { return std::ranges::count(chain.matched, id) > 0; };
  for (std::size_t next = 0; next < values.size() && chain.matched.size() < most_nodes; ++next) {
    if (graph[values[next]].uses.size() > 2 * most_nodes) continue;
    for (const NodeId id : graph.readers(values[next])) {
      const Node& node = graph[id];
      if (!node.op || is_matched(id)) continue;
      const Type& result = graph[node.output()].type;
      const auto follows = [&](ValueId input) {
        return is_made(input) ||
               (graph[input].constant && is_per_channel(graph[input].type, result, result.rank() - 1));
      };
      if (const auto layer = product_at(graph, id)) {
        chain.matched.insert(chain.matched.end(), layer->nodes.begin(), layer->nodes.end());
        chain.is_deep |= next > 0;
        values.push_back(layer->output);
      } else if (node.op->kind == OpKind::elementwise && result.dtype == graph[chain.x].type.dtype &&
                 std::ranges::all_of(node.inputs, follows)) {
        chain.matched.push_back(id);
        values.push_back(node.output());
      } else {
        continue;
      }
      chain.nodes.push_back(id);
    }
  }
  if (chain.nodes[0] != root) return std::nullopt;
  std::copy_if(values.begin() + 1, values.end(), std::back_inserter(chain.exits), [&](ValueId value) {
    return std::ranges::any_of(graph[value].uses, [&](Use use) { return !is_matched(use.node); });
  });
  return chain;
}

using MakeLayer = std::function<ValueId(const Layer& layer, ValueId x)>;

/// The chain's exits, computed from `x`, whose features lie along the first of its last `trailing` axes.
std::vector<ValueId> rebuilt(Builder& b, const Chain& chain, ValueId x, int trailing, const MakeLayer& make_layer) {
  std::map<ValueId, ValueId> made{{chain.x, x}};
  for (const NodeId id : chain.nodes) {
    if (const auto layer = product_at(b.graph(), id)) {
      made[layer->output] = make_layer(*layer, made.at(layer->x));
      continue;
    }
    std::vector<ValueId> inputs = b.graph()[id].inputs;
    for (ValueId& input : inputs) {
      const Dim count = product(b.shape(input));
      input = made.contains(input) ? made[input]
              : count == 1         ? b.reshape(input, {})
                                   : along_first_axis(b, b.reshape(input, {count}), trailing);
    }
    made[b.graph()[id].output()] = b.like(b.graph()[id], inputs);
  }
  std::vector<ValueId> exits;
  for (const ValueId exit : chain.exits) exits.push_back(made.at(exit));
  return exits;
}

/// `x w` as `(wᵀ xᵀ)ᵀ`. With few rows, a library streams the weight better as the left operand.
void transposed(Builder& b, const Chain& chain) {
  Ints swap = iota(b.type(chain.x).rank());
  std::swap(swap.back(), swap.end()[-2]);
  const auto exits = rebuilt(b, chain, b.transpose(chain.x, swap), 2, [&](const Layer& layer, ValueId x) {
    const ValueId y = b.op("MatMul", {b.transpose(layer.weight, {1, 0}), x});
    return layer.bias == no_value ? y : b.add(y, along_first_axis(b, bias_vector(b, layer), 2));
  });
  for (std::size_t i = 0; i < exits.size(); ++i) b.replace(chain.exits[i], b.transpose(exits[i], swap));
}

/// A convolution refuses an image without pixels, where a product takes no rows. So it `pads` one, if asked to.
void as_convs(Builder& b, const Chain& chain, bool pads) {
  const ValueId rows = pads ? never_empty(b, chain.x) : chain.x;
  const Shape& shape = b.shape(rows);
  const bool is_image = shape.size() == 4, keeps_axes = is_image || !is_static(shape);
  require(shape.size() <= 4 || !keeps_axes, "the rows do not make an image");
  const Attributes units{{"axes", iota(4 - std::min<std::int64_t>(std::ssize(shape), 4))}};
  const ValueId image = is_image ? rows
                        : keeps_axes
                            ? b.op("Unsqueeze", {rows}, units)
                            : b.reshape(rows, {1, 1, product(std::span(shape).first(shape.size() - 1)), shape.back()});
  const auto exits = rebuilt(b, chain, b.transpose(image, {0, 3, 1, 2}), 3, [&](const Layer& layer, ValueId x) {
    const ValueId weight = b.op("Unsqueeze", {b.transpose(layer.weight, {1, 0})}, {{"axes", Ints{2, 3}}});
    return b.op("Conv", {x, weight, layer.bias == no_value ? no_value : bias_vector(b, layer)});
  });
  for (std::size_t i = 0; i < exits.size(); ++i) {
    ValueId y = b.transpose(exits[i], {0, 2, 3, 1});
    y = keeps_axes && !is_image ? b.op("Squeeze", {y}, units) : b.reshape(y, b.shape(chain.exits[i]));
    b.replace(chain.exits[i], pads ? rows_like(b, y, chain.x) : y);
  }
}

/// What passes between the products of one tile stays in the cache.
void tiled(Builder& b, const Chain& chain, std::int64_t tiles) {
  const Shape& shape = b.shape(chain.x);
  const std::int64_t rows = product(std::span(shape).first(shape.size() - 1)).size();
  std::vector<std::vector<ValueId>> parts(chain.exits.size());
  for (const ValueId tile : b.split(b.reshape(chain.x, {rows, shape.back()}), 0, Ints(tiles, rows / tiles))) {
    const auto exits = rebuilt(b, chain, tile, 1, [&](const Layer& layer, ValueId x) {
      return rebuild(b, layer, x, layer.weight, layer.bias == no_value ? no_value : bias_vector(b, layer));
    });
    for (std::size_t i = 0; i < exits.size(); ++i) parts[i].push_back(exits[i]);
  }
  for (std::size_t i = 0; i < parts.size(); ++i)
    b.replace(chain.exits[i], b.reshape(b.concat(parts[i], 0), b.shape(chain.exits[i])));
}

void match_tiles(const Graph& graph, NodeId root, Sites& sites) {
  const auto chain = chain_at(graph, root);
  if (!chain || !chain->is_deep || !is_static(graph[chain->x].type.shape)) return;
  const Shape& shape = graph[chain->x].type.shape;
  const std::int64_t rows = product(std::span(shape).first(shape.size() - 1)).size();
  // Each tile reads the weights again, so it needs at least as many rows as they have.
  for (const std::int64_t tiles : {2, 4, 8}) {
    if (rows % tiles != 0 || rows / tiles < shape.back().size()) continue;
    sites.push_back({chain->matched, [=](Builder& b) { tiled(b, *chain, tiles); }, "in " + std::to_string(tiles)});
  }
}

void sample_chain(Sketch& s) {
  const std::int64_t width = s.between(1, 3);
  Ints dims = s.between(1, 4, s.between(0, 3));
  dims.push_back(s.between(1, 2));
  const ValueId x = s.data(dims);
  ValueId y = sample_dense(s, x, width);
  if (s.one_in(2)) y = s.op(s.one_in(5) ? "Softmax" : "Relu", {y});
  if (s.one_in(3)) y = s.mul(y, sample_dense(s, x, s.one_in(4) ? 1 : width));
  if (s.one_in(3)) y = sample_arithmetic(s, "Mul", y, s.type(y).rank() - 1);
  if (s.one_in(4)) s.output(y);
  s.output(s.one_in(4) ? y : sample_dense(s, y, s.between(1, 2)));
}

void match_transposed(const Graph& graph, NodeId root, Sites& sites) {
  if (const auto chain = chain_at(graph, root); chain && !may_come_empty(graph[chain->x].type))
    sites.push_back({chain->matched, [=](Builder& b) { transposed(b, *chain); }});
}

void match_convs(const Graph& graph, NodeId root, Sites& sites) {
  const auto chain = chain_at(graph, root);
  if (!chain || may_come_empty(graph[chain->x].type)) return;
  sites.push_back({chain->matched, [=](Builder& b) { as_convs(b, *chain, false); }});
  if (const Type& rows = graph[chain->x].type; rows.rank() < 4 && !is_static(rows.shape))
    sites.push_back({chain->matched, [=](Builder& b) { as_convs(b, *chain, true); }, "never empty"});
}

}  // namespace

Rules product_layouts_rules() {
  return {make_rule("transpose-products", Phase::tuned, Domain::reals, {"MatMul"}, match_transposed, sample_chain,
                    "Runs a chain of matrix products transposed, with the weights on the left, which can be quicker "
                    "when there are few rows."),
          make_rule("products-as-convs", Phase::tuned, Domain::reals, {"MatMul"}, match_convs, sample_chain,
                    "Runs a chain of matrix products as 1x1 convolutions, whose kernels can be quicker and can fuse an "
                    "activation."),
          make_rule("tile-rows", Phase::tuned, Domain::reals, {"MatMul"}, match_tiles, sample_chain,
                    "Runs a chain of matrix products on a few rows at a time, so that what passes between them stays "
                    "in the cache.")};
}

}  // namespace equigraph
