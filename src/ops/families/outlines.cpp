// The operators of which we know facts and no meaning, or a meaning for only some of their forms.

#include <algorithm>
#include <map>

#include "ops/op.h"

namespace equigraph {
namespace {

using Types = std::vector<Type>;

Type with_width(Type type, const Dim& width) {
  require(type.rank() > 0, "a scalar has no last axis");
  type.shape.back() = width;
  return type;
}

Shape product_shape(const Shape& a, const Shape& b) {
  constexpr int any_opset = 17;
  return make_call(*find_op("MatMul"), {{DataType::f32, a}, {DataType::f32, b}}, {}, {any_opset}).results[0].shape;
}

Types same_as_first(const SpelledCall& x) { return {x.at(0)}; }

Types typed_like_scale(const SpelledCall& x) { return {{x.at(1).dtype, x.at(0).shape}}; }

/// The fourth output is the sum that was normalized. Runtimes leave the statistics between unset.
Types skip_norm(const SpelledCall& x) { return {x.at(0), Type::unknown(), Type::unknown(), x.at(0)}; }

Types fused_product(const SpelledCall& x) {
  require(x.integer("transBatchA", 0) == 0 && x.integer("transBatchB", 0) == 0, "moved batch axes are not modelled");
  const auto operand = [&](std::size_t slot, std::string_view flag) {
    Shape shape = x.at(slot).shape;
    if (shape.size() >= 2 && x.integer(flag, 0) != 0) std::swap(shape.back(), shape.end()[-2]);
    return shape;
  };
  return {{x.at(0).dtype, product_shape(operand(0, "transA"), operand(1, "transB"))}};
}

/// A product of integers whose result has the type of the scale in the third slot.
Types scaled_product(const SpelledCall& x) { return {{x.at(2).dtype, product_shape(x.at(0).shape, x.at(1).shape)}}; }

Types packed_product(const SpelledCall& x) { return {with_width(x.at(0), x.attributes.integer("N"))}; }

/// Attention with its projections: one weight gives the queries, the keys and the values.
Types projecting_attention(const SpelledCall& x) {
  const auto* widths = x.attributes.get_if<Ints>("qkv_hidden_sizes");
  require(!widths || widths->size() == 3, "there are not three widths");
  return {with_width(x.at(0, 3), widths ? Dim(widths->back()) : x.at(1, 2).dim(1).floor_divide(3))};
}

Types quantized_attention(const SpelledCall& x) { return {{x.at(2).dtype, projecting_attention(x)[0].shape}}; }

Types multi_head_attention(const SpelledCall& x) {
  const Type& values = x.at(2);
  require(values.rank() == 3 || values.rank() == 4, "packed values are not modelled");
  return {with_width(x.at(0, 3), values.rank() == 3 ? values.dim(2) : values.dim(1) * values.dim(3))};
}

/// Without keys, the first operand holds the heads of the queries, the keys and the values.
Types grouped_query_attention(const SpelledCall& x) {
  const std::int64_t heads = x.attributes.integer("num_heads"), shared = x.attributes.integer("kv_num_heads");
  require(heads > 0 && shared > 0 && heads <= INT32_MAX && shared <= INT32_MAX, "a count of heads is out of range");
  const Type& queries = x.at(0, 3);
  const Dim head = queries.dim(2).floor_divide(x.has(1) ? heads : heads + 2 * shared);
  // The cache may grow, or be a buffer that is written in place.
  const Type cache{x.has(3) ? x.at(3).dtype : queries.dtype,
                   {queries.dim(0), shared, Dim::unknown(), x.has(3) ? x.at(3, 4).dim(3) : head}};
  return {with_width(queries, head * heads), cache};
}

Types embedding_norm(const SpelledCall& x) {
  const Type &ids = x.at(0, 2), &table = x.at(2, 2);
  const Type rows{table.dtype, {ids.dim(0), ids.dim(1), table.dim(1)}};
  return {rows, {DataType::i32, {ids.dim(0)}}, rows};
}

Types quantized_result(const SpelledCall& x) { return {{x.has(2) ? x.at(2).dtype : DataType::u8, x.at(0).shape}}; }

Types quantized_global_pool(const SpelledCall& x) {
  Type type = x.at(0);
  require(type.rank() > 2, "there is no axis to pool");
  std::fill_n(type.shape.begin() + (x.integer("channels_last", 0) != 0 ? 1 : 2), type.rank() - 2, 1);
  return {type};
}

/// The result's scale and zero point come first. Each part is followed by its own.
Types quantized_concat(const SpelledCall& x) {
  Type type = x.at(2);
  const int joined = normal_axis(x.attributes.integer("axis"), type.rank());
  for (std::size_t slot = 5; slot < x.values.size(); slot += 3)
    type.shape[joined] = type.dim(joined) + x.at(slot, type.rank()).dim(joined);
  return {type};
}

/// Without a zero point for it, the result is not quantized.
Types quantized_gemm(const SpelledCall& x) {
  const Dim &rows = x.at(0, 2).dim(x.integer("transA", 0) != 0 ? 1 : 0),
            &columns = x.at(3, 2).dim(x.integer("transB", 0) != 0 ? 0 : 1);
  return {{x.has(8) ? x.at(8).dtype : DataType::f32, {rows, columns}}};
}

/// Bytes hold several elements each; the 4-bit types hold one.
Types quantized_gather(const SpelledCall& x) {
  Type table = x.at(0);
  const std::int64_t bits = x.integer("bits", 4);
  require(bits > 0 && bits <= 8 && table.rank() > 0, "this packing is not modelled");
  if (table.dtype == DataType::u8) table.shape.back() = table.dim(-1) * (8 / bits);
  table.dtype = x.at(2).dtype;
  return {take_type(table, x.at(1), normal_axis(x.integer("gather_axis", 0), table.rank()))};
}

/// Its weights are [directions, inputs, 4 × hidden].
Types quantized_lstm(const SpelledCall& x) {
  const Type& steps = x.at(0, 3);
  const Dim &directions = x.at(1, 3).dim(0), hidden = x.attributes.integer("hidden_size");
  const Type state{steps.dtype, {directions, steps.dim(1), hidden}};
  return {{steps.dtype, {steps.dim(0), directions, steps.dim(1), hidden}}, state, state};
}

}  // namespace

std::map<std::string_view, Facts> outlines() {
  using enum Trait;
  using enum OperandRole;
  const auto typed = [](Types (*outline)(const SpelledCall&), std::vector<Trait> traits = {},
                        std::map<std::size_t, OperandRole> roles = {}) {
    return Facts{.traits = std::move(traits), .roles = std::move(roles), .outline = outline};
  };
  const std::vector<std::pair<Facts, std::vector<std::string_view>>> table{
      {{{extents_only, steady}}, {"Shape", "Size"}},
      {{{step}}, {"Hardmax", "OneHot", "Range", "Shrink"}},
      {{{step, pointwise}}, {"Round", "Sign"}},
      {{{pointwise}}, {"Celu", "Selu", "Softsign", "Swish"}},
      {{{narrow_domain}}, {"Acos", "Acosh", "Asin", "Atanh"}},
      {{{passes_on}}, {"Tile"}},
      {{{filters}}, {"DeformConv", "DFT"}},
      {{{picks}}, {"ArgMax", "ArgMin"}},
      {{{picks}, {{1, size}}}, {"TopK"}},
      {{{picks, selects}}, {"NonMaxSuppression"}},
      {{{selects}}, {"Compress", "NonZero"}},
      {{{}, {{1, size}}}, {"Upsample"}},
      {{{may_train}}, {"Dropout"}},
      {{{Trait::random}},
       {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}},
      {{{branches}}, {"If"}},
      {{{repeats}}, {"Loop", "Scan"}},
      {{{saturates}}, {"Softmax"}},
      {{{refuses_empty}}, {"Attention", "RotaryEmbedding"}},
      {{{inexact}}, {"RMSNormalization"}},
      {{.roles = {{2, offset}}, .types_since = {.bfloat16 = 22}}, {"InstanceNormalization"}},
      // The runtime has these two in ONNX's domain, in every opset.
      {typed(typed_like_scale, {inexact}, {{2, offset}}), {"LayerNormalization"}},
      {typed(typed_like_scale), {"SimplifiedLayerNormalization"}},

      {typed(same_as_first),
       {"com.microsoft.BiasGelu", "com.microsoft.FastGelu", "com.microsoft.Gelu", "com.microsoft.GroupNorm",
        "com.microsoft.QuickGelu"}},
      {typed(skip_norm, {}, {{3, offset}}),
       {"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"}},
      {typed(embedding_norm), {"com.microsoft.EmbedLayerNormalization"}},
      {typed(fused_product), {"com.microsoft.FusedMatMul"}},
      {typed(packed_product), {"com.microsoft.MatMulBnb4"}},
      {typed(packed_product, {quantized}), {"com.microsoft.MatMulNBits"}},
      {typed(same_as_first, {refuses_empty}), {"com.microsoft.RotaryEmbedding"}},
      {typed(projecting_attention, {refuses_empty}), {"com.microsoft.Attention"}},
      {typed(multi_head_attention, {refuses_empty}), {"com.microsoft.MultiHeadAttention"}},
      {typed(grouped_query_attention, {refuses_empty}, {{5, last_position}, {6, total_length}}),
       {"com.microsoft.GroupQueryAttention"}},
      {typed(quantized_attention), {"com.microsoft.QAttention"}},
      {typed(quantized_result, {quantized, quantizes}), {"com.microsoft.QuantizeLinear"}},
      {typed(typed_like_scale, {quantized, dequantizes}), {"com.microsoft.DequantizeLinear"}},
      {typed(scaled_product), {"com.microsoft.MatMulIntegerToFloat"}},
      {typed(scaled_product, {quantized}), {"com.microsoft.DynamicQuantizeMatMul"}},
      {typed(quantized_lstm, {quantized}, {{4, lengths}, {5, state}, {6, state}}),
       {"com.microsoft.DynamicQuantizeLSTM"}},
      {typed(quantized_gather, {quantized}, {{1, OperandRole::index}}), {"com.microsoft.GatherBlockQuantized"}},
      {typed(quantized_gemm), {"com.microsoft.QGemm"}},
      {typed(quantized_concat, {quantized}), {"com.microsoft.QLinearConcat"}},
      {typed(quantized_global_pool, {quantized}), {"com.microsoft.QLinearGlobalAveragePool"}},
      {{{quantized}},
       {"com.microsoft.QLinearAveragePool", "com.microsoft.QLinearReduceMean", "com.microsoft.QLinearWhere"}},
      {{{quantized, filters}}, {"com.microsoft.QLinearConv"}},
      {{{filters, refuses_empty}, {{2, offset}}},
       {"com.microsoft.FusedConv", "com.microsoft.NhwcConv", "com.microsoft.NhwcFusedConv"}},
      // Of these we know only that they do nothing but compute.
      {{},
       {"com.microsoft.BiasAdd", "com.microsoft.BiasSoftmax", "com.microsoft.BiasSplitGelu",
        "com.microsoft.DecoderAttention", "com.microsoft.FusedGemm", "com.microsoft.GemmFastGelu",
        "com.microsoft.GemmFloat8", "com.microsoft.LongformerAttention", "com.microsoft.MatMulInteger16",
        "com.microsoft.PackedAttention", "com.microsoft.PackedMultiHeadAttention",
        "com.microsoft.QEmbedLayerNormalization", "com.microsoft.SkipGroupNorm", "com.microsoft.TransposeMatMul"}},
  };
  std::map<std::string_view, Facts> by_name;
  for (const auto& [facts, names] : table) {
    for (const std::string_view name : names) by_name.emplace(name, facts);
  }
  return by_name;
}

}  // namespace equigraph
