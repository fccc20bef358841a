// Finds a pattern's left side in a graph, and builds its right side.

#include "rewrite/text/match.h"

#include <algorithm>
#include <cmath>

#include "ops/numeric.h"

namespace equigraph {
namespace {

/// A condition that users' rules may state. The shipped ones leave this to `is_well_conditioned`.
bool is_moderate(const Value& value) {
  constexpr std::int64_t most_bytes = 1 << 22;  // A larger one takes too long to look at.
  constexpr double largest = 0x1p30;
  if (!value.constant || value.type.bytes() > most_bytes) return false;
  return std::ranges::all_of(evaluate(*value.constant).values<double>(), [](double element) {
    return element == 0 || (1 / largest <= std::abs(element) && std::abs(element) <= largest);
  });
}

/// Whether broadcasting them together gives no more elements than one of them has.
bool are_nested(const Shape& a, const Shape& b) {
  const auto both = broadcast(a, b);
  return both && (product(*both) == product(a) || product(*both) == product(b));
}

bool is_number(const Value& value, double number) {
  return value.type.rank() == 0 && value.constant &&
         uniform_value(value) == Tensor::scalar(value.type.dtype, number).values<double>()[0];
}

/// Searches, with backtracking, for the first way in which a left side fits at a root.
class Matcher {
 public:
  Matcher(const Graph& graph, const Pattern& pattern) : graph_(graph), pattern_(pattern) {
    binding_.values.resize(pattern.terms.size());
  }

  bool matches(NodeId root) { return fits(pattern_.terms[pattern_.left[0].term], root) && try_result(0, root); }
  const Binding& binding() const { return binding_; }

  /// The root, then the other matched nodes, ascending.
  std::vector<NodeId> nodes() const {
    const NodeId root = node_of(pattern_.left[0].term);
    std::vector<NodeId> all{root};
    for (std::size_t term = 0; term < pattern_.left_terms; ++term) {
      if (pattern_.terms[term].op && std::ranges::count(all, node_of(term)) == 0) all.push_back(node_of(term));
    }
    std::sort(all.begin() + 1, all.end());
    return all;
  }
  NodeId node_of(std::size_t term) const { return graph_[binding_.values[term][0]].producer; }

 private:
  struct Goal {
    Operand operand;
    ValueId value;
  };

  bool fits(const Term& term, NodeId id) const {
    if (id == no_node) return false;
    const Node& node = graph_[id];
    return node.op == term.op && node.inputs.size() == term.operands.size() && node.outputs.size() == term.parts;
  }

  bool try_result(std::size_t result, NodeId id) {
    const Operand& operand = pattern_.left[result];
    const ValueId value = graph_[id].outputs[operand.part];
    const auto is_taken = [&](const Operand& earlier) { return binding_.values[earlier.term][earlier.part] == value; };
    return std::ranges::none_of(std::span(pattern_.left).first(result), is_taken) &&
           solve({{operand, value}}, result + 1);
  }

  /// Meets the goals, then finds the results from number `result` on.
  bool solve(std::vector<Goal> goals, std::size_t result) {
    if (goals.empty()) {
      if (result == pattern_.left.size()) return accepts();
      return std::ranges::any_of(candidates(pattern_.left[result].term),
                                 [&](NodeId id) { return try_result(result, id); });
    }
    const auto [operand, value] = goals.back();
    goals.pop_back();
    const Term& term = pattern_.terms[operand.term];
    std::vector<ValueId>& bound = binding_.values[operand.term];
    if (!bound.empty()) return bound[operand.part] == value && solve(std::move(goals), result);
    if (term.op) {
      const NodeId id = graph_[value].producer;
      if (!fits(term, id) || graph_[id].outputs[operand.part] != value) return false;
      bound = graph_[id].outputs;
      const auto& inputs = graph_[id].inputs;
      for (std::size_t slot = inputs.size(); slot-- > 0;) goals.push_back({term.operands[slot], inputs[slot]});
      if (term.commutes()) {
        if (solve(goals, result)) return true;
        std::swap(goals.back().value, goals.end()[-2].value);
      }
    } else {
      if (term.is_number() && !is_number(graph_[value], term.number)) return false;
      bound = {value};
    }
    if (solve(std::move(goals), result)) return true;
    bound.clear();
    return false;
  }

  /// The nodes that could be this term, found by climbing from a term below it that is bound.
  std::vector<NodeId> candidates(std::size_t index) const {
    if (!binding_.values[index].empty()) return {node_of(index)};
    const Term& term = pattern_.terms[index];
    std::vector<NodeId> found;
    const auto add_readers = [&](ValueId value) {
      constexpr std::size_t most_readers = 64;  // Each of them is a root too, which would look through all the others.
      if (graph_[value].uses.size() > most_readers) return;
      std::ranges::copy_if(graph_.readers(value), std::back_inserter(found), [&](NodeId id) { return fits(term, id); });
    };
    for (const auto& [below, part] : term.operands) {
      if (!found.empty()) break;
      if (!binding_.values[below].empty()) {
        add_readers(binding_.values[below][part]);
      } else {
        for (const NodeId id : candidates(below)) add_readers(graph_[id].outputs[part]);
      }
    }
    return found;
  }

  /// With the structure matched: whether the attributes and conditions agree.
  bool accepts() {
    if (pattern_.unshared && !is_unshared()) return false;
    binding_.scope.clear();
    for (std::size_t index = 0; index < pattern_.left_terms; ++index) {
      for (const ValueId value : binding_.values[index]) {
        if (std::ranges::count(graph_[value].type.shape, Dim(0)) > 0) return false;  // Verdicts cover no empty tensor.
      }
      const Term& term = pattern_.terms[index];
      if (term.is_variable()) binding_.scope.emplace(term.name, graph_[binding_.values[index][0]].type);
      if (term.op) bind_attributes(term, node_of(index));
    }
    for (std::size_t index = 0; index < pattern_.left_terms; ++index) {
      if (pattern_.terms[index].op && !has_attributes(pattern_.terms[index], node_of(index))) return false;
    }
    return std::ranges::all_of(pattern_.conditions, [&](const Condition& each) { return is_met(each); });
  }

  bool is_unshared() const {
    const std::vector<NodeId> inside = nodes();
    const auto is_inside = [&](const Use& use) { return std::ranges::count(inside, use.node) > 0; };
    for (std::size_t term = 0; term < pattern_.left_terms; ++term) {
      for (std::size_t part = 0; pattern_.terms[term].op && part < pattern_.terms[term].parts; ++part) {
        const bool is_result = std::ranges::count(pattern_.left, Operand{term, part}) > 0;
        if (!is_result && !std::ranges::all_of(graph_[binding_.values[term][part]].uses, is_inside)) return false;
      }
    }
    return true;
  }

  void bind_attributes(const Term& term, NodeId id) {
    if (term.attributes.empty() && term.rest.empty()) return;
    Attributes rest = graph_[id].attributes;
    for (const auto& [name, expression] : term.attributes) {
      if (const auto held = rest.extract(name)) {
        bind_names(expression, to_datum(held.mapped()), binding_.scope);
      } else if (term.op->spell) {
        Call call = graph_.call(id);
        term.op->spell(call);
        if (call.attributes.contains(name)) bind_names(expression, to_datum(call.attributes.at(name)), binding_.scope);
      }
    }
    if (!term.rest.empty()) binding_.scope.emplace(term.rest, std::move(rest));
  }

  bool has_attributes(const Term& term, NodeId id) const {
    if (term.op->attributes.empty()) return true;
    Call call = graph_.call(id);
    // On a dynamic shape these keep markers and open bounds, which the normal forms that are verified do not have.
    if ((term.is("Reshape") || term.is("Slice")) && !is_static(call.inputs[0].shape)) return false;
    try {
      return call_of(term, binding_.scope, std::move(call.inputs)).attributes == call.attributes;
    } catch (const IllFormed&) {
      return false;
    }
  }

  bool is_met(const Condition& condition) const {
    if (!condition.is_predicate()) return holds(condition, binding_.scope);
    const auto named = [&](const Expression& name) -> const Value& {
      const auto term = std::ranges::find(pattern_.terms, name.text, &Term::name);
      return graph_[binding_.values[term - pattern_.terms.begin()][0]];
    };
    const Value& value = named(condition.left);
    if (condition.test == "nested") return are_nested(value.type.shape, named(condition.right).type.shape);
    return condition.test == "moderate" ? is_moderate(value) : value.constant != nullptr;
  }

  const Graph& graph_;
  const Pattern& pattern_;
  Binding binding_;
};

/// A symmetric pattern of several results finds the same nodes from each of them. The first keeps the site.
bool is_found_earlier(const Graph& graph, const Pattern& pattern, const Matcher& found) {
  const std::vector<NodeId> nodes = found.nodes();
  return std::ranges::any_of(pattern.left, [&](const Operand& result) {
    if (found.node_of(result.term) >= nodes[0]) return false;
    Matcher other(graph, pattern);
    return other.matches(found.node_of(result.term)) && std::ranges::is_permutation(other.nodes(), nodes);
  });
}

void replace_left(Builder& builder, const Pattern& pattern, Binding binding) {
  const std::vector<ValueId> left = build_side(builder, pattern, pattern.left, binding),
                             right = build_side(builder, pattern, pattern.right, binding);
  for (std::size_t i = 0; i < left.size(); ++i) builder.replace(left[i], right[i]);
}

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
    std::vector<Type> types;
    for (const ValueId input : inputs) types.push_back(builder_.type(input));
    Attributes attributes = pattern_.takes_left_sizes(index) ? with_left_sizes(term, types[0].rank())
                                                             : call_of(term, binding_.scope, types).attributes;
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

Rule with_pattern(Rule rule, Pattern pattern) {
  rule.roots = {std::string(pattern.terms[pattern.left[0].term].op->name)};
  rule.pattern = std::make_shared<const Pattern>(std::move(pattern));
  rule.match = [pattern = rule.pattern](const Graph& graph, NodeId root, Sites& sites) {
    Matcher matcher(graph, *pattern);
    if (!matcher.matches(root) || is_found_earlier(graph, *pattern, matcher)) return;
    sites.push_back({matcher.nodes(), [pattern, binding = matcher.binding()](Builder& builder) {
                       replace_left(builder, *pattern, binding);
                     }});
  };
  return rule;
}

}  // namespace equigraph
