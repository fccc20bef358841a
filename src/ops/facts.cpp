#include "ops/facts.h"

#include <algorithm>

#include "ops/op.h"

namespace equigraph {

int TypesSince::of(DataType dtype) const {
  if (dtype == DataType::boolean) return booleans;
  if (is_float(dtype)) return dtype == DataType::bf16 ? bfloat16 : floats;
  return std::max(
      {integers, bit_width(dtype) < 32 ? narrow_integers : 1, name_of(dtype).starts_with('u') ? unsigned_integers : 1});
}

const Type& SpelledCall::at(std::size_t slot, std::optional<int> rank) const {
  require(has(slot), "an operand is omitted");
  const Type& type = values[slot]->type;
  require(type.is_known() && type.rank() == rank.value_or(type.rank()), "an operand's type is not modelled");
  return type;
}

bool Facts::has(Trait trait) const { return std::ranges::count(traits, trait) > 0; }

std::string qualified_name(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

const Facts& facts_of(const Node& node) {
  static const Facts none;
  const Facts* facts = node.op ? &node.op->facts : find_facts(qualified_name(node));
  return facts ? *facts : none;
}

OperandRole operand_role(const Node& node, std::size_t slot) {
  const auto& roles = facts_of(node).roles;
  const auto found = roles.find(node.op && slot < node.op->slots.size() ? node.op->slots[slot] : slot);
  return found == roles.end() ? OperandRole::data : found->second;
}

std::vector<Type> outlined_types(const Graph& graph, const Node& node) try {
  const auto& outline = facts_of(node).outline;
  if (!outline) return {};
  SpelledCall operands{{}, node.attributes};
  for (const ValueId input : node.inputs) operands.values.push_back(input == no_value ? nullptr : &graph[input]);
  return outline(operands);
} catch (const IllFormed&) {
  return {};
}

bool is_pure(const Node& node) {
  return node.op || node.domain.empty() || node.domain == "ai.onnx.ml" || find_facts(qualified_name(node));
}

bool is_deterministic(const Node& node) {
  if (node.op) return true;
  const bool has_body = std::ranges::any_of(
      node.attributes, [](const auto& entry) { return std::holds_alternative<Body>(entry.second); });
  return is_pure(node) && !has_body && !has_trait(node, Trait::random) && !has_trait(node, Trait::may_train);
}

}  // namespace equigraph
