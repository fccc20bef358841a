#include "rewrite/text/forms.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>

namespace equigraph {
namespace {

using Fault = BadForm::Fault;
/// Gives the number for a choice that has this many options.
using Chooser = std::function<std::size_t(std::string_view choice, std::size_t options)>;
/// An operand, or nothing for an optional one that is left out.
using Slot = std::optional<Operand>;

constexpr std::string_view left_out = "#none";

std::string key_of(const Expression& expression) {
  std::string key = fmt::format("{}:{}:{}:{}(", static_cast<int>(expression.kind), expression.integer, expression.real,
                                expression.text);
  for (const Expression& operand : expression.operands) key += key_of(operand);
  return key + ")";
}

bool mentions(const Expression& expression, const std::function<bool(const std::string&)>& is_meant) {
  return (expression.kind == Expression::Kind::name && is_meant(expression.text)) ||
         std::ranges::any_of(expression.operands, [&](const Expression& each) { return mentions(each, is_meant); });
}

bool mentions(const Condition& condition, const std::function<bool(const std::string&)>& is_meant) {
  return mentions(condition.left, is_meant) || mentions(condition.right, is_meant);
}

class FormWriter {
 public:
  FormWriter(const RuleText& text, const Chooser& choose)
      : text_(text),
        choose_(choose),
        number_(choose(clause_choice, text.clauses.size())),
        clause_(text.clauses[number_]),
        form_(text.common) {}

  Pattern write() && {
    if (const Ints& values = text_.variants.values; !values.empty()) {
      form_.variant_number = values[choose_(variant_choice, values.size())];
      form_.variant = fmt::format("{} {}", text_.variants.prefix, form_.variant_number);
    }
    form_.left = side(clause_.left, 2);
    form_.left_terms = form_.terms.size();
    on_left_ = false;
    for (const Condition& condition : clause_.conditions) conditions_.emplace_back(&condition, nullptr);
    for (const auto& [condition, use] : conditions_) add_condition(*condition, use);
    check_left();
    form_.right = side(clause_.right, clause_.left[0].repetition.empty() ? std::max<std::size_t>(form_.left.size(), 2)
                                                                         : form_.left.size());
    if (form_.left.size() != form_.right.size()) {
      reject(Fault::right, "the left side has {} results and the right side {}", form_.left.size(), form_.right.size());
    }
    return std::move(form_);
  }

 private:
  template <class... Args>
  [[noreturn]] void reject(Fault fault, fmt::format_string<Args...> format, Args&&... args) const {
    throw BadForm(fmt::format(format, std::forward<Args>(args)...), fault, number_);
  }
  Fault here() const { return on_left_ ? Fault::left : Fault::right; }

  /// A Split that stands first and says nothing else has `parts` results.
  std::vector<Operand> side(const std::vector<Syntax>& written, std::size_t parts) {
    std::vector<Slot> slots;
    for (const Syntax& each : written) add_repeated({&each}, slots, slots.empty() ? parts : 2);
    if (slots.empty()) reject(Fault::count, "a side has no result");
    std::vector<Operand> results;
    for (const Slot& slot : slots) {
      if (!slot) reject(here(), "a result is left out together with an optional operand");
      results.push_back(*slot);
    }
    return results;
  }

  /// Calls `each` once for every place of a repetition.
  void repeat(std::string_view repetition, const std::function<void()>& each) {
    const std::size_t count = choose_(repetition, most_verified_repeats + 1);
    for (std::size_t place = 0; place < count; ++place) {
      places_[repetition] = {place, count};
      each();
    }
    places_.erase(repetition);
  }

  void add_repeated(const Located& at, std::vector<Slot>& slots, std::size_t parts = 2) {
    if (at.syntax->repetition.empty()) return add(at, slots, parts);
    repeat(at.syntax->repetition, [&] { add(at, slots, parts); });
  }

  void add(const Located& at, std::vector<Slot>& slots, std::size_t parts = 2) {
    constexpr int most_steps = 20000;
    if (++steps_ > most_steps) reject(here(), "its named patterns make it too long for a rule");
    const Syntax& syntax = *at.syntax;
    switch (syntax.kind) {
      case Syntax::Kind::number:
        form_.terms.push_back({.number = syntax.number});
        slots.emplace_back(Operand{form_.terms.size() - 1});
        break;
      case Syntax::Kind::variable: slots.push_back(variable(syntax)); break;
      case Syntax::Kind::parameter: add(at.resolved(), slots); break;
      case Syntax::Kind::named_pattern: add_named_pattern(at, slots); break;
      case Syntax::Kind::call:
      case Syntax::Kind::constructor: add_call(at, slots, parts); break;
    }
    if (!on_left_) return;
    const Slot last = slots.back();
    if (last && !syntax.label.empty()) form_.labels.emplace(own_name(syntax.label), *last);
    if (last && syntax.is_root) form_.root = last->term;
  }

  /// The name that a tensor has at the present place of its repetition.
  std::string own_name(const std::string& name) const {
    const auto repeated = clause_.repetitions.find(name);
    if (repeated == clause_.repetitions.end()) return name;
    const auto place = places_.find(repeated->second);
    if (place == places_.end()) reject(here(), "'{}' is repeated, so it needs '...'", name);
    return fmt::format("{}{}'", name, place->second.first + 1);
  }

  Slot variable(const Syntax& syntax) {
    if (on_left_ && syntax.is_optional && choose_(syntax.name, 2) == 1) absent_.insert(syntax.name);
    if (absent_.contains(syntax.name)) return std::nullopt;
    const std::string name = own_name(syntax.name);
    if (const auto label = form_.labels.find(name); label != form_.labels.end()) return label->second;
    const auto [known, is_new] = written_.emplace(name, form_.terms.size());
    if (is_new && !on_left_) reject(Fault::right, "'{}' is not bound by every form of the left side", syntax.name);
    if (is_new) form_.terms.push_back({.name = name});
    return Operand{known->second};
  }

  void add_named_pattern(const Located& at, std::vector<Slot>& slots) {
    const NamedPattern& pattern = *at.syntax->pattern;
    const auto& [body, conditions] = pattern.alternatives[choose_(pattern.name, pattern.alternatives.size())];
    const Located* use = &uses_.emplace_back(at);
    const std::size_t before = slots.size();
    add({&body, use}, slots);
    if (slots.size() != before + 1) reject(here(), "the pattern {} must stand for one tensor", pattern.name);
    if (!on_left_) return;
    for (const Condition& condition : conditions) conditions_.emplace_back(&condition, use);
  }

  void add_call(const Located& at, std::vector<Slot>& slots, std::size_t parts) {
    const Syntax& syntax = *at.syntax;
    const std::size_t known_terms = form_.terms.size();
    Term term{.rest = syntax.rest, .constructor = syntax.constructor, .by_shape = syntax.by_shape};
    if (term.constructor && on_left_) reject(Fault::left, "a constructor can only stand on the right side");
    if (!syntax.ops.empty()) term.op = syntax.ops[syntax.name.empty() ? 0 : choose_(syntax.name, syntax.ops.size())];
    term.is_any_activation = syntax.name == "Activation" && syntax.attributes.empty() && syntax.rest.empty();
    // A member of a class keeps its attributes from side to side.
    if (!syntax.name.empty() && term.rest.empty() && !term.op->attributes.empty()) term.rest = syntax.name;
    std::vector<Slot> operands;
    for (std::size_t slot = 0; slot < syntax.operands.size(); ++slot) add_repeated(at.operand(slot), operands);
    for (const auto& [name, value] : syntax.attributes) term.attributes.emplace_back(name, settled(value, at.use));
    if (term.is("Split")) term.parts = syntax.parts > 0 ? syntax.parts : parts;
    std::optional<std::size_t> part = syntax.part;
    if (syntax.takes_each_part) {
      if (places_.size() != 1) reject(here(), "'[each]' needs one '...' around it");
      std::tie(part, term.parts) = places_.begin()->second;
    }
    if (const auto rest = without_absent(term, operands)) return slots.push_back(*rest);
    if (!on_left_ && term.is("Add") && term.operands.size() > 2)
      return slots.emplace_back(sum_of(term.operands)), void();
    if (!on_left_ && (term.is("Add") || term.is("Concat")) && term.operands.size() == 1)
      return slots.emplace_back(term.operands[0]), void();
    const auto count = std::ssize(term.operands);
    if (term.op && (count < term.op->min_inputs || count > term.op->max_inputs))
      reject(Fault::count, "{} does not take {} operands", term.op->name, count);
    const std::size_t results = term.parts, index = entered(std::move(term), known_terms);
    for (std::size_t each = 0; each < results; ++each) {
      if (each == part.value_or(each)) slots.emplace_back(Operand{index, each});
    }
  }

  /// Gives the term the operands that are there. Returns what stands for the whole call, if the others do away with it.
  /// On the left, arithmetic with an absent operand is not there. On the right, an absent operand counts as zero.
  std::optional<Slot> without_absent(Term& term, const std::vector<Slot>& slots) {
    for (const Slot& slot : slots) {
      if (slot) term.operands.push_back(*slot);
    }
    const std::size_t present = term.operands.size();
    if (present == slots.size()) return std::nullopt;
    const bool adds = term.is("Add") || term.is("Sub"), scales = term.is("Mul") || term.is("Div");
    if (!on_left_ && term.is("Sub") && present == 1 && !slots[0]) return term.op = find_op("Neg"), std::nullopt;
    if (present == 1 && (adds || (scales && on_left_))) return Slot(term.operands[0]);
    const bool are_last = std::ranges::all_of(std::span(slots).first(present), &Slot::has_value);
    if (term.op && are_last && std::cmp_greater_equal(present, term.op->min_inputs)) return std::nullopt;
    if (on_left_) reject(Fault::left, "{} cannot do without its optional operand", term.op->name);
    return Slot();
  }

  Operand sum_of(const std::vector<Operand>& terms) {
    Operand total = terms[0];
    for (const Operand& next : std::span(terms).subspan(1))
      total = {entered({.op = find_op("Add"), .operands = {total, next}}, form_.terms.size())};
    return total;
  }

  /// What is written twice is one term. Its numbers, from `known_terms` on, are then there already.
  std::size_t entered(Term term, std::size_t known_terms) {
    std::string key = fmt::format("{} {} {} {} {} {}(", fmt::ptr(term.op), fmt::ptr(term.constructor), term.by_shape,
                                  term.is_any_activation, term.parts, term.rest);
    for (const auto& [below, part] : term.operands) {
      key += form_.terms[below].is_number() ? fmt::format("={},", form_.terms[below].number)
                                            : fmt::format("{}.{},", below, part);
    }
    for (const auto& [name, value] : term.attributes) key += name + key_of(value);
    const auto [known, is_new] = written_.emplace(std::move(key), form_.terms.size());
    is_new ? form_.terms.push_back(std::move(term)) : form_.terms.resize(known_terms);
    return known->second;
  }

  /// The expression with the names that its tensors have in this form.
  Expression settled(const Expression& written, const Located* use) {
    if (written.kind == Expression::Kind::name) {
      if (!text_.variants.values.empty() && written.text == text_.variants.name)
        return {.integer = form_.variant_number};
      const auto argument = Located{nullptr, use}.argument(written.text);
      return {.kind = written.kind, .text = argument ? name_of(argument->resolved()) : tensor_name(written.text)};
    }
    if (written.kind == Expression::Kind::function && written.text == "before") return sum_before(written, use);
    Expression result = written;
    for (Expression& operand : result.operands) operand = settled(operand, use);
    return result;
  }

  std::string tensor_name(const std::string& name) const {
    return absent_.contains(name) ? std::string(left_out) : own_name(name);
  }

  std::string name_of(const Located& at) {
    if (at.syntax->kind == Syntax::Kind::variable) return tensor_name(at.syntax->name);
    std::vector<Slot> slots;
    const bool was_on_left = std::exchange(on_left_, false);
    add(at, slots);
    on_left_ = was_on_left;
    const Slot slot = slots[0];
    if (!slot) return std::string(left_out);
    if (!on_left_ && slot->term >= form_.left_terms) reject(here(), "an expression reads a tensor of the right side");
    return form_.labels.emplace(fmt::format("#{}.{}", slot->term, slot->part), *slot).first->first;
  }

  Expression sum_before(const Expression& call, const Located* use) {
    if (places_.size() != 1) reject(here(), "'before' needs one '...' around it");
    Expression list{.kind = Expression::Kind::list};
    std::size_t& place = places_.begin()->second.first;
    const std::size_t own = place;
    for (place = 0; place < own; ++place) list.operands.push_back(settled(call.operands[0], use));
    return {.kind = Expression::Kind::function, .text = "sum", .operands = {std::move(list)}};
  }

  /// A condition holds for each place of a repeated name in it, and says nothing of an operand that is left out.
  void add_condition(const Condition& written, const Located* use) {
    for (const auto& [name, repetition] : clause_.repetitions) {
      if (!places_.contains(repetition) &&
          mentions(written, [&, &own = name](const auto& each) { return each == own; }))
        return repeat(repetition, [&] { add_condition(written, use); });
    }
    Condition condition = written;
    condition.left = settled(written.left, use);
    condition.right = settled(written.right, use);
    if (mentions(condition, [](const std::string& name) { return name == left_out; })) return;
    form_.conditions.push_back(std::move(condition));
  }

  /// The matcher finds each further result from what the earlier ones read.
  void check_left() const {
    std::set<std::size_t> seen;
    for (const Operand& result : form_.left) {
      if (!form_.terms[result.term].op) reject(Fault::left, "each result of the left side must be an operator's");
      if (std::ranges::count(form_.left, result) > 1) reject(Fault::left, "the left side has the same result twice");
      const std::size_t before = seen.size();
      std::set<std::size_t> own{result.term};
      for (std::size_t each = result.term; each > 0; --each) {
        if (!own.contains(each)) continue;
        for (const Operand& operand : form_.terms[each].operands) own.insert(operand.term);
      }
      seen.insert(own.begin(), own.end());
      if (before > 0 && seen.size() == before + own.size())
        reject(Fault::left, "each result of the left side must share a tensor with an earlier one");
    }
    if (seen.size() != form_.terms.size()) reject(Fault::left, "a condition reads a tensor that the left side lacks");
    if (form_.root && !form_.terms[*form_.root].op) reject(Fault::left, "'@' must mark an operator");
  }

  const RuleText& text_;
  const Chooser& choose_;
  std::size_t number_;
  const Clause& clause_;
  Pattern form_;
  bool on_left_ = true;
  int steps_ = 0;
  std::map<std::string, std::size_t> written_;  ///< The terms, by their name or their key.
  std::set<std::string> absent_;
  std::map<std::string_view, std::pair<std::size_t, std::size_t>>
      places_;  ///< In each open repetition, and of how many.
  std::deque<Located> uses_;
  std::vector<std::pair<const Condition*, const Located*>> conditions_;
};

}  // namespace

std::optional<Located> Located::argument(std::string_view name) const {
  if (!use) return std::nullopt;
  const std::vector<std::string>& parameters = use->syntax->pattern->parameters;
  const auto found = std::ranges::find(parameters, name);
  return found == parameters.end() ? std::nullopt : std::optional(use->operand(found - parameters.begin()));
}

Pattern form_of(const RuleText& text, const Choices& choices) {
  const Chooser choose = [&](std::string_view choice, std::size_t) {
    return choices.contains(choice) ? choices.at(choice) : 0;
  };
  return FormWriter(text, choose).write();
}

std::string to_text(const Pattern& form) {
  std::vector<std::string> texts;
  for (const Term& term : std::span(form.terms).first(form.left_terms)) {
    std::vector<std::string_view> operands;
    for (const Operand& operand : term.operands) operands.push_back(texts[operand.term]);
    std::string text = term.op ? fmt::format("{}({:.200})", term.op->name, fmt::to_string(fmt::join(operands, ", ")))
                       : term.is_number() ? fmt::to_string(term.number)
                                          : term.name;
    texts.push_back(std::move(text));
  }
  return texts[form.left[0].term];
}

std::vector<std::shared_ptr<const Pattern>> verified_forms(const RuleText& text) {
  constexpr int most_forms = 4000;
  std::vector<std::shared_ptr<const Pattern>> forms;
  // Counts through the choices like an odometer, whose wheels appear in the order in which they are asked for.
  struct Wheel {
    std::string_view choice;
    std::size_t number, options;
  };
  std::vector<Wheel> wheels;
  const Chooser choose = [&](std::string_view choice, std::size_t options) {
    const auto found = std::ranges::find(wheels, choice, &Wheel::choice);
    return found != wheels.end() ? found->number : wheels.emplace_back(Wheel{choice, 0, options}).number;
  };
  std::vector<int> of_clause(text.clauses.size());
  for (int tried = 0; tried == 0 || !wheels.empty(); ++tried) {
    if (tried == most_forms) throw BadForm("it has too many forms to verify", Fault::left, 0);
    try {
      Pattern form = FormWriter(text, choose).write();
      for (const Wheel& wheel : wheels) form.repeats += wheel.choice.ends_with("...") ? wheel.number : 0;
      if (form.repeats <= most_verified_repeats) forms.push_back(std::make_shared<const Pattern>(std::move(form)));
      ++of_clause[wheels[0].number];
    } catch (const BadForm& bad) {
      if (bad.fault != Fault::count) throw;
    }
    while (!wheels.empty() && ++wheels.back().number == wheels.back().options) wheels.pop_back();
  }
  if (const auto none = std::ranges::find(of_clause, 0); none != of_clause.end() || forms.empty()) {
    throw BadForm(fmt::format("no count up to {} gives its operators their operands", most_verified_repeats),
                  Fault::left, none == of_clause.end() ? 0 : none - of_clause.begin());
  }
  return forms;
}

}  // namespace equigraph
