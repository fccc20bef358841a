#pragma once

// A text rule as it was written. docs/rules.md describes the language.

#include <string>
#include <utility>
#include <vector>

#include "ops/op.h"

namespace equigraph {

/// What an attribute, or one side of a comparison, is computed from.
struct Expression {
  enum class Kind : std::uint8_t { integer, real, text, name, list, function };

  Kind kind = Kind::integer;
  std::int64_t integer = 0;
  float real = 0;
  std::string text{};  ///< The text, the name, or the function's name. Infix operators and `[]` are functions.
  std::vector<Expression> operands{};
};

/// Result number `part` of a pattern's term.
struct Operand {
  std::size_t term = 0, part = 0;
  friend bool operator==(const Operand&, const Operand&) = default;
};

/// An operator on earlier terms if `op` is set; else the tensor variable `name`; or, with no name, a scalar constant.
struct Term {
  const Op* op = nullptr;
  std::string name{};
  double number = 0;
  std::vector<Operand> operands{};
  std::vector<std::pair<std::string, Expression>> attributes{};
  std::string rest{};     ///< The name after `**`, which stands for all the other attributes.
  std::size_t parts = 1;  ///< How many results it has.

  bool is_variable() const { return !op && !name.empty(); }
  bool is_number() const { return !op && name.empty(); }
  bool is(std::string_view type) const { return op && op->name == type; }
  bool commutes() const { return is("Add") || is("Mul"); }
  const Expression* attribute(std::string_view key) const {
    for (const auto& [each, value] : attributes) {
      if (each == key) return &value;
    }
    return nullptr;
  }
};

/// A comparison such as `==` of two expressions, or a predicate such as `constant` of the tensors they name.
struct Condition {
  std::string test;
  Expression left, right{};

  bool is_predicate() const { return test == "constant" || test == "moderate" || test == "nested"; }
};

struct Pattern {
  /// Each after its operands, and the left side's first. What is written twice is one term, even across the sides.
  std::vector<Term> terms;
  std::size_t left_terms = 0;
  std::vector<Operand> left, right;  ///< The results of each side, in pairs.
  std::vector<Condition> conditions;
  bool unshared = false;  ///< Whether a site's inner values may have no reader outside it.
  std::string source;     ///< The sides and conditions, on one line.

  /// Whether this is a Split that is the whole right side and states no sizes, and so takes those of the left side.
  bool takes_left_sizes(std::size_t term) const {
    return term >= left_terms && terms[term].is("Split") && !terms[term].attribute("split") &&
           right.size() == terms[term].parts && right.front() == Operand{term, 0} &&
           right.back() == Operand{term, right.size() - 1};
  }
};

/// The opset whose defaults and meanings rules are written in.
inline constexpr int rule_opset = 21;

}  // namespace equigraph
