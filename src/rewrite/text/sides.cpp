#include "rewrite/text/sides.h"

#include "rewrite/text/library.h"

namespace equigraph {
namespace {

class SideBuilder {
 public:
  SideBuilder(Builder& builder, const Pattern& pattern, Binding& binding)
      : builder_(builder), pattern_(pattern), binding_(binding) {}

  /// Numbers take the element type of the last other operand, or else of `like`.
  std::vector<ValueId> build(std::span<const Operand> operands, ValueId like) {
    std::vector<ValueId> values(operands.size(), no_value);
    ValueId sibling = like;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto [term, part] = operands[i];
      if (pattern_.terms[term].is_number()) continue;
      if (binding_.values[term].empty()) binding_.values[term] = build_call(term, like);
      values[i] = binding_.values[term][part];
      if (builder_.type(values[i]).dtype != DataType::boolean) sibling = values[i];
    }
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (values[i] == no_value) values[i] = builder_.filled(pattern_.terms[operands[i].term].number, sibling);
    }
    return values;
  }

 private:
  std::vector<ValueId> build_call(std::size_t index, ValueId like) {
    const Term& term = pattern_.terms[index];
    std::vector<ValueId> inputs = build(term.operands, like);
    if (term.constructor) {
      Arguments arguments{std::move(inputs), {}};
      for (const auto& [name, value] : term.attributes) arguments.values.push_back(evaluate(value, binding_.scope));
      return {term.constructor->build(builder_, arguments, like)};
    }
    const bool is_new = index >= pattern_.left_terms;
    if (is_new && term.by_shape)
      return {builder_.reshape(inputs[0], shape_in(evaluate(term.attributes[0].second, binding_.scope)))};
    std::vector<Type> types;
    for (const ValueId input : inputs) types.push_back(builder_.type(input));
    Attributes attributes = pattern_.takes_left_sizes(index) ? with_left_sizes(term, types[0].rank())
                                                             : call_of(term, binding_.scope, types).attributes;
    if (is_new && term.is("Transpose")) return {builder_.transpose(inputs[0], attributes.ints("perm"))};
    return builder_.multi(term.op->name, std::move(inputs), std::move(attributes), term.parts);
  }

  Attributes with_left_sizes(const Term& split, int rank) const {
    Attributes attributes = attributes_of(split, binding_.scope, rank);
    const int axis = normal_axis(attributes.contains("axis") ? attributes.integer("axis") : 0, rank);
    Shape extents;
    for (const auto& [term, part] : pattern_.left) {
      const Type& type = builder_.type(binding_.values[term][part]);
      require(type.rank() == rank, "the parts have another rank than the left side's results");
      extents.push_back(type.dim(axis));
    }
    require(is_static(extents), "the parts' sizes are dynamic");
    return attributes.with("split", sizes(extents));
  }

  Builder& builder_;
  const Pattern& pattern_;
  Binding& binding_;
};

}  // namespace

std::vector<ValueId> build_side(Builder& builder, const Pattern& pattern, std::span<const Operand> side,
                                Binding& binding) {
  ValueId like = no_value;
  for (std::size_t term = 0; term < pattern.left_terms; ++term) {
    if (!pattern.terms[term].is_variable()) continue;
    if (like == no_value || builder.type(like).dtype == DataType::boolean) like = binding.values[term][0];
  }
  require(like != no_value, "the rule has no variable");
  return SideBuilder(builder, pattern, binding).build(side, like);
}

}  // namespace equigraph
