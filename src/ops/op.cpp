#include "ops/op.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/spelling.h"
#include "support/fail.h"

namespace equigraph {
namespace {

const std::map<std::string_view, Facts>& all_outlines() {
  static const auto table = outlines();
  return table;
}

/// Adds the facts that an operator's kind implies, and those of its outline.
void complete_facts(Op& op) {
  Facts& facts = op.facts;
  if (only_moves(&op)) {
    facts.traits.push_back(Trait::passes_on);
    if (facts.magnitude == MagnitudeLaw::other) facts.magnitude = MagnitudeLaw::copy;
  }
  const auto found = all_outlines().find(op.name);
  if (found == all_outlines().end()) return;
  const Facts& more = found->second;
  facts.traits.insert(facts.traits.end(), more.traits.begin(), more.traits.end());
  facts.roles.insert(more.roles.begin(), more.roles.end());
  facts.types_since.bfloat16 = std::max(facts.types_since.bfloat16, more.types_since.bfloat16);
  if (!facts.outline) facts.outline = more.outline;
}

std::vector<Type> outlined_results(const Call& call, std::size_t count) {
  const Op& op = *call.op;
  std::vector<Value> values(call.inputs.size());
  SpelledCall operands{{}, call.attributes};
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i].type = call.inputs[i];
    operands.values.resize(op.slots.empty() ? i : op.slots[i]);
    operands.values.push_back(&values[i]);
  }
  const std::vector<Type> types = op.facts.outline(operands);
  std::vector<Type> results;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t slot = i < op.result_slots.size() ? op.result_slots[i] : i;
    require(slot < types.size() && types[slot].is_known(), "optional outputs are asked for");
    results.push_back(types[slot]);
  }
  return results;
}

}  // namespace

const std::vector<Op>& all_ops() {
  static const std::vector<Op> ops = [] {
    std::vector<Op> all;
    for (const auto family :
         {elementwise_ops, layout_ops, indexing_ops, window_ops, product_ops, reduction_ops, upsampling_ops,
          quantized_ops, fused_ops, attention_ops, fourier_ops, einsum_ops, recurrent_ops}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    std::ranges::for_each(all, complete_facts);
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

const Facts* find_facts(std::string_view name) {
  if (const Op* op = find_op(name)) return &op->facts;
  const auto found = all_outlines().find(name);
  return found == all_outlines().end() ? nullptr : &found->second;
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
  if (call.results.empty()) call.results = outlined_results(call, std::max<std::size_t>(setting.output_count, 1));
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
