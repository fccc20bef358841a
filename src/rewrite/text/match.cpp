#include "rewrite/text/match.h"

#include <algorithm>

#include "ops/numeric.h"
#include "rewrite/regions/layers.h"
#include "rewrite/text/library.h"
#include "rewrite/text/sides.h"

namespace equigraph {
namespace {

bool holds_number(const Value& value, double number) {
  return value.constant && uniform_value(value) == Tensor::scalar(value.type.dtype, number).values<double>()[0];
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
    const NodeId root = node_of(pattern_.root.value_or(pattern_.left[0].term));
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
    if (term.by_shape) return is_reshape(graph_, id);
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
      for (std::size_t slot = term.operands.size(); slot-- > 0;) goals.push_back({term.operands[slot], inputs[slot]});
      if (term.commutes()) {
        if (solve(goals, result)) return true;
        std::swap(goals.back().value, goals.end()[-2].value);
      }
    } else {
      if (term.is_number() && !holds_number(graph_[value], term.number)) return false;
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
        // Verdicts cover no empty tensor.
        if (!pattern_.takes_empty && std::ranges::count(graph_[value].type.shape, Dim(0)) > 0) return false;
      }
      const Term& term = pattern_.terms[index];
      if (term.is_variable()) binding_.scope.emplace(term.name, graph_[binding_.values[index][0]].type);
      if (term.op && !has_plain_numbers(term, node_of(index))) return false;
      if (term.op) bind_attributes(term, node_of(index));
    }
    for (const auto& [name, operand] : pattern_.labels) binding_.scope.emplace(name, graph_[value_of(operand)].type);
    for (std::size_t index = 0; index < pattern_.left_terms; ++index) {
      if (pattern_.terms[index].op && !has_attributes(pattern_.terms[index], node_of(index))) return false;
    }
    return std::ranges::all_of(pattern_.conditions, [&](const Condition& each) { return is_met(each); });
  }

  ValueId value_of(const Operand& operand) const { return binding_.values[operand.term][operand.part]; }

  /// Whether the node's numbers are scalars, or tensors that a scalar would be broadcast to.
  bool has_plain_numbers(const Term& term, NodeId id) const {
    const auto is_number = [&](const Operand& operand) { return pattern_.terms[operand.term].is_number(); };
    const auto is_plain = [&](const Operand& each) {
      return !is_number(each) || graph_[value_of(each)].type.rank() == 0;
    };
    if (std::ranges::all_of(term.operands, is_plain)) return true;
    if (term.op->kind != OpKind::elementwise) return false;
    Shape others;
    for (const Operand& operand : term.operands) {
      if (!is_number(operand)) others = broadcast_shapes(others, graph_[value_of(operand)].type.shape);
    }
    return others == graph_[graph_[id].output()].type.shape;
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
    if (term.by_shape)
      return bind_names(term.attributes[0].second, graph_[graph_[id].output()].type.shape, binding_.scope);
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

  bool has_attributes(const Term& term, NodeId id) const try {
    if (term.op->attributes.empty()) return true;
    if (term.by_shape)
      return shape_in(evaluate(term.attributes[0].second, binding_.scope)) == graph_[graph_[id].output()].type.shape;
    Call call = graph_.call(id);
    // On a dynamic shape these keep markers and open bounds, which the normal forms that are verified do not have.
    const bool reads_bounds = term.attribute("starts") || term.attribute("ends");
    if ((term.is("Reshape") || (term.is("Slice") && reads_bounds)) && !is_static(call.inputs[0].shape)) return false;
    return call_of(term, binding_.scope, std::move(call.inputs)).attributes == call.attributes;
  } catch (const IllFormed&) {
    return false;
  }

  ValueId tensor_named(const std::string& name) const {
    if (const auto label = pattern_.labels.find(name); label != pattern_.labels.end()) return value_of(label->second);
    const auto term = std::ranges::find(pattern_.terms, name, &Term::name);
    require(term != pattern_.terms.end(), "a tensor is not in this form");
    return binding_.values[term - pattern_.terms.begin()][0];
  }

  bool is_met(const Condition& condition) const try {
    const Predicate* predicate = condition.predicate;
    if (!predicate) return holds(condition, binding_.scope);
    Arguments arguments;
    for (const Expression& each : condition.left.operands) {
      arguments.tensors.size() < predicate->tensors ? arguments.tensors.push_back(tensor_named(each.text))
                                                    : arguments.values.push_back(evaluate(each, binding_.scope));
    }
    const bool may_hold = !predicate->needs_constant || graph_[arguments.tensors[0]].constant;
    return (may_hold && predicate->holds(graph_, arguments)) != condition.is_negated;
  } catch (const IllFormed&) {
    return false;
  }

  const Graph& graph_;
  const Pattern& pattern_;
  Binding binding_;
};

/// A symmetric pattern of several results finds the same nodes from each of them. The first keeps the site.
bool is_found_earlier(const Graph& graph, const Pattern& pattern, const Matcher& found) {
  if (pattern.left.size() == 1 || pattern.root) return false;
  const std::vector<NodeId> nodes = found.nodes();
  return std::ranges::any_of(pattern.left, [&](const Operand& result) {
    if (found.node_of(result.term) >= nodes[0]) return false;
    Matcher other(graph, pattern);
    return other.matches(found.node_of(result.term)) && std::ranges::is_permutation(other.nodes(), nodes);
  });
}

}  // namespace

std::optional<Site> site_of(const Graph& graph, const std::shared_ptr<const Pattern>& pattern, NodeId result) {
  Matcher matcher(graph, *pattern);
  if (!matcher.matches(result) || is_found_earlier(graph, *pattern, matcher)) return std::nullopt;
  const auto apply = [pattern, matched = matcher.binding()](Builder& builder) {
    Binding binding = matched;
    const std::vector<ValueId> left = build_side(builder, *pattern, pattern->left, binding),
                               right = build_side(builder, *pattern, pattern->right, binding);
    for (std::size_t i = 0; i < left.size(); ++i) builder.replace(left[i], right[i]);
  };
  return Site{matcher.nodes(), apply, pattern->variant};
}

}  // namespace equigraph
