#include "ops/op.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/fourier.h"
#include "ops/integer.h"
#include "ops/spelling.h"
#include "ops/upsampling.h"
#include "support/fail.h"

namespace equigraph {

const std::vector<Op>& all_ops() {
  static const std::vector<Op> ops = [] {
    std::vector<Op> all;
    for (const auto family : {elementwise_ops, layout_ops, indexing_ops, window_ops, product_ops, reduction_ops,
                              upsampling_ops, integer_ops, fused_ops, attention_ops, fourier_ops}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    return all;
  }();
  return ops;
}

const Op* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Op*> index;
    for (const Op& op : all_ops()) index[op.name] = &op;
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

Call make_call(const Op& op, std::vector<Type> inputs, Attributes attributes, const Setting& setting) {
  if (setting.opset < op.since) fail<IllFormed>("{} needs opset {}", op.name, op.since);
  if (std::ssize(inputs) < op.min_inputs || std::ssize(inputs) > op.max_inputs) {
    fail<IllFormed>("{} does not take {} inputs", op.name, inputs.size());
  }
  for (const Type& type : inputs) require(type.has_shape && is_computable(type.dtype), "an operand's type is unknown");
  for (const auto& [name, value] : attributes) {
    if (std::ranges::find(op.attributes, name, &AttributeSpec::name) == op.attributes.end()) {
      fail<IllFormed>("{} has no attribute '{}'", op.name, name);
    }
  }
  for (const AttributeSpec& spec : op.attributes) {
    if (spec.fallback) attributes.emplace(spec.name, *spec.fallback);
  }
  Call call{&op, std::move(attributes), std::move(inputs), {}};
  op.infer(call, setting);
  for (const AttributeSpec& spec : op.attributes) {
    if (setting.opset < spec.since && !is_implied(spec, call.attributes)) {
      fail<IllFormed>("{}'s attribute '{}' needs opset {}", op.name, spec.name, spec.since);
    }
  }
  for (const Type& result : call.results) {
    for (const Dim& dim : result.shape) require(!dim.is_static() || dim.size() >= 0, "an extent is negative");
  }
  return call;
}

double effort_of(const Call& call) {
  constexpr double per_scratch_element = 64;
  const Op& op = *call.op;
  const double arithmetic = op.work ? op.work(call) * static_cast<double>(product(call.results[0].shape).size()) : 0;
  return arithmetic + (op.scratch ? per_scratch_element * op.scratch(call) : 0);
}

void require(bool condition, const char* reason) {
  if (!condition) throw IllFormed(reason);
}

int normal_axis(std::int64_t axis, int rank) {
  require(-rank <= axis && axis < rank, "an axis is out of range");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints normal_axes(const Ints& axes, int rank) {
  Ints result;
  for (const std::int64_t axis : axes) result.push_back(normal_axis(axis, rank));
  std::ranges::sort(result);
  require(std::ranges::adjacent_find(result) == result.end(), "an axis is repeated");
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  auto shape = broadcast(a, b);
  if (!shape) fail<IllFormed>("{} and {} do not broadcast", to_text(a), to_text(b));
  return std::move(*shape);
}

Dim same_extent(const Dim& a, const Dim& b) {
  require(a == b || !a.is_static() || !b.is_static(), "extents that must agree differ");
  return simpler(a, b);
}

DataType same_dtype(std::span<const Type> types) {
  for (const Type& type : types) require(type.dtype == types[0].dtype, "the operands' element types differ");
  return types[0].dtype;
}

Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (std::size_t i = 0; i < perm.size(); ++i) result.at(perm[i]) = static_cast<std::int64_t>(i);
  return result;
}

Ints iota(std::int64_t count) {
  Ints result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

}  // namespace equigraph
