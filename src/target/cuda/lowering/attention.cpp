// Attention, as two products around a softmax.

#include <cmath>

#include "target/cuda/lowering/product.h"

namespace equigraph::cuda {
namespace {

/// [batch, length, heads × width] or [batch, heads, length, width], seen as [batch, groups, heads in one, length,
/// width].
Stack by_head(const Operand& x, std::int64_t heads, std::int64_t groups, bool transposed) {
  const bool is_packed = x.rank() == 3;
  require(is_packed ? x.dims[2] % heads == 0 : x.rank() == 4 && x.dims[1] == heads, "the heads do not fit");
  const std::int64_t length = x.dims.end()[-2], width = x.dims.back() / (is_packed ? heads : 1);
  Stack stack(x, {x.dims[0], groups, heads / groups, length, width}, transposed);
  if (is_packed) stack.strides = {stack.strides[0], heads / groups * width, width, x.dims[2], 1};
  return stack;
}

Operand masked(Site& site, const Operand& scores, const Operand& mask) {
  require(mask.rank() > 0 && mask.dims.back() == scores.dims.back(), "the mask does not span the keys");
  if (mask.dtype != DataType::boolean) return map(site, Formula::add, {scores, mask}, float_type({scores, mask}));
  return map(site, Formula::select, {mask, scores, site.constant(Tensor::scalar(scores.dtype, -INFINITY))},
             scores.dtype);
}

/// Whether each query sees each key.
Operand causal_mask(Site& site, std::int64_t queries, std::int64_t keys) {
  Ints sees(queries * keys);
  for (std::int64_t i = 0; i < queries * keys; ++i) sees[i] = i % keys <= i / keys;
  return site.constant(Tensor::of(DataType::boolean, {queries, keys}, sees));
}

/// Where an operator has what this lowering reads.
struct Names {
  const char *query_heads, *key_heads, *causal;
  std::size_t mask_slot, lengths_slot = SIZE_MAX;
};

/// What the runtime adds to the scores of the keys beyond each sequence's length.
Operand beyond_lengths(Site& site, const Operand& lengths, const Operand& scores) {
  require(lengths.dims == Ints{scores.dims[0]} && site.attribute("mask_filter_value", -10000.0F) == -10000,
          "only a length for each sequence is covered");
  const std::int64_t keys = scores.dims[3];
  const Operand places = site.constant(Tensor::of(lengths.dtype, {keys}, iota(keys)));
  const Operand is_within =
      map(site, Formula::less, {places, lengths.reshaped({scores.dims[0], 1, 1, 1})}, DataType::boolean);
  const auto number = [&](double value) { return site.constant(Tensor::scalar(scores.dtype, value)); };
  return map(site, Formula::select, {is_within, number(0), number(-10000)}, scores.dtype);
}

Operands attention(Site& site, const Names& names, const Operands& operands) {
  const Operand &q = operands.at(0), &k = operands.at(1), &v = operands.at(2), mask = site.optional(names.mask_slot);
  for (std::size_t slot = 3; slot < site.inputs().size(); ++slot)
    require(slot == names.mask_slot || slot == names.lengths_slot || !site.optional(slot),
            "a cache or a bias is not covered");
  require(site.attribute("softcap", 0.0F) == 0, "a cap on the scores is not covered");
  const auto count = [&](const Operand& x, const char* name) {
    return x.rank() == 4 ? x.dims[1] : site.integer(name, 0);
  };
  const std::int64_t heads = count(q, names.query_heads), groups = count(k, names.key_heads);
  require(groups > 0 && heads % groups == 0 && q.count() > 0 && k.count() > 0, "it is empty, or the heads do not fit");

  const Stack queries = by_head(q, heads, groups, false);
  const float stated = site.attribute("scale", 0.0F);
  const float scale = stated != 0 ? stated : 1 / std::sqrt(static_cast<float>(queries.columns()));
  const Operand grouped = multiply(site, queries, by_head(k, groups, groups, true), scale);
  const std::int64_t batch = grouped.dims[0], length = grouped.dims[3], keys = grouped.dims[4];
  Operand scores = grouped.reshaped({batch, heads, length, keys});
  if (mask) scores = masked(site, scores, mask);
  if (const Operand lengths = site.optional(names.lengths_slot))
    scores = masked(site, scores, beyond_lengths(site, lengths, scores));
  if (site.integer(names.causal, 0) != 0) scores = masked(site, scores, causal_mask(site, length, keys));
  const Operand shares = site.allocate(scores.dtype, grouped.dims);
  site.launch(Softmax{false, scores.dtype, narrow(shares.count() / keys), narrow(keys), 1, true}, {shares, scores});

  const Operand y = multiply(site, {shares, shares.dims, false}, by_head(v, groups, groups, false), 1);
  const std::int64_t width = y.dims.back();
  if (q.rank() == 4) return {y.reshaped({batch, heads, length, width})};
  const Ints strides = dense::strides_of({batch, heads, length, width}), swap{0, 2, 1, 3};
  return {copy_view(site, y, {batch, length, heads, width}, permuted(strides, swap))
              .reshaped({batch, length, heads * width})};
}

/// One product gives the queries, the keys and the values side by side.
Operands packed_attention(Site& site) {
  const Operand &x = site.input(), &weight = site.input(1);
  require(x.rank() == 3 && weight.rank() == 2 && site.integer("do_rotary", 0) == 0 &&
              !site.node().attributes.contains("qkv_hidden_sizes"),
          "only equal projections with no rotation are covered");
  Operand all = multiply(site, {x, x.dims, false}, {weight, weight.dims, false}, 1);
  all = map(site, Formula::add, {all, site.input(2)}, all.dtype);
  const Ints dims{x.dims[0], x.dims[1], weight.dims[1] / 3};
  Operands parts;
  for (const std::int64_t part : {0, 1, 2})
    parts.push_back(copy_view(site, all, dims, dense::strides_of(all.dims), part * dims[2]));
  return attention(site, {"num_heads", "num_heads", "unidirectional", 5}, parts);
}

}  // namespace

Lowerings attention_lowerings() {
  const auto plain = [](Names names) -> Lowering {
    return [=](Site& site) { return attention(site, names, site.inputs()); };
  };
  return {
      {"Attention", plain({"q_num_heads", "kv_num_heads", "is_causal", 3})},
      {"com.microsoft.MultiHeadAttention", plain({"num_heads", "num_heads", "unidirectional", 5, 4})},
      {"com.microsoft.Attention", packed_attention},
  };
}

}  // namespace equigraph::cuda
