// Attention, as one fused operator.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/attention/repeated_heads.h"
#include "rewrite/rules/attention/score_bias.h"
#include "rewrite/rules/families.h"

namespace equigraph {
namespace {

/// How the operands are given to the operator.
enum class Form : std::uint8_t {
  rows,     ///< As [batch, length, heads × width].
  causal,   ///< The same, with an attribute in place of the mask.
  cached,   ///< The keys and the values with their heads apart, as a cache has them.
  grouped,  ///< The same, without the copies for heads that share them.
  packed,   ///< As the rows that all three are projected from, with the weights.
};

/// A float32 scalar: the product of the scalings.
ValueId product_of(Builder& b, const std::vector<NodeId>& factors) {
  ValueId all = b.constant(Tensor::scalar(DataType::f32, 1));
  for (const NodeId id : factors) {
    const ValueId number = b.reshape(with_constant(b.graph(), b.graph()[id]).value().constant, {});
    all = b.like(b.graph()[id], {all, b.op("Cast", {number}, {{"to", static_cast<std::int64_t>(DataType::f32)}})});
  }
  return all;
}

ValueId scaled_by(Builder& b, ValueId x, ValueId factor) {
  return b.mul(x, b.op("Cast", {factor}, {{"to", static_cast<std::int64_t>(b.type(x).dtype)}}));
}

ValueId with_factors(Builder& b, const HeadOperand& operand) {
  return operand.factors.empty() ? operand.value : scaled_by(b, operand.value, product_of(b, operand.factors));
}

/// The operator's attribute, and what is left for the queries. That rounds to 1 if the attribute can hold the scale,
/// and is then cleaned away.
struct Scale {
  float stated;
  ValueId rest;
};

Scale scale_of(Builder& b, std::initializer_list<std::vector<NodeId>> lists) {
  std::vector<NodeId> factors;
  for (const std::vector<NodeId>& list : lists) factors.insert(factors.end(), list.begin(), list.end());
  const ValueId all = product_of(b, factors);
  const auto number = static_cast<float>(uniform_value(b.graph()[all]).value_or(1));
  const float stated = std::isnormal(number) && number > 0 ? number : 1;
  return {stated, b.op("Div", {all, b.filled(stated, all)})};
}

/// Fuses attentions one after another, and prepares each mask once.
class Fuser {
 public:
  Fuser(Builder& b, bool is_contrib) : b_(b), graph_(b.graph()), is_contrib_(is_contrib) {}

  void fuse(Attention attention, Form form) {
    heads_ = heads_of(graph_, attention);
    is_causal_ = (form == Form::causal || form == Form::packed) && is_causal(graph_, attention);
    require(is_causal_ || form != Form::causal, "the mask is not causal");
    if (is_causal_) attention.masks.clear();
    const Fused fused = form == Form::packed    ? packed(attention)
                        : form == Form::grouped ? grouped(attention)
                                                : apart(attention, form == Form::cached);
    for (const NodeId id : std::span(attention.nodes).subspan(1))
      answer_shape_readers(b_, graph_[id].output(), fused.sources);
    put_in_place(attention.result, fused);
  }

 private:
  struct Fused {
    ValueId y;  ///< As [batch, length, heads × width], or with its heads apart.
    ValueId row_factors;
    std::vector<ValueId> sources;  ///< What it is computed from.
  };

  Attributes attributes(const Scale& scale, std::int64_t heads) const {
    Attributes all{{"scale", scale.stated}, {is_contrib_ ? "unidirectional" : "is_causal", is_causal_ ? 1 : 0}};
    if (is_contrib_) return all.with("num_heads", heads);
    return all.with("q_num_heads", heads).with("kv_num_heads", heads);
  }

  /// A mask of keys alone says nothing of the queries, so only those that surely have one length share its expansion.
  const ScoreBias& bias_for(const Attention& attention, ValueId q, ValueId k) {
    const auto has_rows = [&](const MaskTerm& term) {
      return b_.type(term.value).rank() > 1 && b_.type(term.value).dim(-2) != 1;
    };
    const Dim& queries = b_.type(q).dim(-2);
    const bool is_tied = std::ranges::any_of(attention.masks, has_rows) || queries == b_.type(k).dim(-2);
    const std::string key = fmt::format("{} {} {} {}", to_text(heads_.q.shape()), heads_.k.length.text(),
                                        attention.is_guarded, is_tied ? "" : queries.text());
    if (!biases_.contains(key)) biases_[key] = score_bias(b_, attention, heads_, q, k);
    return biases_.at(key);
  }

  /// The runtime's memory-efficient kernel for CUDA is chosen by the number of queries, and then fails unless the keys
  /// are a multiple of 8. It is not chosen if the lengths are stated, so they are wherever that could happen.
  ValueId lengths_for(ValueId q, ValueId k, ValueId bias) {
    constexpr std::int64_t alignment = 8;
    const Dim &queries = b_.type(q).dim(-2), &keys = b_.type(k).dim(-2);
    if (!is_contrib_ || bias == no_value || queries == keys ||
        (queries.is_static() && queries.size() % alignment != 0) || keys.divide_exactly(alignment))
      return no_value;
    if (lengths_.contains(bias)) return lengths_.at(bias);
    const Extent count = extent_of(b_, k, b_.type(k).rank() - 2);
    const ValueId first = b_.op("Cast", {count.value}, {{"to", static_cast<std::int64_t>(DataType::i32)}});
    ValueId one = first;
    if (!keys.is_static()) {  // Range makes the number on the device, where Expand would need it copied there.
      require(graph_.opset() >= 11, "Range needs opset 11");
      const ValueId step = b_.filled(1, first);
      one = add_typed(b_, {.op_type = "Range", .inputs = {first, b_.add(first, step), step}}, {DataType::i32, {1}});
    }
    return lengths_[bias] = expanded(b_, one, {extent_of(b_, q, 0)});
  }

  ValueId call(ValueId q, ValueId k, ValueId v, ValueId bias, const Scale& scale, std::int64_t heads) {
    return b_.op(is_contrib_ ? "com.microsoft.MultiHeadAttention" : "Attention",
                 {scaled_by(b_, q, scale.rest), k, v, bias, lengths_for(q, k, bias)}, attributes(scale, heads));
  }

  Fused apart(const Attention& attention, bool keeps_heads_apart) {
    const auto form = keeps_heads_apart ? as_heads : as_rows;
    const HeadOperand q = (is_contrib_ ? as_rows : form)(b_, attention.q, heads_.q),
                      k = form(b_, attention.k, heads_.k), v = form(b_, attention.v, heads_.v);
    const ScoreBias& bias = bias_for(attention, q.value, k.value);
    const Scale scale = scale_of(b_, {attention.factors, q.factors, k.factors});
    return {call(q.value, k.value, with_factors(b_, v), bias.values, scale, heads_.q.count),
            bias.row_factors,
            {q.value, k.value}};
  }

  Fused grouped(const Attention& attention) {
    const auto keys = repeated_heads(graph_, attention.k), values = repeated_heads(graph_, attention.v);
    const auto is_swap = [&](NodeId id) { return graph_[id].is("Transpose"); };
    require(keys && values && values->steps.empty() && std::ranges::count_if(keys->steps, is_swap) == 1 &&
                b_.type(keys->groups).dim(1) == b_.type(values->groups).dim(1),
            "the keys and the values are not copies of the same heads");
    std::vector<NodeId> key_factors = keys->steps;
    std::erase_if(key_factors, is_swap);
    const HeadOperand q = as_heads(b_, attention.q, heads_.q);
    const ValueId k = without_copies(b_, *keys), v = without_copies(b_, *values);
    const ScoreBias& bias = bias_for(attention, q.value, k);
    const Scale scale = scale_of(b_, {attention.factors, q.factors, key_factors});
    if (!is_contrib_)
      return {b_.op("Attention", {scaled_by(b_, q.value, scale.rest), k, v, bias.values}, {{"scale", scale.stated}}),
              bias.row_factors,
              {q.value, k}};

    // This operator knows no groups, so the heads of a group become further queries of one head.
    const std::int64_t groups = b_.type(k).dim(1).size(), copies = heads_.q.count / groups;
    require(bias.values == no_value || b_.type(bias.values).dim(1) == 1, "each head has a mask of its own");
    if (bias.values != no_value && !repeated_.contains(bias.values))
      repeated_[bias.values] = b_.concat(std::vector(copies, bias.values), 2);
    const Extent rows = extent_of(b_, q.value, 2);
    const Heads folded{heads_.q.batch, groups, heads_.q.length * copies, heads_.q.width};
    const ValueId queries = reshape_middle(b_, q.value, {fixed_extent(b_, groups), times(b_, rows, copies)});
    const ValueId y = call(as_rows(b_, queries, folded).value, k, v,
                           bias.values == no_value ? no_value : repeated_.at(bias.values), scale, groups);
    const ValueId by_group = b_.transpose(reshape_nominally(b_, y, permuted(folded.shape(), heads_first)), heads_first);
    return {reshape_middle(b_, by_group, {fixed_extent(b_, heads_.q.count), rows}), bias.row_factors, {q.value, k}};
  }

  /// The columns of a layer that an operand is.
  struct Projection {
    Rows rows;
    Layer layer;
  };

  Projection projection_of(ValueId operand, const Heads& heads) const {
    for (const Rows& rows : rows_of(graph_, operand, heads)) {
      const auto layer = layer_producing(graph_, rows.origin.source);
      if (layer && !layer->is_conv && b_.type(layer->output).dim(-1) == rows.columns) return {rows, *layer};
    }
    throw IllFormed("no layer makes the operand");
  }

  Fused packed(const Attention& attention) {
    const std::array parts{projection_of(attention.q, heads_.q), projection_of(attention.k, heads_.k),
                           projection_of(attention.v, heads_.v)};
    const ValueId source = parts[0].layer.x;
    require(heads_.q.shape() == heads_.k.shape() && heads_.q.shape() == heads_.v.shape() &&
                std::ranges::all_of(parts,
                                    [&](const Projection& part) {
                                      return part.layer.x == source &&
                                             part.rows.is_sequence_first == parts[0].rows.is_sequence_first;
                                    }),
            "the operands are not projections of the same rows");
    const Scale scale = scale_of(b_, {attention.factors, parts[0].rows.origin.factors, parts[1].rows.origin.factors});
    const std::array factors{scale.rest, product_of(b_, {}), product_of(b_, parts[2].rows.origin.factors)};
    std::vector<ValueId> weights, biases;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto& [rows, layer] = parts.at(i);
      const auto columns_of = [&, first = rows.first_column](ValueId all) {
        return scaled_by(b_, b_.slice(all, b_.type(all).rank() - 1, first, first + heads_.q.columns()), factors.at(i));
      };
      weights.push_back(columns_of(layer.weight));
      biases.push_back(columns_of(bias_vector(b_, layer)));
      for (const NodeId id : layer.nodes) answer_shape_readers(b_, graph_[id].output(), {source});
      for (const ValueId passed : rows.origin.passed) answer_shape_readers(b_, passed, {source});
    }
    const Ints order = parts[0].rows.is_sequence_first ? Ints{1, 0, 2} : iota(3);
    const Shape shape{heads_.q.batch, heads_.q.length, b_.type(source).dim(-1)};
    const ValueId x = b_.transpose(reshape_nominally(b_, source, permuted(shape, order)), order);
    const ScoreBias& bias = bias_for(attention, x, x);
    return {b_.op("com.microsoft.Attention", {x, b_.concat(weights, 1), b_.concat(biases, 0), bias.values},
                  attributes(scale, heads_.q.count)),
            bias.row_factors,
            {x}};
  }

  /// Replaces the last view of the result that takes at most one transposition.
  void put_in_place(ValueId result, const Fused& fused) {
    const Heads heads{heads_.q.batch, heads_.q.count, heads_.q.length, heads_.v.width};
    const Shape by_row = permuted(heads.shape(), heads_first);
    const bool is_apart = b_.type(fused.y).rank() == 4;
    ValueId y = is_apart ? fused.y : reshape_nominally(b_, fused.y, by_row);
    if (fused.row_factors != no_value)
      y = b_.mul(y, is_apart ? fused.row_factors : b_.transpose(fused.row_factors, heads_first));
    const auto views = views_of_result(graph_, result, heads);
    for (auto last = views.rbegin(); last != views.rend(); ++last) {
      for (const Ints& order : {iota(4), Ints{1, 0, 2, 3}, heads_first}) {
        if (!last->second.reads_as(StridedView(by_row).transposed(order))) continue;
        for (auto passed = last + 1; passed != views.rend(); ++passed)
          answer_shape_readers(b_, passed->first, fused.sources);
        return replace_nominally(b_, last->first, b_.transpose(y, is_apart ? permuted(heads_first, order) : order));
      }
    }
    throw IllFormed("the result has another count of elements");
  }

  static inline const Ints heads_first{0, 2, 1, 3};

  Builder& b_;
  const Graph& graph_;
  bool is_contrib_, is_causal_ = false;
  AttentionHeads heads_{};
  std::map<std::string, ScoreBias> biases_;
  std::map<ValueId, ValueId> lengths_, repeated_;  ///< By the bias that they go with.
};

/// In the graph's order, so that what is prepared for one can serve those after it. Any that the form does not fit
/// stays as it is.
void fuse_all(Builder& b, const std::vector<Attention>& attentions, Form form, bool is_contrib) {
  std::vector<NodeId> order{attentions[0].nodes[0]};
  if (attentions.size() > 1) order = b.graph().sorted();
  Fuser fuser(b, is_contrib);
  int fused = 0;
  for (const NodeId id : order) {
    if (std::ranges::none_of(attentions, [&](const Attention& each) { return each.nodes[0] == id; })) continue;
    try {
      const std::optional<Attention> attention = attention_at(b.graph(), id);  // An earlier one may be its operand.
      require(attention.has_value(), "it is no attention any more");
      fuser.fuse(*attention, form);
      ++fused;
    } catch (const IllFormed&) {
      if (attentions.size() == 1) throw;
    }
  }
  require(fused > 0, "the form fits none");
}

/// The layers that share a mask are one site, because preparing the mask can cost more than one of them gains.
Rule fusing(const char* name, bool is_contrib, const char* summary) {
  const auto match = [=](const Graph& graph, NodeId root, Sites& sites) {
    const auto first = attention_at(graph, root);
    if (!first || (!is_contrib && graph.opset() < find_op("Attention")->since)) return;
    const std::vector<Attention> attentions = with_same_masks(graph, *first);
    if (attentions[0].nodes[0] != root) return;
    std::vector<NodeId> nodes;
    for (const Attention& each : attentions) nodes.insert(nodes.end(), each.nodes.begin(), each.nodes.end());
    const auto offer = [&](Form form, const char* variant) {
      sites.push_back({nodes, [=](Builder& b) { fuse_all(b, attentions, form, is_contrib); }, variant});
    };
    offer(Form::rows, "");
    offer(Form::cached, "cached");
    if (repeated_heads(graph, first->k)) offer(Form::grouped, "grouped");
    if (is_causal(graph, *first)) offer(Form::causal, "causal");
    if (is_contrib) offer(Form::packed, "packed");
  };
  Rule rule = make_rule(name, Phase::tuned, Domain::reals, {"MatMul"}, match, sample_attention, summary);
  rule.writes_contrib = is_contrib;
  rule.fuses = true;
  return rule;
}

}  // namespace

Rules fuse_attention_rules() {
  return {fusing("fuse-attention", false,
                 "Replaces the two products and the Softmax of an attention with ONNX's Attention, so that one kernel "
                 "does all three."),
          fusing("contrib-attention", true,
                 "Replaces an attention, with its projections if it can, by an operator of com.microsoft, which takes "
                 "fewer kernels and no copies of the heads.")};
}

}  // namespace equigraph
