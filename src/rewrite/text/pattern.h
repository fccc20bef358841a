#pragma once

// One form of a text rule: two plain graphs and their conditions.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/op.h"

namespace equigraph {

struct Constructor;
struct Predicate;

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

/// An operator or a constructor on earlier terms; else the tensor variable `name`; or, with no name, a scalar constant.
struct Term {
  using Arguments = std::vector<std::pair<std::string, Expression>>;

  const Op* op = nullptr;
  std::string name{};
  double number = 0;
  std::vector<Operand> operands{};
  Arguments attributes{};
  std::string rest{};     ///< The name after `**`, which stands for all the other attributes.
  std::size_t parts = 1;  ///< How many results it has.
  const Constructor* constructor = nullptr;
  /// A Reshape that stands for any node which only changes the shape. Its `shape` is the result's, and may be dynamic.
  bool by_shape = false;
  bool is_any_activation = false;  ///< The rule has the same form for each other member of that class.

  bool is_variable() const { return !name.empty(); }
  bool is_number() const { return !op && !constructor && name.empty(); }
  bool is(std::string_view type) const { return op && op->name == type; }
  bool commutes() const { return op && op->commutes; }
  const Expression* attribute(std::string_view key) const {
    for (const auto& [each, value] : attributes) {
      if (each == key) return &value;
    }
    return nullptr;
  }
};

/// A comparison such as `==` of two expressions, or a predicate such as `constant`, whose arguments `left` lists.
struct Condition {
  std::string test;
  Expression left, right{};
  const Predicate* predicate = nullptr;
  bool is_negated = false;

  bool is_predicate() const { return predicate != nullptr; }
};

struct Pattern {
  /// Each after its operands, and the left side's first. What is written twice is one term, even across the sides.
  std::vector<Term> terms;
  std::size_t left_terms = 0;
  std::vector<Operand> left, right;  ///< The results of each side, in pairs.
  std::vector<Condition> conditions;
  std::map<std::string, Operand, std::less<>> labels;  ///< The operators' results that expressions name.
  std::optional<std::size_t> root;  ///< The term that a site is named by, if that is not the first result.
  std::string variant;              ///< Like `by 4`, where 4 is its number.
  std::int64_t variant_number = 0;
  std::size_t repeats = 0;   ///< How many terms its repetitions came to.
  bool unshared = false;     ///< Whether a site's inner values may have no reader outside it.
  bool takes_empty = false;  ///< Whether it matches tensors with an extent that is fixed at 0.
  std::string source;        ///< The whole rule's sides and conditions, on one line.

  /// Whether this is a Split that is the whole right side and states no sizes, and so takes those of the left side.
  bool takes_left_sizes(std::size_t term) const {
    return term >= left_terms && terms[term].is("Split") && !terms[term].attribute("split") &&
           right.size() == terms[term].parts && right.front() == Operand{term, 0} &&
           right.back() == Operand{term, right.size() - 1};
  }
};

/// The opset whose defaults and meanings rules are written in.
inline constexpr int rule_opset = 23;

}  // namespace equigraph
