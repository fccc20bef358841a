#include "verify/verify.h"

#include <fmt/ranges.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>

#include "rewrite/text/forms.h"
#include "support/interrupt.h"
#include "verify/family.h"
#include "verify/non_finite.h"
#include "verify/prove.h"
#include "verify/transforms.h"
#include "verify/trial.h"

namespace equigraph {
namespace {

using Outcome = Agreement::Outcome;
using Values = Draw::Values;

/// One run over a rule's family.
struct Pass {
  DataType dtype;
  Arithmetic arithmetic;
  int instances;  ///< It stops at this many...
  int draws;      ///< ...or after this many draws.
};

constexpr Pass over_reals{DataType::f32, Arithmetic::exact, 200, 20000};
constexpr Pass without_proof{DataType::f32, Arithmetic::exact, 800, 20000};
constexpr std::array over_each_type{
    Pass{DataType::f32, Arithmetic::native, 60, 3000}, Pass{DataType::f16, Arithmetic::native, 30, 600},
    Pass{DataType::i8, Arithmetic::native, 60, 600}, Pass{DataType::u8, Arithmetic::native, 30, 600}};

/// Applies a rule to members of its family, and keeps the smallest on which it is wrong.
class FamilyCheck {
 public:
  FamilyCheck(const Rule& rule, int effort) : rule_(rule), effort_(effort), examples_(rule.forms.size()) {}

  void run(const Pass& pass) {
    constexpr int draws_to_shrink = 1500;
    constexpr std::array exact_values{Values::generic, Values::tied, Values::rounding, Values::extreme};
    constexpr std::array opsets{17, 23, 17, 13, 11};
    const int goal = instances_ + pass.instances * effort_;
    if (failure_) return;
    for (int draws = 0, shrinks = 0; failure_ ? shrinks++ < draws_to_shrink : draws < pass.draws * effort_; ++draws) {
      check_interrupt();
      const int seed = next_seed_++;
      // The forms take turns. Once there are enough instances, only those that have none yet are drawn.
      std::size_t form =
          failure_ ? failure_->form : seed / exact_values.size() % std::max<std::size_t>(examples_.size(), 1);
      if (!failure_ && instances_ >= goal) {
        form = first_untried_form();
        if (form == examples_.size()) break;
      }
      Draw draw(seed, pass.dtype, pass.arithmetic == Arithmetic::exact ? exact_values[seed % 4] : Values::rounding,
                rule_.is_text() ? landmarks_of(*rule_.forms[form]) : std::vector<double>{},
                rule_.is_text() ? rule_opset : opsets[seed % 5]);
      Scope scope;
      try {
        rule_.is_text() ? void(scope = draw_text(draw, *rule_.forms[form], pass.dtype)) : rule_.sample(draw.sketch());
      } catch (const IllFormed& fault) {
        ++obstacles_[fault.what()];
        continue;
      }
      const int before = instances_;
      try_out(draw, pass.arithmetic, form);
      if (rule_.is_text() && instances_ > before && !examples_[form]) examples_[form] = std::move(scope);
    }
  }

  /// Tries the prover's doubt in exact arithmetic, which alone can refute.
  void replay(const Doubt& doubt, std::size_t form) {
    constexpr std::int64_t tries = 200, most_elements = 1 << 16;
    for (const auto& [name, value] : doubt.scope) {
      if (const auto* type = std::get_if<Type>(&value); type && product(type->shape).size() > most_elements) return;
    }
    for (int seed = 0; seed < tries && !failure_; ++seed) {
      Draw draw(seed, DataType::f32, seed % 2 == 0 ? Values::extreme : Values::generic, doubt.values);
      try {
        draw.instantiate(*rule_.forms[form], doubt.scope);
      } catch (const IllFormed&) {
        return;
      }
      try_out(draw, Arithmetic::exact, form);
    }
  }

  /// An instance of a text rule's form, once the check has passed.
  const Scope& example(std::size_t form) const { return examples_[form].value(); }
  bool has_passed() const { return verification().holds(); }

  Verification verification() const {
    if (failure_) {
      return {Verdict::refuted,
              describe_difference(failure_->before, failure_->after, failure_->feed, failure_->arithmetic)};
    }
    if (is_opaque_)
      return {Verdict::unknown, "the sides agree only by a law of Exp, Sqrt or the like, which is not modelled"};
    if (const std::size_t form = first_untried_form(); instances_ > 0 && form < examples_.size())
      return {Verdict::unknown, fmt::format("no instance was found of its form {}", to_text(*rule_.forms[form]))};
    if (instances_ > 0) return {Verdict::checked, fmt::format("on {} instances up to rank {}", instances_, rank_)};
    const auto commonest = std::ranges::max_element(obstacles_, {}, [](const auto& each) { return each.second; });
    return {Verdict::unknown, "no instance was found" + (obstacles_.empty() ? "" : ": " + commonest->first)};
  }

 private:
  struct Failure {
    Graph before;
    Rewritten after;
    Feed feed;
    Arithmetic arithmetic;
    std::size_t form;
  };

  std::size_t first_untried_form() const {
    return std::ranges::find(examples_, false, &std::optional<Scope>::has_value) - examples_.begin();
  }

  Scope draw_text(Draw& draw, const Pattern& form, DataType dtype) {
    Scope scope = draw_scope(form, draw.sketch(), dtype, failure_ && !draw.sketch().one_in(4));
    for (const Condition& condition : form.conditions)
      require(condition.is_predicate() || holds(condition, scope), "a condition does not hold");
    draw.instantiate(form, scope);
    return scope;
  }

  void try_out(Draw& draw, Arithmetic arithmetic, std::size_t form) {
    const Graph& before = draw.graph();
    if (failure_ && size_of(before) >= size_of(failure_->before)) return;
    std::vector<Rewritten> rewritten = apply_everywhere(rule_, before);
    if (rewritten.empty()) return;
    const Feed feed = draw.feed();
    for (Rewritten& after : rewritten) {
      const Outcome outcome = compare(before, after, feed, arithmetic).outcome;
      if (outcome == Outcome::different)
        return void(failure_ = Failure{before, std::move(after), feed, arithmetic, form});
      is_opaque_ |= outcome == Outcome::opaque;
      if (outcome != Outcome::same) continue;
      ++instances_;
      for (const Port& port : before.inputs()) rank_ = std::max(rank_, before[port.value].type.rank());
    }
  }

  const Rule& rule_;
  int effort_;
  std::vector<std::optional<Scope>> examples_;  ///< For each form, the first instance.
  int next_seed_ = 0, instances_ = 0, rank_ = 0;
  bool is_opaque_ = false;
  std::map<std::string, int> obstacles_;  ///< Why draws came to nothing, and how often.
  std::optional<Failure> failure_;
};

/// The proof of all of a rule's forms. A doubt goes to the check, which alone can refute.
Proof prove_forms(const Rule& rule, FamilyCheck& check) {
  const std::vector<std::size_t> forms = forms_to_prove(rule.forms);
  Proof all;
  for (const std::size_t form : forms) {
    Proof proof = prove(*rule.forms[form], check.example(form));
    if (proof.doubt) check.replay(*proof.doubt, form);
    if (!proof.rank) return proof;
    all.rank = std::min(*proof.rank, all.rank.value_or(*proof.rank));
  }
  return all;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array names{"proved", "checked", "refuted", "unknown"};
  return names.at(static_cast<std::size_t>(verdict));
}

Verification verify(const Rule& rule, int effort) {
  if (!rule.is_text() && !rule.sample) return {Verdict::unknown, "it has no family of graphs to be checked on"};
  std::vector<std::string> transforms;
  for (const MinimalFilter& tables : rule.transforms) {
    if (std::string fault = fault_of(tables); !fault.empty()) return {Verdict::refuted, std::move(fault)};
    transforms.push_back(fmt::format("F({}, {})", tables.tile(), tables.taps()));
  }
  FamilyCheck checker(rule, effort);
  checker.run(over_reals);
  if (!checker.has_passed()) return checker.verification();
  const Proof proof = prove_forms(rule, checker);
  if (!proof.rank) checker.run(without_proof);
  for (const Pass& pass : over_each_type) {
    if (rule.domain == Domain::any) checker.run(pass);
  }
  Verification result = checker.verification();
  if (!result.holds()) return result;
  if (proof.doubt && proof.doubt->is_certain) {
    return {Verdict::unknown, "Z3 finds it false over the reals, but no float32 counterexample was found"};
  }
  if (proof.rank)
    result = {Verdict::proved, fmt::format("for all extents up to rank {}, and {}", *proof.rank, result.detail)};
  if (rule.forms.size() > 1) result.detail += fmt::format(", in {} forms", rule.forms.size());
  if (std::ranges::any_of(rule.forms, [](const auto& form) { return form->repeats > 0; }))
    result.detail += fmt::format(" with up to {} repeated terms", most_verified_repeats);
  if (rule.domain == Domain::any) result.detail += ", of floats and integers";
  if (!transforms.empty())
    result.detail += fmt::format(", with the transforms {} proved exactly", fmt::join(transforms, ", "));
  result.caveat = effect_on_non_finite(rule);
  return result;
}

std::vector<Verification> verify(std::span<const Rule> rules, int effort) {
  std::vector<Verification> results(rules.size());
  tbb::parallel_for(
      std::size_t{0}, rules.size(), [&](std::size_t index) { results[index] = verify(rules[index], effort); },
      tbb::simple_partitioner());
  return results;
}

}  // namespace equigraph
