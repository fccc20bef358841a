// Projections of one input whose results are each taken apart into heads, as one projection that is taken apart once.

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/strided_view.h"
#include "rewrite/rules/attention/attention.h"
#include "rewrite/rules/families.h"

namespace equigraph {
namespace {

/// How rows, seen as [first, second, heads, width], become [batch, heads, length, width].
struct Arrangement {
  std::int64_t width;
  Ints perm;
  friend bool operator==(const Arrangement&, const Arrangement&) = default;
};

/// A view of a layer's result that something other than a view reads: some of its heads, perhaps transposed.
struct HeadsInUse {
  ValueId value;
  std::int64_t first, count;
  bool is_transposed;
  Arrangement arrangement;
};

/// A layer, all of whose result is read as heads.
struct HeadLayer {
  Layer layer;
  std::vector<NodeId> views{};
  std::vector<HeadsInUse> uses{};
  int copies = 0;  ///< The kernels that it takes, with its views.
};

std::optional<HeadsInUse> heads_in(const Graph& graph, ValueId value, const StridedView& view, const Shape& rows) {
  const Shape shape = nominal(graph[value].type.shape);
  const auto columns = product(shape).divide_exactly(rows[0] * rows[1]);
  if (shape.size() < 3 || !columns || !columns->is_static() || !view.offset().is_static()) return std::nullopt;
  for (const bool is_transposed : {false, true}) {
    const Dim& width = shape.end()[is_transposed ? -2 : -1];
    const auto heads_of = [&](const Dim& extent) { return extent.divide_exactly(width); };
    if (!width.is_static() || !heads_of(*columns) || !heads_of(rows[2]) || !heads_of(view.offset())) continue;
    const std::int64_t first = view.offset().size() / width.size(), count = columns->size() / width.size();
    const auto some = StridedView({rows[0], rows[1], rows[2].size() / width.size(), width}).cut(2, first, count);
    for (const Ints& perm : {Ints{0, 2, 1, 3}, Ints{1, 2, 0, 3}}) {
      if (some && shape.end()[is_transposed ? -1 : -2] == rows[perm[2]] &&
          view.reads_as(some->transposed(perm).transposed(is_transposed ? Ints{0, 1, 3, 2} : iota(4))))
        return HeadsInUse{value, first, count, is_transposed, {width.size(), perm}};
    }
  }
  return std::nullopt;
}

std::optional<HeadLayer> head_layer(const Graph& graph, const Layer& layer) {
  constexpr std::size_t most_views = 40;
  const Shape rows = nominal(graph[layer.output].type.shape);
  HeadLayer found{.layer = layer, .copies = static_cast<int>(layer.nodes.size())};
  std::vector<std::pair<ValueId, StridedView>> pending{{layer.output, StridedView(rows)}};
  while (!pending.empty()) {
    const auto [value, view] = pending.back();
    pending.pop_back();
    bool is_read = false;
    for (const auto [id, slot] : graph[value].uses) {
      if (id != no_node && has_trait(graph[id], Trait::extents_only)) continue;
      // A view that no strides describe, or that takes part of a head, reads the heads as they are.
      std::vector<std::pair<ValueId, StridedView>> results;
      for (std::size_t part = 0; slot == 0 && is_view(graph, id) && part < graph[id].outputs.size(); ++part) {
        if (const auto next = view.after(graph, id, part)) results.emplace_back(graph[id].outputs[part], *next);
      }
      const bool only_moves = is_reshape(graph, id) || (id != no_node && graph[id].is("Transpose"));
      if (results.empty() || results.size() < graph[id].outputs.size() ||
          (!only_moves && graph[value].type.rank() == 4 && heads_in(graph, value, view, rows) &&
           graph[results[0].first].type.dim(1) == graph[value].type.dim(1))) {
        is_read = true;
        continue;
      }
      pending.insert(pending.end(), results.begin(), results.end());
      found.views.push_back(id);
      found.copies += is_reshape(graph, id) ? 0 : 1;
    }
    const auto use = is_read ? heads_in(graph, value, view, rows) : std::nullopt;
    if (use) found.uses.push_back(*use);
    if (found.views.size() > most_views || (is_read && (!use || use->arrangement != found.uses[0].arrangement)))
      return std::nullopt;
  }
  return found.uses.empty() ? std::nullopt : std::optional(found);
}

/// The heads of all the layers, one after another.
struct Stack {
  std::vector<HeadsInUse> uses;
  std::int64_t heads = 0;
  /// The heads in each part of the Split. The parts are equal, or a device would have to be sent their sizes.
  std::int64_t unit = 0;

  Stack(const Graph& graph, const std::vector<HeadLayer>& layers) {
    for (const HeadLayer& each : layers) {
      for (HeadsInUse use : each.uses) {
        use.first += heads;
        unit = std::gcd(unit, std::gcd(use.first, use.count));
        uses.push_back(use);
      }
      heads += graph[each.layer.weight].type.dim(1).size() / each.uses[0].arrangement.width;
    }
    unit = std::gcd(unit, heads);
  }
};

void split_once(Builder& b, const std::vector<HeadLayer>& layers) {
  const Graph& graph = b.graph();
  const ValueId x = layers[0].layer.x;
  std::vector<ValueId> weights, biases;
  for (const HeadLayer& each : layers) {
    weights.push_back(each.layer.weight);
    biases.push_back(bias_vector(b, each.layer));
  }
  const bool has_bias = std::ranges::any_of(layers, [](const HeadLayer& each) { return each.layer.bias != no_value; });
  const ValueId rows = rebuild(b, layers[0].layer, x, b.concat(weights, 1), has_bias ? b.concat(biases, 0) : no_value);
  const Stack stack(graph, layers);
  const auto& [width, perm] = stack.uses[0].arrangement;
  // ONNX Runtime would move the transposition through the Split, and make one for each part. A Reshape stops it.
  const Shape apart{b.type(x).dim(0), b.type(x).dim(1), stack.heads, width, 1};
  ValueId all = b.transpose(b.reshape(rows, apart), {perm[0], perm[1], perm[2], perm[3], 4});
  all = b.reshape(all, permuted(apart, perm));
  const std::vector<ValueId> parts = b.split(all, 1, Ints(stack.heads / stack.unit, stack.unit));
  for (const HeadLayer& each : layers) {
    for (const NodeId id : rooted(each.layer.nodes.back(), each.views)) {
      for (const ValueId value : graph[id].outputs) answer_shape_readers(b, value, {x});
    }
  }
  for (const HeadsInUse& use : stack.uses) {
    ValueId y =
        use.count == stack.unit ? parts[use.first / stack.unit] : b.slice(all, 1, use.first, use.first + use.count);
    if (use.is_transposed) {  // It comes last, where a runtime joins it with the product that follows.
      Ints swap = iota(b.type(use.value).rank());
      std::swap(swap.end()[-1], swap.end()[-2]);
      y = b.transpose(reshape_nominally(b, y, permuted(b.shape(use.value), swap)), swap);
    }
    replace_nominally(b, use.value, y);
  }
}

int copies_after(const Graph& graph, const std::vector<HeadLayer>& layers) {
  const Stack stack(graph, layers);
  const bool has_bias = std::ranges::any_of(layers, [](const HeadLayer& each) { return each.layer.bias != no_value; });
  int copies = 2 + (has_bias ? 1 : 0) + (stack.unit < stack.heads ? 1 : 0);
  for (const HeadsInUse& use : stack.uses) copies += (use.is_transposed ? 1 : 0) + (use.count > stack.unit ? 1 : 0);
  return copies;
}

void match_head_layers(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::size_t most_siblings = 64;
  const auto own = layer_at(graph, root);
  if (!own || own->is_conv || graph[own->x].type.rank() != 3 || graph[own->x].uses.size() > most_siblings) return;
  const auto first = head_layer(graph, *own);
  if (!first) return;
  std::vector<HeadLayer> layers;
  std::vector<NodeId> nodes;
  int copies = 0;
  for (const Layer& layer : layers_reading(graph, own->x)) {
    const auto each = layer.nodes[0] == root ? first : layer.is_conv ? std::nullopt : head_layer(graph, layer);
    if (!each || each->uses[0].arrangement != first->uses[0].arrangement) continue;
    if (layers.empty() && layer.nodes[0] != root) return;
    layers.push_back(*each);
    nodes.insert(nodes.end(), layer.nodes.begin(), layer.nodes.end());
    nodes.insert(nodes.end(), each->views.begin(), each->views.end());
    copies += each->copies;
  }
  if (copies_after(graph, layers) < copies)
    sites.push_back({rooted(root, nodes), [=](Builder& b) { split_once(b, layers); }});
}

}  // namespace

Rules split_heads_once_rules() {
  return {make_rule("split-heads-once", Phase::tuned, Domain::reals, {"MatMul"}, match_head_layers, sample_attention,
                    "Merges the projections of queries, keys and values, and takes their heads apart with one "
                    "transposition and one Split, so that a few large kernels replace many small ones.")};
}

}  // namespace equigraph
