// Attention, as one fused operator.

#include <algorithm>
#include <cmath>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/empty_tensors.h"
#include "rewrite/regions/affine.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/attention/repeated_heads.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The second product of an attention: `p v`, or `Where(IsNaN(p), 0, p) v`, where `p` is a Softmax of rows.
struct Mixing {
  ValueId p, v;
  std::vector<NodeId> nodes;  ///< The product, and the guard's two if it has one.

  bool is_guarded() const { return nodes.size() > 1; }
};

std::optional<Mixing> mixing_at(const Graph& graph, NodeId root) {
  if (!graph[root].op) return std::nullopt;
  Mixing mixing{graph[root].input(), graph[root].input(1), {root}};
  if (const Node* guard = graph.producer(mixing.p, "Where")) {
    const Node* test = graph.producer(guard->input(), "IsNaN");
    mixing.p = guard->inputs[2];
    if (graph.sole_reader(guard->output()) != root || !test || test->input() != mixing.p ||
        uniform_value(graph[guard->inputs[1]]) != 0 || graph[guard->output()].type != graph[mixing.p].type)
      return std::nullopt;
    mixing.nodes.insert(mixing.nodes.end(), {graph[guard->output()].producer, graph[guard->input()].producer});
  }
  const Type& p = graph[mixing.p].type;
  const Node* softmax = graph.producer(mixing.p, "Softmax");
  const bool fits = softmax && softmax->attributes.integer("axis") == p.rank() - 1 && p.rank() >= 2 &&
                    graph[mixing.v].type.rank() >= 2 && p.dim(-1) != 0 && !may_come_empty(p);
  return fits ? std::optional(mixing) : std::nullopt;
}

/// What a row that is masked out whole gave under the guard: zeros, but NaN where `v` is not finite.
ValueId masked_row(Builder& b, ValueId v) {
  return b.op("ReduceSum", {b.mul(v, b.filled(0, v))}, {{"axes", Ints{-2}}});
}

/// `Softmax(q k + mask) v` on [batch, heads, rows, columns], with any scalar factors of `q`, `k` and their product.
struct Attention {
  Mixing mixing;
  std::vector<NodeId> nodes, factors{};
  ValueId q = no_value, k = no_value, mask = no_value;

  /// Steps back past a Mul or Div by a scalar.
  ValueId unscaled(const Graph& graph, ValueId x) {
    const NodeId id = graph[x].producer;
    if (!graph.producer(x, "Mul") && !graph.producer(x, "Div")) return x;
    const auto operand = affine_input(graph, graph[id], 1);
    if (!operand || product(graph[with_constant(graph, graph[id])->constant].type.shape) != 1) return x;
    factors.push_back(id);
    return *operand;
  }
};

std::optional<Attention> attention_at(const Graph& graph, NodeId root) {
  const auto mixing = mixing_at(graph, root);
  if (!mixing || graph[mixing->p].type.rank() != 4 || graph[mixing->p].uses.size() > (mixing->is_guarded() ? 2 : 1))
    return std::nullopt;
  Attention found{*mixing, mixing->nodes};
  ValueId scores = graph[found.nodes.emplace_back(graph[mixing->p].producer)].input();
  if (const Node* sum = graph.producer(scores, "Add")) {
    found.nodes.push_back(graph[scores].producer);
    found.mask = sum->input(1);
    scores = sum->input();
  }
  scores = found.unscaled(graph, scores);
  const Node* product = graph.producer(scores, "MatMul");
  if (!product || graph[scores].uses.size() > 1 || graph[scores].type != graph[mixing->p].type) return std::nullopt;
  found.nodes.push_back(graph[scores].producer);
  found.q = found.unscaled(graph, product->input());
  found.k = found.unscaled(graph, product->input(1));
  const auto has_every_head = [&](ValueId x) {
    const Shape &shape = graph[x].type.shape, &all = graph[scores].type.shape;
    return shape.size() == 4 && shape[0] == all[0] && shape[1] == all[1];
  };
  const bool fits = has_every_head(found.q) && has_every_head(found.k) && has_every_head(mixing->v);
  return fits ? std::optional(found) : std::nullopt;
}

/// Whether the mask is a constant that hides from each query the later keys, and does nothing else. It may hold any
/// number so low that no score makes up for it.
bool is_causal(const Graph& graph, const Attention& attention) {
  if (attention.mask == no_value || !graph[attention.mask].constant) return false;
  const Type &mask = graph[attention.mask].type, &scores = graph[attention.mixing.p].type;
  if (mask.rank() < 2 || mask.dim(-1) != scores.dim(-1) || mask.dim(-2) != scores.dim(-2) ||
      mask.dim(-1) != mask.dim(-2))
    return false;
  const float hidden = mask.dtype == DataType::f16 ? -6e4F : -1e9F;
  const std::int64_t length = mask.dim(-1).size();
  const std::vector<float> values = evaluate(*graph[attention.mask].constant).values<float>();
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    if (at % length > at / length % length ? !(values[at] <= hidden) : values[at] != 0) return false;
  }
  return true;
}

/// The operators take the type's lowest number for minus infinity. A row that holds nothing else would then give zeros,
/// where a Softmax gives equal shares.
ValueId above_lowest(Builder& b, ValueId mask) {
  const Precision precision = precision_of(b.type(mask).dtype);
  const ValueId is_lowest = b.op("Equal", {mask, b.filled(-precision.largest, mask)});
  return b.op("Where", {is_lowest, b.filled(-precision.largest * (1 - precision.epsilon), mask), mask});
}

/// The number of keys. It is asked of the tensor before their transposition, so that the transposition can go.
Extent key_count(Builder& b, ValueId k) {
  const Node* transpose = b.graph().producer(k, "Transpose");
  return transpose ? extent_of(b, transpose->input(), static_cast<int>(transpose->attributes.ints("perm")[3]))
                   : extent_of(b, k, 3);
}

/// The operators do not broadcast a mask along the queries or the keys.
ValueId spanning_scores(Builder& b, ValueId mask, const Attention& attention) {
  const bool lacks_rows = b.type(mask).dim(2) != b.type(attention.q).dim(2),
             lacks_keys = b.type(mask).dim(3) != b.type(attention.k).dim(3);
  if (!lacks_rows && !lacks_keys) return mask;
  return b.add(mask, expanded(b, b.filled(0, mask),
                              {lacks_rows ? extent_of(b, attention.q, 2) : fixed_extent(b, 1),
                               lacks_keys ? key_count(b, attention.k) : fixed_extent(b, 1)}));
}

ValueId with_four_axes(Builder& b, ValueId mask) {
  return b.type(mask).rank() < 4 ? b.op("Unsqueeze", {mask}, {{"axes", iota(4 - b.type(mask).rank())}}) : mask;
}

/// The mask as the operators want it.
ValueId full_mask(Builder& b, const Attention& attention) {
  return spanning_scores(b, above_lowest(b, with_four_axes(b, attention.mask)), attention);
}

/// A Softmax gives NaN for a row that is masked out whole with minus infinity, and the operators give zeros or NaN by
/// the runtime's version. This is NaN for such rows and 0 for the rest, to be added to their result.
ValueId nan_where_masked_whole(Builder& b, ValueId mask) {
  const ValueId highest = b.op("ReduceMax", {mask}, {{"axes", Ints{3}}});
  return b.mul(highest, b.filled(0, highest));
}

ValueId with_factors(Builder& b, ValueId q, const Attention& attention) {
  for (const NodeId id : attention.factors) {
    const Node& node = b.graph()[id];
    q = b.like(node, {q, b.reshape(with_constant(b.graph(), node).value().constant, {})});
  }
  return q;
}

/// How an attention is written as one operator.
struct Fusion {
  const char* op;
  Attributes attributes;
  bool keeps_heads_apart = false;  ///< For keys and values that lie so already, as those in a cache do.
};

/// The operators take and give [batch, length, heads × width]. The clean-ups cancel the changes of layout.
ValueId fused_attention(Builder& b, const Attention& attention, const Fusion& fusion) {
  const auto as_rows = [&](ValueId x, const Ints& perm) {
    const Shape shape = permuted(b.shape(x), perm);
    return b.reshape(b.transpose(x, perm), {shape[0], shape[1], shape[2] * shape[3]});
  };
  const Ints swap{0, 2, 1, 3};
  const ValueId q = with_factors(b, as_rows(attention.q, swap), attention);
  const ValueId mask = attention.mask == no_value ? no_value : full_mask(b, attention);
  const ValueId v = fusion.keeps_heads_apart ? attention.mixing.v : as_rows(attention.mixing.v, swap);
  const ValueId k =
      fusion.keeps_heads_apart ? b.transpose(attention.k, {0, 1, 3, 2}) : as_rows(attention.k, {0, 3, 1, 2});
  ValueId y = b.op(fusion.op, {q, k, v, mask}, fusion.attributes.with("scale", 1.0F));
  if (attention.mixing.is_guarded()) {
    const ValueId is_masked = b.op("IsNaN", {y}), row = masked_row(b, v);
    y = b.op("Where", {is_masked, fusion.keeps_heads_apart ? as_rows(row, swap) : row, y});
  }
  y = b.reshape(y, permuted(b.shape(attention.q), swap));
  if (mask != no_value && !attention.mixing.is_guarded())
    y = b.add(y, b.transpose(nan_where_masked_whole(b, mask), swap));
  return b.transpose(y, swap);
}

/// An attention whose keys and values are copies of those of fewer heads.
struct Grouped {
  Attention attention;
  RepeatedHeads keys, values;
};

std::optional<Grouped> grouped_at(const Graph& graph, Attention attention) {
  const auto keys = repeated_heads(graph, attention.k), values = repeated_heads(graph, attention.mixing.v);
  if (!keys || !values || !values->steps.empty() ||
      graph[keys->groups].type.dim(1) != graph[values->groups].type.dim(1))
    return std::nullopt;
  const auto is_swap = [&](NodeId id) { return graph[id].is("Transpose"); };
  if (std::ranges::count_if(keys->steps, is_swap) != 1) return std::nullopt;
  std::ranges::remove_copy_if(keys->steps, std::back_inserter(attention.factors), is_swap);
  attention.nodes.insert(attention.nodes.end(), {graph[keys->repeated].producer, graph[values->repeated].producer});
  return Grouped{std::move(attention), *keys, *values};
}

/// ONNX's Attention takes the groups as they are.
ValueId with_fewer_key_heads(Builder& b, const Grouped& grouped) {
  Attention attention = grouped.attention;
  const ValueId k = without_copies(b, grouped.keys), v = without_copies(b, grouped.values);
  attention.k = b.transpose(k, {0, 1, 3, 2});
  const ValueId mask = attention.mask == no_value ? no_value : full_mask(b, attention);
  const ValueId y = b.op("Attention", {with_factors(b, attention.q, attention), k, v, mask}, {{"scale", 1.0F}});
  if (!attention.mixing.is_guarded()) return mask == no_value ? y : b.add(y, nan_where_masked_whole(b, mask));
  Ints group_of_head = iota(b.type(y).dim(1).size());
  for (std::int64_t& head : group_of_head) head /= std::ssize(group_of_head) / b.type(v).dim(1).size();
  return b.op("Where", {b.op("IsNaN", {y}), b.gather(masked_row(b, v), 1, group_of_head), y});
}

/// For an operator that knows no groups, the heads of a group become further queries of one head.
ValueId with_groups_as_rows(Builder& b, const Grouped& grouped, const char* op, const std::string& head_count) {
  Attention folded = grouped.attention;
  folded.k = b.transpose(without_copies(b, grouped.keys), {0, 1, 3, 2});
  folded.mixing.v = without_copies(b, grouped.values);
  const std::int64_t heads = b.type(folded.q).dim(1).size(), groups = b.type(folded.k).dim(1).size();
  const Extent rows = extent_of(b, folded.q, 2);
  if (folded.mask != no_value) {
    const ValueId mask = with_four_axes(b, folded.mask);
    require(b.type(mask).dim(1) == 1, "each head has a mask of its own");
    folded.mask = b.concat(std::vector(heads / groups, spanning_scores(b, mask, folded)), 2);
  }
  folded.q = reshape_middle(b, folded.q, {fixed_extent(b, groups), times(b, rows, heads / groups)});
  const ValueId y = fused_attention(b, folded, {op, {{head_count, groups}}, true});
  return reshape_middle(b, y, {fixed_extent(b, heads), rows});
}

void sample_attention(Sketch& s) {
  const std::int64_t batch = s.between(1, 2), groups = s.between(1, 2), copies = s.pick({1, 1, 2}),
                     heads = groups * copies, rows = s.between(1, 3), keys = s.between(1, 3), width = s.between(1, 2);
  const auto repeated = [&] {
    const ValueId x = s.op("Unsqueeze", {s.data({batch, groups, keys, width})}, {{"axes", Ints{2}}});
    return s.reshape(s.op("Expand", {x}, {{"shape", Ints{batch, groups, copies, keys, width}}}),
                     {batch, heads, keys, width});
  };
  const auto scaled = [&](ValueId x) {
    return s.one_in(2) ? x : s.op(s.pick({"Mul", "Div"}), {x, s.weight(s.one_in(6) ? Ints{heads, 1, 1} : Ints{})});
  };
  const ValueId q = scaled(s.data({batch, heads, rows, width}));
  const ValueId k = copies > 1 ? s.transpose(scaled(repeated()), {0, 1, 3, 2})
                               : s.data({batch, s.one_in(6) ? 1 : heads, width, keys});
  ValueId p = scaled(s.op("MatMul", {q, scaled(k)}));
  if (s.one_in(4)) {
    const std::int64_t seen = s.pick({0, 0, 0, 1});
    std::vector<float> mask(rows * keys);
    for (std::int64_t at = 0; at < rows * keys; ++at) mask[at] = at % keys > at / keys + seen ? -INFINITY : 0;
    p = s.add(p, s.constant(Tensor::of(s.type(p).dtype, {rows, keys}, mask)));
  } else if (s.one_in(2))
    p = s.add(
        p, s.data(s.one_in(2) ? Ints{rows, keys} : Ints{batch, s.one_in(6) ? heads : 1, s.one_in(4) ? 1 : rows, keys}));
  p = s.op("Softmax", {p}, {{"axis", s.one_in(8) ? 2 : 3}});
  if (s.one_in(2)) p = s.op("Where", {s.op("IsNaN", {p}), s.filled(s.one_in(5) ? 1 : 0, p), p});
  s.output(s.op("MatMul", {p, copies > 1 ? repeated() : s.data({batch, heads, keys, width})}));
}

Rule fusing(const char* name, const char* op, const std::vector<std::string>& head_counts, const char* causal,
            const char* summary) {
  const auto match = [=](const Graph& graph, NodeId root, Sites& sites) {
    auto attention = attention_at(graph, root);
    if (!attention) return;
    const ValueId result = graph[root].output();
    Fusion fusion{op, {}};
    for (const std::string& count : head_counts) fusion.attributes[count] = graph[attention->q].type.dim(1).size();
    const auto offer = [&](const Fusion& how, const char* variant) {
      sites.push_back({attention->nodes,
                       [=, found = *attention](Builder& b) { b.replace(result, fused_attention(b, found, how)); },
                       variant});
    };
    offer(fusion, "");
    if (!graph.producer(attention->mixing.v, "Transpose")) offer({op, fusion.attributes, true}, "cached");
    if (const auto grouped = grouped_at(graph, *attention)) {
      const auto apply = [=](Builder& b) {
        const bool knows_groups = head_counts.size() > 1;
        b.replace(result, knows_groups ? with_fewer_key_heads(b, *grouped)
                                       : with_groups_as_rows(b, *grouped, op, head_counts[0]));
      };
      sites.push_back({grouped->attention.nodes, apply, "grouped"});
    }
    if (!is_causal(graph, *attention)) return;
    attention->mask = no_value;
    offer({op, fusion.attributes.with(causal, 1)}, "causal");
  };
  return make_rule(name, Phase::tuned, Domain::reals, {"MatMul"}, match, sample_attention, summary);
}

}  // namespace

Rules fuse_attention_rules() {
  Rule contrib = fusing("contrib-attention", "com.microsoft.MultiHeadAttention", {"num_heads"}, "unidirectional",
                        "Replaces the two products and the Softmax of an attention with MultiHeadAttention of "
                        "com.microsoft, so that one kernel does all three.");
  contrib.writes_contrib = true;
  return {fusing("fuse-attention", "Attention", {"q_num_heads", "kv_num_heads"}, "is_causal",
                 "Replaces the two products and the Softmax of an attention with ONNX's Attention, so that one kernel "
                 "does all three."),
          contrib};
}

}  // namespace equigraph
