#include "onnx/vendor_types.h"

#include <map>

#include "ops/numeric.h"
#include "ops/op.h"

namespace equigraph {
namespace {

using Types = std::vector<Type>;

/// A node with its operands' types.
struct Operands {
  const Graph& graph;
  const Node& node;

  bool has(std::size_t slot) const { return node.input(slot) != no_value; }
  /// The operand has a known type, and `rank` if that is given.
  const Type& at(std::size_t slot, std::optional<int> rank = {}) const {
    require(has(slot), "an operand is omitted");
    const Type& type = graph[node.input(slot)].type;
    require(type.is_known() && type.rank() == rank.value_or(type.rank()), "an operand's type is not modelled");
    return type;
  }
  std::int64_t integer(std::string_view name, std::int64_t fallback) const {
    return node.attributes.contains(name) ? node.attributes.integer(name) : fallback;
  }
};

Type with_width(Type type, const Dim& width) {
  require(type.rank() > 0, "a scalar has no last axis");
  type.shape.back() = width;
  return type;
}

Shape product_shape(const Shape& a, const Shape& b) {
  constexpr int any_opset = 17;
  return make_call(*find_op("MatMul"), {{DataType::f32, a}, {DataType::f32, b}}, {}, {any_opset}).results[0].shape;
}

Types same_as_first(const Operands& x) { return {x.at(0)}; }

/// The fourth output is the sum that was normalized. Runtimes leave the statistics between unset.
Types skip_norm(const Operands& x) { return {x.at(0), Type::unknown(), Type::unknown(), x.at(0)}; }

Types fused_product(const Operands& x) {
  require(x.integer("transBatchA", 0) == 0 && x.integer("transBatchB", 0) == 0, "moved batch axes are not modelled");
  const auto operand = [&](std::size_t slot, std::string_view flag) {
    Shape shape = x.at(slot).shape;
    if (shape.size() >= 2 && x.integer(flag, 0) != 0) std::swap(shape.back(), shape.end()[-2]);
    return shape;
  };
  return {{x.at(0).dtype, product_shape(operand(0, "transA"), operand(1, "transB"))}};
}

/// A product of integers whose result has the type of the scale in the third slot.
Types scaled_product(const Operands& x) { return {{x.at(2).dtype, product_shape(x.at(0).shape, x.at(1).shape)}}; }

Types packed_product(const Operands& x) { return {with_width(x.at(0), x.node.attributes.integer("N"))}; }

/// Attention with its projections: one weight gives the queries, the keys and the values.
Types projecting_attention(const Operands& x) {
  const auto* widths = x.node.attributes.get_if<Ints>("qkv_hidden_sizes");
  require(!widths || widths->size() == 3, "there are not three widths");
  Type result = with_width(x.at(0, 3), widths ? Dim(widths->back()) : x.at(1, 2).dim(1).floor_divide(3));
  if (x.node.op_type == "QAttention") result.dtype = x.at(2).dtype;
  return {result};
}

Types multi_head_attention(const Operands& x) {
  const Type& values = x.at(2);
  require(values.rank() == 3 || values.rank() == 4, "packed values are not modelled");
  return {with_width(x.at(0, 3), values.rank() == 3 ? values.dim(2) : values.dim(1) * values.dim(3))};
}

/// Without keys, the first operand holds the heads of the queries, the keys and the values.
Types grouped_query_attention(const Operands& x) {
  const std::int64_t heads = x.node.attributes.integer("num_heads"), shared = x.node.attributes.integer("kv_num_heads");
  require(heads > 0 && shared > 0 && heads <= INT32_MAX && shared <= INT32_MAX, "a count of heads is out of range");
  const Type& queries = x.at(0, 3);
  const Dim head = queries.dim(2).floor_divide(x.has(1) ? heads : heads + 2 * shared);
  // The cache may grow, or be a buffer that is written in place.
  const Type cache{x.has(3) ? x.at(3).dtype : queries.dtype,
                   {queries.dim(0), shared, Dim::unknown(), x.has(3) ? x.at(3, 4).dim(3) : head}};
  return {with_width(queries, head * heads), cache};
}

Types embedding_norm(const Operands& x) {
  const Type &ids = x.at(0, 2), &table = x.at(2, 2);
  const Type rows{table.dtype, {ids.dim(0), ids.dim(1), table.dim(1)}};
  return {rows, {DataType::i32, {ids.dim(0)}}, rows};
}

Types quantized(const Operands& x) { return {{x.has(2) ? x.at(2).dtype : DataType::u8, x.at(0).shape}}; }
Types dequantized(const Operands& x) { return {{x.at(1).dtype, x.at(0).shape}}; }
Types quantized_pair(const Operands& x) { return {{x.at(0).dtype, broadcast_shapes(x.at(0).shape, x.at(3).shape)}}; }

Types quantized_global_pool(const Operands& x) {
  Type type = x.at(0);
  require(type.rank() > 2, "there is no axis to pool");
  std::fill_n(type.shape.begin() + (x.integer("channels_last", 0) != 0 ? 1 : 2), type.rank() - 2, 1);
  return {type};
}

/// The result's scale and zero point come first. Each part is followed by its own.
Types quantized_concat(const Operands& x) {
  Type type = x.at(2);
  const int joined = normal_axis(x.node.attributes.integer("axis"), type.rank());
  for (std::size_t slot = 5; slot < x.node.inputs.size(); slot += 3)
    type.shape[joined] = type.dim(joined) + x.at(slot, type.rank()).dim(joined);
  return {type};
}

/// Without a zero point for it, the result is not quantized.
Types quantized_gemm(const Operands& x) {
  const Dim &rows = x.at(0, 2).dim(x.integer("transA", 0) != 0 ? 1 : 0),
            &columns = x.at(3, 2).dim(x.integer("transB", 0) != 0 ? 0 : 1);
  return {{x.has(8) ? x.at(8).dtype : DataType::f32, {rows, columns}}};
}

/// Bytes hold several elements each; the 4-bit types hold one.
Types quantized_gather(const Operands& x) {
  Type table = x.at(0);
  const std::int64_t bits = x.integer("bits", 4);
  require(bits > 0 && bits <= 8 && table.rank() > 0, "this packing is not modelled");
  if (table.dtype == DataType::u8) table.shape.back() = table.dim(-1) * (8 / bits);
  table.dtype = x.at(2).dtype;
  return {take_type(table, x.at(1), normal_axis(x.integer("gather_axis", 0), table.rank()))};
}

/// Its weights are [directions, inputs, 4 × hidden].
Types quantized_lstm(const Operands& x) {
  const Type& steps = x.at(0, 3);
  const Dim &directions = x.at(1, 3).dim(0), hidden = x.node.attributes.integer("hidden_size");
  const Type state{steps.dtype, {directions, steps.dim(1), hidden}};
  return {{steps.dtype, {steps.dim(0), directions, steps.dim(1), hidden}}, state, state};
}

/// [batch, frame, frequency, real and imaginary part].
Types spectrogram(const Operands& x) {
  const auto number = [&](std::size_t slot) {
    const auto ints = x.has(slot) ? known_ints(x.graph[x.node.input(slot)]) : std::nullopt;
    return ints && ints->size() == 1 ? ints->front() : 0;
  };
  const Type& signal = x.at(0);
  const Dim length = x.has(2) ? x.at(2, 1).dim(0) : number(3);
  require(signal.rank() >= 2 && number(1) > 0 && length.is_static() && length.size() > 0, "the frames are not known");
  const Dim frequencies = x.integer("onesided", 1) != 0 ? length.floor_divide(2) + 1 : length;
  return {{signal.dtype, {signal.dim(0), Dim::unknown(), frequencies, 2}}};
}

}  // namespace

std::vector<Type> vendor_types(const Graph& graph, const Node& node) {
  static const std::map<std::string, Types (*)(const Operands&)> contributed{
      {"Attention", projecting_attention},
      {"BiasGelu", same_as_first},
      {"DequantizeLinear", dequantized},
      {"DynamicQuantizeLSTM", quantized_lstm},
      {"DynamicQuantizeMatMul", scaled_product},
      {"EmbedLayerNormalization", embedding_norm},
      {"FastGelu", same_as_first},
      {"FusedMatMul", fused_product},
      {"GatherBlockQuantized", quantized_gather},
      {"Gelu", same_as_first},
      {"GroupNorm", same_as_first},
      {"GroupQueryAttention", grouped_query_attention},
      {"MatMulBnb4", packed_product},
      {"MatMulIntegerToFloat", scaled_product},
      {"MatMulNBits", packed_product},
      {"MultiHeadAttention", multi_head_attention},
      {"QAttention", projecting_attention},
      {"QGemm", quantized_gemm},
      {"QLinearAdd", quantized_pair},
      {"QLinearConcat", quantized_concat},
      {"QLinearGlobalAveragePool", quantized_global_pool},
      {"QLinearLeakyRelu", same_as_first},
      {"QLinearMul", quantized_pair},
      {"QLinearSigmoid", same_as_first},
      {"QLinearSoftmax", same_as_first},
      {"QuantizeLinear", quantized},
      {"QuickGelu", same_as_first},
      {"RotaryEmbedding", same_as_first},
      {"SkipLayerNormalization", skip_norm},
      {"SkipSimplifiedLayerNormalization", skip_norm},
  };
  const Operands x{graph, node};
  // ONNX's own inference gives up on a signal of dynamic length.
  if (node.domain.empty() && node.op_type == "STFT") return spectrogram(x);
  // The runtime also has these two in ONNX's domain, in every opset.
  if (node.domain.empty() && node.op_type == "SimplifiedLayerNormalization") return {{x.at(1).dtype, x.at(0).shape}};
  if (node.domain.empty() && node.op_type == "LayerNormalization" && x.has(1) && graph.opset() < 17)
    return {{x.at(1).dtype, x.at(0).shape}};
  const auto found = node.domain == "com.microsoft" ? contributed.find(node.op_type) : contributed.end();
  return found == contributed.end() ? Types{} : found->second(x);
}

}  // namespace equigraph
