// The biases of an attention's keys and values, which need no pass of their own.

#include <algorithm>
#include <map>
#include <ranges>

#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/next_layers.h"
#include "rewrite/rules/attention/heads.h"
#include "rewrite/rules/families.h"

namespace equigraph {
namespace {

struct BiasedLayer {
  Layer layer;
  Origin origin;
};

/// The layer with a bias that makes this operand and nothing else.
std::optional<BiasedLayer> biased_layer(const Graph& graph, ValueId operand, const Heads& heads) {
  for (const Rows& rows : rows_of(graph, operand, heads)) {
    const auto layer = layer_producing(graph, rows.origin.source);
    const auto is_private = [&](ValueId value) { return sole_element_reader(graph, value) != no_node; };
    if (layer && !layer->is_conv && layer->bias != no_value && rows.columns == heads.columns() &&
        graph[layer->output].type.dim(-1) == rows.columns && is_private(layer->output) &&
        std::ranges::all_of(rows.origin.passed, is_private))
      return BiasedLayer{*layer, rows.origin};
  }
  return std::nullopt;
}

/// The layers that read the result as rows, and the views on the way there.
struct Readers {
  NextLayers layers;
  std::vector<ValueId> views;
};

std::optional<Readers> readers_of(const Graph& graph, const Attention& attention, const AttentionHeads& all) {
  const Heads heads{all.q.batch, all.q.count, all.q.length, all.v.width};
  const auto views = views_of_result(graph, attention.result, heads);
  if (views.empty()) return std::nullopt;
  const auto& [last, view] = views.back();
  const Type& type = graph[last].type;
  const StridedView rows({heads.batch, heads.length, heads.columns()});
  if (type.rank() == 0 || type.dim(-1) != heads.columns() ||
      !(view.reads_as(rows) || view.reads_as(rows.transposed({1, 0, 2}))))
    return std::nullopt;
  const auto layers = next_layers_of(graph, last, type.rank() - 1, true);
  if (!layers) return std::nullopt;
  Readers readers{*layers, {}};
  for (const auto& [value, unused] : std::span(views).subspan(1)) readers.views.push_back(value);
  return readers;
}

/// Makes nodes again on other operands. What they compute differs, so they cannot keep their names.
class Copier {
 public:
  explicit Copier(Builder& b) : b_(b) {}

  void leave_out_bias(const BiasedLayer& biased) {
    put(biased.layer.output, b_.graph()[biased.layer.nodes[0]].output());
    for (const ValueId value : biased.origin.passed) copy(value);
  }

  ValueId copy(ValueId value) {
    const Node& old = b_.graph()[b_.graph()[value].producer];
    require(old.outputs.size() == 1, "a node has further results");
    Node node{old.op_type, old.op, old.inputs, old.attributes};
    for (ValueId& input : node.inputs) input = copies_.contains(input) ? copies_.at(input) : input;
    return node.inputs == old.inputs ? value : put(value, add_typed(b_, std::move(node), Type(b_.type(value))));
  }

 private:
  ValueId put(ValueId old, ValueId copy) {
    answer_shape_readers(b_, old, {copy});
    return copies_[old] = copy;
  }

  Builder& b_;
  std::map<ValueId, ValueId> copies_;
};

/// The keys' bias adds the same to all the scores of a row, which a Softmax ignores. The shares of a row add up to 1,
/// so the values' bias comes out as it went in, and the next layer can add it.
void match_attention_biases(const Graph& graph, NodeId root, Sites& sites) {
  const auto attention = attention_at(graph, root);
  if (!attention) return;
  const AttentionHeads heads = heads_of(graph, *attention);
  const auto keys = biased_layer(graph, attention->k, heads.k);
  const auto values = attention->is_guarded ? std::nullopt : biased_layer(graph, attention->v, heads.v);
  const auto readers = values && values->origin.factors.empty() ? readers_of(graph, *attention, heads) : std::nullopt;
  if (!keys && !readers) return;
  std::vector<NodeId> nodes = attention->nodes;
  if (readers) nodes.insert(nodes.end(), readers->layers.nodes.begin(), readers->layers.nodes.end());
  sites.push_back({nodes, [=](Builder& b) {
                     Copier copier(b);
                     if (keys) copier.leave_out_bias(*keys);
                     if (readers) copier.leave_out_bias(values.value());
                     ValueId y = no_value;
                     for (const NodeId id : std::views::reverse(attention->nodes))
                       y = copier.copy(b.graph()[id].output());
                     if (!readers) return b.replace(attention->result, y);
                     for (const ValueId view : readers->views) y = copier.copy(view);
                     fold_into(b, readers->layers, y, {.shift = bias_vector(b, values.value().layer)});
                   }});
}

}  // namespace

Rules attention_biases_rules() {
  return {make_rule("fold-attention-biases", Phase::portable, Domain::reals, {"MatMul"}, match_attention_biases,
                    sample_attention,
                    "Drops the bias of an attention's keys, which changes no share, and moves that of its values into "
                    "the next layer, which saves a pass over each.")};
}

}  // namespace equigraph
