// A rule is proved case by case. A case fixes the variables' ranks, the axes and the permutations. Its extents and
// elements are unknowns, and Z3 shows that, if the left side is well-formed and the conditions hold, the right side is
// well-formed, has the same shape, and has the same element at every index.

#include "verify/prove.h"

#include <algorithm>

#include "support/interrupt.h"
#include "verify/terms.h"

namespace equigraph {
namespace {

constexpr int highest_rank = 4, lowest_rank = 2;
constexpr std::size_t most_cases = 700;  // The rank is lowered until there are no more.
constexpr unsigned most_steps = 400000;  // Of Z3, for one question.

bool is_provable(const Term& term) {
  if (!term.op) return !term.constructor;
  return term.rest.empty() && ((term.op->kind == OpKind::elementwise && !term.is("Cast")) || term.is("Transpose") ||
                               term.is("Concat") || term.is("Split") || term.is("MatMul"));
}

DataType type_of_number(const Pattern& pattern, std::size_t index) {
  const bool is_truth_value = std::ranges::any_of(pattern.terms, [&](const Term& term) {
    return (term.is("And") || term.is("Or")) && std::ranges::count(term.operands, Operand{index}) > 0;
  });
  return is_truth_value ? DataType::boolean : DataType::f32;
}

Shape symbols(const std::string& stem, std::size_t count) {
  Shape dims;
  for (std::size_t i = 0; i < count; ++i) dims.push_back(Dim::symbol(stem + "." + std::to_string(i), std::nullopt));
  return dims;
}

int split_axis(const Term& split, const Scope& scope, int rank) {
  const Expression* axis = split.attribute("axis");
  const Attributes stated{{"axis", axis ? to_attribute(evaluate(*axis, scope), *split.op, "axis") : 0}};
  return normal_axis(stated.integer("axis"), rank);
}

/// Like `call_of`, but the sizes of a Split may be symbolic. Where the term states none, they are `unstated`.
Call symbolic_call(const Term& term, const Scope& scope, std::vector<Type> inputs, const Shape& unstated) {
  if (!term.is("Split")) return call_of(term, scope, std::move(inputs));
  const int axis = split_axis(term, scope, inputs[0].rank());
  const Datum sizes = term.attribute("split") ? evaluate(*term.attribute("split"), scope) : unstated;
  require(std::holds_alternative<Shape>(sizes) && std::get<Shape>(sizes).size() == term.parts, "the sizes do not fit");
  Call call{term.op, {{"axis", axis}}, inputs, std::vector(term.parts, inputs[0])};
  for (std::size_t part = 0; part < term.parts; ++part) call.results[part].shape[axis] = std::get<Shape>(sizes)[part];
  return call;
}

/// Lists the cases in which the left side's ranks and attributes fit, and no condition surely fails.
class CaseLister {
 public:
  CaseLister(const Pattern& pattern, const Scope& example, int rank)
      : pattern_(pattern), example_(example), rank_(rank), results_(pattern.left_terms) {}

  /// Nothing if there are too many.
  std::optional<std::vector<Scope>> list() {
    visit(0, {});
    return is_too_much() ? std::nullopt : std::optional(std::move(cases_));
  }

 private:
  bool is_too_much() const { return cases_.size() > most_cases || steps_ > 40 * most_cases; }

  void visit(std::size_t index, Scope scope) {
    ++steps_;
    if (is_too_much()) return;
    if (index == pattern_.left_terms) return cases_.push_back(std::move(scope));
    const Term& term = pattern_.terms[index];
    if (term.op) return choose(index, 0, scope);
    for (int rank = 0; rank <= (term.is_variable() ? rank_ : 0); ++rank) {
      const DataType dtype =
          term.is_variable() ? std::get<Type>(example_.at(term.name)).dtype : type_of_number(pattern_, index);
      results_[index] = {{dtype, symbols(term.name, rank)}};
      if (term.is_variable()) scope[term.name] = results_[index][0];
      if (!is_ruled_out(scope)) visit(index + 1, scope);
    }
  }

  /// Gives every value to the names in the term's attributes, from number `first` on.
  void choose(std::size_t index, std::size_t first, const Scope& scope) {
    const Term& term = pattern_.terms[index];
    std::vector<Type> inputs;
    for (const auto& [below, part] : term.operands) inputs.push_back(results_[below][part]);
    if (first < term.attributes.size()) {
      const auto& [name, expression] = term.attributes[first];
      for (const Datum& value : choices(index, name, inputs[0].rank())) {
        Scope extended = scope;
        bind_names(expression, value, extended);
        choose(index, first + 1, extended);
        if (extended.size() == scope.size() && is_closed(expression, scope)) break;
      }
      return;
    }
    try {
      results_[index] =
          symbolic_call(term, scope, inputs, symbols("#part" + std::to_string(index), term.parts)).results;
    } catch (const NotFixed&) {
      throw Unprovable();
    } catch (const IllFormed&) {
      return;
    }
    visit(index + 1, scope);
  }

  static bool is_closed(const Expression& expression, const Scope& scope) {
    return (expression.kind != Expression::Kind::name || scope.contains(expression.text)) &&
           std::ranges::all_of(expression.operands, [&](const Expression& each) { return is_closed(each, scope); });
  }

  std::vector<Datum> choices(std::size_t index, const std::string& attribute, int rank) const {
    std::vector<Datum> all;
    if (attribute == "split") {
      all.emplace_back(symbols("#size" + std::to_string(index), pattern_.terms[index].parts));
    } else if (Ints axes = iota(rank); attribute == "axis") {
      for (const std::int64_t axis : axes) all.emplace_back(Dim(axis));
    } else if (attribute == "perm") {
      do {
        all.emplace_back(to_shape(axes));
      } while (std::ranges::next_permutation(axes).found);
    } else if (const Expression& stated = *pattern_.terms[index].attribute(attribute); is_closed(stated, {})) {
      all.push_back(evaluate(stated, {}));
    } else {
      throw Unprovable();
    }
    return all;
  }

  bool is_ruled_out(const Scope& scope) const {
    return std::ranges::any_of(pattern_.conditions, [&](const Condition& condition) {
      if (condition.is_predicate() || condition.is_negated || !is_closed(condition.left, scope) ||
          !is_closed(condition.right, scope))
        return false;
      try {
        const Datum a = evaluate(condition.left, scope), b = evaluate(condition.right, scope);
        const auto *x = std::get_if<Dim>(&a), *y = std::get_if<Dim>(&b);
        if (x && y) return x->is_static() && y->is_static() && !holds(condition, scope);
        const auto *xs = std::get_if<Shape>(&a), *ys = std::get_if<Shape>(&b);
        return xs && ys && xs->size() != ys->size() && condition.test == "==";
      } catch (const NotFixed&) {
        return false;
      } catch (const IllFormed&) {
        return true;
      }
    });
  }

  const Pattern& pattern_;
  const Scope& example_;
  int rank_;
  std::vector<std::vector<Type>> results_;
  std::vector<Scope> cases_;
  std::size_t steps_ = 0;
};

class CaseProver {
 public:
  CaseProver(const Pattern& pattern, const Scope& scope, z3::solver& solver)
      : pattern_(pattern), scope_(scope), solver_(solver), algebra_(solver.ctx()) {}

  /// Nothing if the case is proved. Throws `Unprovable`.
  std::optional<Doubt> doubt() {
    for (const auto& [name, value] : scope_) declare(value);
    while (arrays_.size() < pattern_.left_terms) add_term();
    for (const Condition& condition : pattern_.conditions) assume(condition);
    solver_.add(algebra_.take_needs());
    try {
      while (arrays_.size() < pattern_.terms.size()) add_term();
      for (std::size_t i = 0; i < pattern_.left.size(); ++i) {
        algebra_.need(equal(array(pattern_.left[i])->type.shape, array(pattern_.right[i])->type.shape));
      }
    } catch (const NotFixed&) {
      throw Unprovable();
    } catch (const IllFormed&) {
      return witness(solver_.ctx().bool_val(true), false);
    }
    const z3::expr fits = algebra_.take_needs();
    if (auto found = witness(!fits, false)) return found;
    solver_.add(fits);
    for (std::size_t i = 0; i < pattern_.left.size(); ++i) {
      if (array(pattern_.left[i])->type.rank() != array(pattern_.right[i])->type.rank()) break;  // Vacuous.
      const z3::expr differ = algebra_.may_differ(array(pattern_.left[i]), array(pattern_.right[i]));
      if (auto found = witness(differ, !algebra_.has_approximated() && !has_assumed_less_)) return found;
    }
    return std::nullopt;
  }

 private:
  const Array& array(const Operand& operand) const { return arrays_[operand.term][operand.part]; }

  /// The extents inside a datum, if it is made of them.
  static std::optional<Shape> extents_of(const Datum& datum) {
    if (const auto* type = std::get_if<Type>(&datum)) return type->shape;
    if (const auto* dim = std::get_if<Dim>(&datum)) return Shape{*dim};
    return std::holds_alternative<Shape>(datum) ? std::optional(std::get<Shape>(datum)) : std::nullopt;
  }

  void declare(const Datum& datum) {
    for (const Dim& dim : extents_of(datum).value_or(Shape{})) {
      if (!dim.is_static()) unknowns_.push_back(algebra_.symbol(dim.text()));
    }
  }

  z3::expr equal(const Shape& a, const Shape& b) const {
    z3::expr all = solver_.ctx().bool_val(a.size() == b.size());
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i)
      all = all && algebra_.extent(a[i]) == algebra_.extent(b[i]);
    return all;
  }

  /// A condition that is left out only makes the claim stronger.
  void assume(const Condition& condition) {
    std::optional<Shape> a, b;
    try {
      if (!condition.is_predicate() && !condition.is_negated) {
        a = extents_of(evaluate(condition.left, scope_));
        b = extents_of(evaluate(condition.right, scope_));
      }
    } catch (const NotFixed&) {
      b.reset();
    } catch (const IllFormed&) {
      return algebra_.need(solver_.ctx().bool_val(false));
    }
    const std::string& test = condition.test;
    if (a && b && (test == "==" || test == "!=")) {
      algebra_.need(test == "==" ? equal(*a, *b) : !equal(*a, *b));
    } else if (a && b && a->size() == 1 && b->size() == 1) {
      const z3::expr excess = algebra_.extent(test[0] == '<' ? b->at(0) - a->at(0) : a->at(0) - b->at(0));
      algebra_.need(excess >= (test.ends_with('=') ? 0 : 1));
    } else {
      has_assumed_less_ |= test != "constant";
    }
  }

  void add_term() {
    const std::size_t index = arrays_.size();
    const Term& term = pattern_.terms[index];
    if (term.is_variable())
      return arrays_.push_back({algebra_.variable(term.name, std::get<Type>(scope_.at(term.name)))});
    if (term.is_number())
      return arrays_.push_back({algebra_.constant(Tensor::scalar(type_of_number(pattern_, index), term.number))});
    std::vector<Array> operands;
    std::vector<Type> inputs;
    for (const Operand& operand : term.operands) inputs.push_back(operands.emplace_back(array(operand))->type);
    for (int back = 3; term.is("MatMul") && back <= std::min(inputs[0].rank(), inputs[1].rank()); ++back) {
      algebra_.meet(inputs[0].dim(-back), inputs[1].dim(-back));
    }
    const bool needs_sizes = term.is("Split") && !term.attribute("split");
    const Call call = symbolic_call(term, scope_, inputs, needs_sizes ? unstated_sizes(index, inputs[0]) : Shape{});
    if (term.is("Split")) need_whole(call);
    arrays_.push_back(term.op->meaning(algebra_, call, operands));
  }

  /// Those of the left side's results, or else equal ones.
  Shape unstated_sizes(std::size_t index, const Type& whole) {
    const Term& split = pattern_.terms[index];
    const int axis = split_axis(split, scope_, whole.rank());
    if (pattern_.takes_left_sizes(index)) {
      Shape sizes;
      for (const Operand& result : pattern_.left) {
        require(array(result)->type.rank() == whole.rank(), "the ranks differ");
        sizes.push_back(array(result)->type.dim(axis));
      }
      return sizes;
    }
    if (index >= pattern_.left_terms) throw Unprovable();
    Shape sizes = symbols("#part" + std::to_string(index), split.parts);
    declare(sizes);
    for (const Dim& size : std::span(sizes).first(split.parts - 1)) algebra_.need(equal({size}, {sizes[0]}));
    const z3::expr shortfall = algebra_.extent(sizes.front() - sizes.back());
    algebra_.need(0 <= shortfall && shortfall < static_cast<int>(split.parts));
    return sizes;
  }

  void need_whole(const Call& split) {
    const std::int64_t axis = split.attributes.integer("axis");
    Dim total = 0;
    for (const Type& part : split.results) {
      algebra_.need(algebra_.extent(part.dim(axis)) >= 1);
      total = total + part.dim(axis);
    }
    algebra_.need(equal({total}, {split.inputs[0].dim(axis)}));
  }

  /// A small case in which the formula holds, or nothing if there is none of any size.
  std::optional<Doubt> witness(const z3::expr& formula, bool is_certain) {
    const z3::expr plain = formula.simplify();
    if (plain.is_false()) return std::nullopt;
    solver_.push();
    solver_.add(plain);
    const z3::check_result answer = solver_.check();
    if (answer == z3::unknown) throw Unprovable();
    if (answer == z3::unsat) return solver_.pop(), std::nullopt;
    z3::model model = solver_.get_model();
    for (const int largest : {64, 8, 3, 2, 1}) {
      for (const Dim& unknown : unknowns_) solver_.add(algebra_.extent(unknown) <= largest);
      if (solver_.check() != z3::sat) break;
      model = solver_.get_model();
    }
    return read(model, is_certain);
  }

  Doubt read(const z3::model& model, bool is_certain) const {
    Doubt doubt{scope_, {}, is_certain};
    const auto fix = [&](Dim& dim) { dim = model.eval(algebra_.extent(dim), true).get_numeral_int64(); };
    for (auto& [name, value] : doubt.scope) {
      if (auto* type = std::get_if<Type>(&value)) std::ranges::for_each(type->shape, fix);
      if (auto* list = std::get_if<Shape>(&value)) std::ranges::for_each(*list, fix);
      if (auto* dim = std::get_if<Dim>(&value)) fix(*dim);
    }
    for (const z3::expr& element : algebra_.reads()) {
      if (const z3::expr value = model.eval(element, true); value.is_numeral())
        doubt.values.push_back(value.as_double());
    }
    return doubt;
  }

  const Pattern& pattern_;
  const Scope& scope_;
  z3::solver& solver_;
  TermAlgebra algebra_;
  std::vector<std::vector<Array>> arrays_;  ///< The results of each term.
  Shape unknowns_;
  bool has_assumed_less_ = false;
};

Proof prove_cases(const Pattern& pattern, const std::vector<Scope>& cases, int rank) {
  z3::context context;
  z3::solver solver(context, z3::solver::simple());
  solver.set("rlimit", most_steps);
  for (const Scope& scope : cases) {
    check_interrupt();
    solver.push();
    if (auto doubt = CaseProver(pattern, scope, solver).doubt()) return {.doubt = std::move(doubt)};
    solver.pop();
  }
  return {.rank = rank};
}

}  // namespace

std::vector<std::size_t> forms_to_prove(std::span<const std::shared_ptr<const Pattern>> forms) {
  // Z3 knows nothing of Log but that it is a function. So a proof for it holds for any activation, unless the rule
  // names Log itself.
  const auto names_log = [](const Term& term) { return term.is("Log") && !term.is_any_activation; };
  const bool log_stands_for_all =
      std::ranges::none_of(forms, [&](const auto& form) { return std::ranges::any_of(form->terms, names_log); });
  const auto is_other_activation = [](const Term& term) { return term.is_any_activation && !term.is("Log"); };
  std::vector<std::size_t> needed;
  for (std::size_t index = 0; index < forms.size(); ++index) {
    const std::vector<Term>& terms = forms[index]->terms;
    if (log_stands_for_all && std::ranges::any_of(terms, is_other_activation)) continue;
    if (!std::ranges::all_of(terms, is_provable)) return {};
    needed.push_back(index);
  }
  return needed;
}

Proof prove(const Pattern& pattern, const Scope& example) {
  if (!std::ranges::all_of(pattern.terms, is_provable)) return {};
  try {
    for (int rank = highest_rank; rank >= lowest_rank; --rank) {
      const auto cases = CaseLister(pattern, example, rank).list();
      if (cases) return cases->empty() ? Proof{} : prove_cases(pattern, *cases, rank);
    }
  } catch (const Unprovable&) {
    return {};
  } catch (const IllFormed&) {
    return {};
  } catch (const z3::exception&) {  // It ran out of steps outside a check.
    return {};
  }
  return {};
}

}  // namespace equigraph
