// How many launches the CUDA provider's attentions take. Each has one kernel for the whole formula, where the types,
// the lengths and the masks suit it, and else two products around a Softmax. Launches around those change layouts, add
// biases and append to caches.

#include <algorithm>

#include "target/static/cuda_provider.h"

namespace equigraph {
namespace {

constexpr int unfused = 3;
/// Heads of any other width get no fused kernel.
constexpr std::int64_t head_alignment = 8;

bool is_half(const RuntimeGraph& graph, ValueId x) { return bit_width(graph.type(x).dtype) == 16; }

/// The extent that is `from_back` axes from the end, or 1 if the rank is unknown.
std::int64_t extent_of(const RuntimeGraph& graph, ValueId x, std::size_t from_back) {
  const Ints extents = graph.extents(x);
  return extents.size() < from_back ? 1 : extents[extents.size() - from_back];
}

/// For the operators of com.microsoft. In float32 the fused kernel is used for long sequences alone, and only cuDNN's,
/// which the older provider does not use, takes a bias of any length.
bool gets_fused_kernel(bool is_half, std::int64_t head, std::int64_t queries, std::int64_t keys, bool has_bias,
                       bool is_older) {
  constexpr std::int64_t long_sequence = 256;
  const bool suits_bias = !has_bias || (is_half && !is_older) || queries % (is_half ? 8 : 16) == 0;
  return head % head_alignment == 0 && suits_bias && (is_half || std::max(queries, keys) >= long_sequence);
}

/// Flash attention deals long keys out to idle multiprocessors, and then joins the parts.
bool splits_keys(std::int64_t heads_in_all, std::int64_t queries, std::int64_t keys) {
  constexpr std::int64_t queries_of_a_block = 64, keys_of_a_block = 256, busy_blocks = 105;
  return keys > keys_of_a_block && heads_in_all * ((queries - 1) / queries_of_a_block + 1) < busy_blocks;
}

int multi_head_launches(const RuntimeGraph& graph, const Operation& attention, bool is_older) {
  const ValueId q = attention.input(), k = attention.input(1);
  const bool has_bias = attention.input(3) != no_value, is_packed = k == no_value;
  const int appends = attention.input(6) != no_value ? 2 : 0;
  const std::int64_t head = extent_of(graph, q, 1) / (is_packed ? 1 : attention.integer("num_heads", 1));
  const std::int64_t queries = extent_of(graph, q, is_packed ? 4 : 2);
  const bool has_lengths = graph.type(attention.input(4)).rank() == 1 && is_half(graph, q) && !is_older;
  const bool is_fused = (attention.input(4) == no_value || has_lengths) &&
                        gets_fused_kernel(is_half(graph, q), head, queries, extent_of(graph, k, 2),
                                          attention.input(5) != no_value, is_older);
  const bool has_keys_by_head = graph.type(k).rank() == 4;
  if (!is_fused) return (is_packed || has_keys_by_head ? 1 : 3) + appends + unfused + 1;
  if (is_packed) return 2;
  const int for_keys = !has_keys_by_head && (has_bias || attention.output(1) != no_value) ? 2 : 0;
  const bool is_split =
      is_older && is_half(graph, q) && attention.input(5) == no_value &&
      splits_keys(extent_of(graph, q, 3) * attention.integer("num_heads", 1), queries, extent_of(graph, k, 2));
  return (has_bias ? 1 : 0) + for_keys + appends + (is_split || has_lengths ? 2 : 1);
}

/// It projects its input first.
int packed_launches(const RuntimeGraph& graph, const Operation& attention, bool is_older) {
  const ValueId x = attention.input(), mask = attention.input(3);
  const std::int64_t head = extent_of(graph, attention.input(1), 1) / 3 / attention.integer("num_heads", 1);
  const std::int64_t length = extent_of(graph, x, 2);
  const bool has_lengths = graph.type(mask).rank() == 1 && is_half(graph, x) && !is_older;
  const bool has_cache = attention.outputs.size() > 1;
  const bool is_fused =
      (mask == no_value || has_lengths) && !has_cache &&
      gets_fused_kernel(is_half(graph, x), head, length, length, attention.input(5) != no_value, is_older);
  return 2 + (is_fused ? (has_lengths ? 2 : 1) : unfused + 1 + (has_cache ? 1 : 0));
}

int grouped_query_launches(const RuntimeGraph& graph, const Operation& attention) {
  const bool has_past = graph.elements(attention.input(3)) > 0;
  const int for_cache = has_past ? 6 : 4;
  return for_cache + (attention.input(10) != no_value ? unfused + 2 : has_past ? 2 : 1);
}

/// The fused kernels want the heads inside the sequence, and the products want them outside.
int standard_launches(const RuntimeGraph& graph, const Operation& attention, bool is_older) {
  constexpr std::int64_t mask_alignment = 4;
  const ValueId q = attention.input(), k = attention.input(1), mask = attention.input(3), past = attention.input(4);
  const bool is_by_head = graph.type(q).rank() == 4, has_mask = mask != no_value, has_past = past != no_value;
  const std::int64_t head = extent_of(graph, q, 1) / (is_by_head ? 1 : attention.integer("q_num_heads", 1));
  const std::int64_t keys = extent_of(graph, k, 2) + (has_past ? extent_of(graph, past, 2) : 0);
  const bool is_grouped = extent_of(graph, q, is_by_head ? 3 : 1) != extent_of(graph, k, is_by_head ? 3 : 1);
  const int common = (graph.type(mask).dtype == DataType::boolean ? 1 : 0) + (has_past ? (is_by_head ? 4 : 2) : 0);
  if (is_older && has_past && !is_grouped && !is_half(graph, q)) return common + unfused + (is_by_head ? -2 : 4);
  if (head % head_alignment != 0 || (has_mask && keys % mask_alignment != 0) || (is_grouped && !is_half(graph, q)))
    return common + unfused + (is_by_head ? 0 : has_past ? 2 : 4);
  const int for_mask = has_mask ? (is_grouped ? 2 : 0) + (is_older ? 0 : 1) : has_past && is_half(graph, q) ? 1 : 0;
  return common + for_mask + (is_by_head ? 3 : 1);
}

}  // namespace

std::optional<int> attention_launches(const RuntimeGraph& graph, const Operation& operation, KnownProvider provider) {
  const bool is_older = provider == KnownProvider::older_cuda;
  if (operation.type == "Attention") return standard_launches(graph, operation, is_older);
  if (operation.type == "com.microsoft.Attention") return packed_launches(graph, operation, is_older);
  if (operation.type == "com.microsoft.MultiHeadAttention") return multi_head_launches(graph, operation, is_older);
  if (operation.type == "com.microsoft.GroupQueryAttention") return grouped_query_launches(graph, operation);
  return std::nullopt;
}

}  // namespace equigraph
