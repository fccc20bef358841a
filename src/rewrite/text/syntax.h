#pragma once

// A text rule as it was written, with its choices still open. docs/rule-language.md describes the language.

#include <map>
#include <memory>
#include <optional>

#include "rewrite/text/pattern.h"

namespace equigraph {

struct NamedPattern;

/// What stands for a tensor.
struct Syntax {
  enum class Kind : std::uint8_t { number, variable, parameter, call, named_pattern, constructor };

  Kind kind = Kind::number;
  double number = 0;
  std::string name{};            ///< Of the variable, the parameter, or the class of operators.
  std::vector<const Op*> ops{};  ///< A call's operator, or the members of its class.
  bool by_shape = false;         ///< It is a `Reshaped`.
  std::shared_ptr<const NamedPattern> pattern{};
  const Constructor* constructor = nullptr;
  std::vector<Syntax> operands{};
  Term::Arguments attributes{};  ///< Those of a constructor have no names.
  std::string rest{};

  std::size_t parts = 0;              ///< Of a Split that says how many it has.
  std::optional<std::size_t> part{};  ///< The number in `[0]`.
  bool takes_each_part = false;       ///< `[each]`
  bool is_optional = false;           ///< `?`
  bool is_root = false;               ///< `@`
  std::string label{};                ///< The name after `as`.
  std::string repetition{};           ///< If it ends in `...`, the choice that says how often it stands.
};

struct NamedPattern {
  struct Alternative {
    Syntax body;
    std::vector<Condition> conditions;
  };
  std::string name;
  std::vector<std::string> parameters;
  std::vector<Alternative> alternatives;
};

/// One `left => right if conditions`.
struct Clause {
  std::vector<Syntax> left, right;
  std::vector<Condition> conditions;
  std::map<std::string, std::string, std::less<>> repetitions;  ///< For each repeated name, its repetition.
};

struct RuleText {
  std::vector<Clause> clauses;
  /// `for name in values named "prefix"`. There are no variants if `values` is empty.
  struct Variants {
    std::string name, prefix;
    Ints values;
  } variants;
  Pattern common;  ///< What all its forms share: the tags and the source.
};

/// A number for each choice that a rule leaves open: its clause, its variant, the alternative of a named pattern, the
/// member of a class, whether an optional operand is there, and how often a term is repeated. The keys are strings of
/// the `RuleText`, or the two below.
using Choices = std::map<std::string_view, std::size_t>;
inline constexpr std::string_view clause_choice = "|", variant_choice = "for";

/// A piece of syntax, with the uses of named patterns that led to it.
struct Located {
  const Syntax* syntax;
  const Located* use = nullptr;  ///< The use of the named pattern whose body holds it.

  Located operand(std::size_t slot) const { return {&syntax->operands[slot], use}; }
  /// Inside the body of a named pattern, the operand that was given for this name, if it is a parameter.
  std::optional<Located> argument(std::string_view name) const;
  /// The same syntax, with a parameter replaced by what was given for it.
  Located resolved() const {
    return syntax->kind == Syntax::Kind::parameter ? argument(syntax->name)->resolved() : *this;
  }
};

}  // namespace equigraph
