#pragma once

// Settling a rule's choices gives one of its forms: a plain pattern, which is what gets matched, built and proved.

#include "rewrite/text/syntax.h"

namespace equigraph {

/// The verifier takes the forms in which the repeated terms stand at most this many times in all.
inline constexpr std::size_t most_verified_repeats = 3;

/// Choices that make no pattern.
class BadForm : public IllFormed {
 public:
  enum class Fault : std::uint8_t {
    count,  ///< An operator gets too few or too many operands from a repetition. The rule may have other forms.
    left,   ///< The rule is malformed: on its left side...
    right,  ///< ...or on its right.
  };
  BadForm(const std::string& cause, Fault kind, std::size_t number) : IllFormed(cause), fault(kind), clause(number) {}

  Fault fault;
  std::size_t clause;
};

/// Throws `BadForm`.
Pattern form_of(const RuleText& text, const Choices& choices);

/// The operators of a form's left side, like `Mul(Conv(x, w), c)`.
std::string to_text(const Pattern& form);

/// Every form, up to `most_verified_repeats`. Throws `BadForm` if the rule is malformed.
std::vector<std::shared_ptr<const Pattern>> verified_forms(const RuleText& text);

}  // namespace equigraph
