#include "ops/axis_flow.h"

#include <algorithm>

namespace equigraph {
namespace {

Ints axes_in(const Attribute& value) {
  return std::holds_alternative<Ints>(value) ? std::get<Ints>(value) : Ints{std::get<std::int64_t>(value)};
}

}  // namespace

OperandAxes from_first_operand(const Call& call, bool holds, std::int64_t own) {
  std::vector<int> axes(call.inputs.size(), whole);
  axes[0] = static_cast<int>(own);
  return holds ? OperandAxes(axes) : std::nullopt;
}

std::optional<int> broadcast_axis(const Call& call, std::size_t slot, int axis) {
  const Type &operand = call.inputs[slot], &result = call.results[0];
  const int own = axis + operand.rank() - result.rank();
  if (own < 0 || operand.dim(own) == 1) return whole;
  return operand.dim(own) == result.dim(axis) ? std::optional(own) : std::nullopt;
}

Op pointwise(Op op) {
  op.kind = OpKind::elementwise;
  op.carries = [](const Call& call, int axis) -> OperandAxes {
    std::vector<int> axes;
    for (std::size_t slot = 0; slot < call.inputs.size(); ++slot) {
      const auto own = broadcast_axis(call, slot, axis);
      if (!own) return std::nullopt;
      axes.push_back(*own);
    }
    return axes;
  };
  op.transposed = [](const Call& call, const Ints&) { return call.attributes; };
  return op;
}

Op along(std::string_view attribute, Op op) {
  op.carries = [attribute](const Call& call, int axis) -> OperandAxes {
    Ints others = iota(call.inputs[0].rank());
    const Ints worked = axes_in(call.attributes.find(attribute)->second);
    const auto is_worked = [&](std::int64_t each) { return std::ranges::count(worked, each) > 0; };
    if (call.results[0].rank() < call.inputs[0].rank()) std::erase_if(others, is_worked);
    if (is_worked(others[axis])) return std::nullopt;
    return std::vector(call.inputs.size(), static_cast<int>(others[axis]));
  };
  op.transposed = [attribute](const Call& call, const Ints& perm) -> std::optional<Attributes> {
    if (call.results[0].rank() < call.inputs[0].rank()) return std::nullopt;
    const Attribute& value = call.attributes.find(attribute)->second;
    const Ints moved = permuted(inverse(perm), axes_in(value));
    return call.attributes.with(std::string(attribute),
                                std::holds_alternative<Ints>(value) ? Attribute(moved) : moved[0]);
  };
  return op;
}

Op spatial(Op op) {
  op.carries = [](const Call& call, int axis) { return from_first_operand(call, axis < 2, axis); };
  return op;
}

}  // namespace equigraph
