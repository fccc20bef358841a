#pragma once

// What a pattern's names stand for at one site, and what its expressions then come to.

#include <map>
#include <variant>

#include "rewrite/text/pattern.h"

namespace equigraph {

/// An integer, a list of them, a float, a text, the attributes behind a `**`, or a tensor's type.
using Datum = std::variant<Dim, Shape, float, std::string, Attributes, Type>;
using Scope = std::map<std::string, Datum, std::less<>>;

/// An expression needs a name that has no value yet, or a number where there is a dynamic extent.
class NotFixed : public IllFormed {
 public:
  using IllFormed::IllFormed;
};

/// These throw `IllFormed` if the datum is of another kind, and `NotFixed` if it holds a dynamic extent.
std::int64_t integer_of(const Datum& datum);
Ints ints_of(const Datum& datum);
float real_of(const Datum& datum);
const std::string& text_of(const Datum& datum);
/// A list, whose extents may be dynamic.
const Shape& shape_in(const Datum& datum);

/// Whether the function's first argument is a tensor.
bool reads_tensor(std::string_view function);
/// How many arguments a function of the language takes, or 0 if there is none of this name.
std::size_t arity_of(std::string_view function);

/// Throws `IllFormed` if the expression has no value, as for an axis out of range.
Datum evaluate(const Expression& expression, const Scope& scope);

/// Whether a comparison holds for every value of the dynamic extents; or, if it is negated, whether that is not so.
bool holds(const Condition& comparison, const Scope& scope);

/// Gives a name, or the names in a list, their parts of `value`, unless they have a value already.
void bind_names(const Expression& expression, const Datum& value, Scope& scope);

Datum to_datum(const Attribute& attribute);
/// The datum in the type of this attribute of the operator. Throws `IllFormed`.
Attribute to_attribute(const Datum& datum, const Op& op, std::string_view name);

/// A `perm` of negative axes orders the last axes, and leaves the others in place. Any other is returned as it is.
Ints whole_permutation(const Ints& perm, int rank);

/// The attributes that a term states, for a first operand of this rank. Throws `IllFormed`.
Attributes attributes_of(const Term& term, const Scope& scope, int rank);

/// The term as a call in normal form. Throws `IllFormed`.
Call call_of(const Term& term, const Scope& scope, std::vector<Type> inputs);

}  // namespace equigraph
