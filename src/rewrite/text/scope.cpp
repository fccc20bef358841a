#include "rewrite/text/scope.h"

#include <algorithm>
#include <numeric>

#include "support/fail.h"

namespace equigraph {
namespace {

using Data = std::vector<Datum>;

template <class T>
const T& as(const Datum& datum) {
  const T* value = std::get_if<T>(&datum);
  require(value != nullptr, "an expression has a value of the wrong kind");
  return *value;
}

Dim element(const Shape& list, const Datum& index) {
  return list[normal_axis(integer_of(index), static_cast<int>(list.size()))];
}

Datum compose(const Data& x) {
  Shape result;
  for (const Dim& index : as<Shape>(x[1])) result.push_back(element(as<Shape>(x[0]), index));
  return result;
}

Datum inverse_of(const Data& x) {
  const Ints perm = ints_of(x[0]);
  require(std::ranges::is_permutation(perm, iota(std::ssize(perm))), "only a permutation has an inverse");
  return to_shape(inverse(perm));
}

/// On integers, on floats, or on lists element by element.
template <class Combine>
Datum arithmetic(const Data& x) {
  if (std::holds_alternative<Shape>(x[0])) {
    const Shape &a = as<Shape>(x[0]), &b = as<Shape>(x[1]);
    require(a.size() == b.size(), "the lists' lengths differ");
    Shape result(a.size());
    std::ranges::transform(a, b, result.begin(), Combine{});
    return result;
  }
  if (std::holds_alternative<Dim>(x[0]) && std::holds_alternative<Dim>(x[1])) {
    return Combine{}(as<Dim>(x[0]), as<Dim>(x[1]));
  }
  return Combine{}(real_of(x[0]), real_of(x[1]));
}

/// The quotient of two integers, rounded toward zero, or what is left over.
template <class Divide>
Datum division(const Data& x) {
  require(integer_of(x[1]) > 0, "a divisor is not positive");
  return Dim(Divide{}(integer_of(x[0]), integer_of(x[1])));
}

/// A length or a place in a list. Lists are as long as a few ranks at most.
std::int64_t count_of(const Datum& datum) {
  require(0 <= integer_of(datum) && integer_of(datum) <= 256, "a length is out of range");
  return integer_of(datum);
}

Datum sublist(const Data& x) {
  const Shape& list = as<Shape>(x[0]);
  const std::int64_t end = std::min(integer_of(x[2]), std::ssize(list));
  require(count_of(x[1]) <= end, "a part of a list is out of range");
  return Shape(list.begin() + count_of(x[1]), list.begin() + end);
}

Datum sum_of(const Data& x) { return std::accumulate(as<Shape>(x[0]).begin(), as<Shape>(x[0]).end(), Dim(0)); }

Datum largest_of(const Data& x) {
  require(!as<Shape>(x[0]).empty(), "an empty list has no largest element");
  return Dim(std::ranges::max(ints_of(x[0])));
}

Datum reduced(const Data& x) {
  Shape shape = as<Type>(x[0]).shape;
  const Ints axes = normal_axes(ints_of(x[1]), static_cast<int>(shape.size()));
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
    integer_of(x[2]) != 0 ? void(shape[*axis] = 1) : void(shape.erase(shape.begin() + *axis));
  return shape;
}

struct Function {
  std::size_t arity;
  Datum (*compute)(const Data&);
  bool reads_tensor = false;
};

const std::map<std::string_view, Function>& functions() {
  static const std::map<std::string_view, Function> all{
      {"shape", {1, [](const Data& x) -> Datum { return as<Type>(x[0]).shape; }, true}},
      {"rank", {1, [](const Data& x) -> Datum { return Dim(as<Type>(x[0]).rank()); }, true}},
      {"dim", {2, [](const Data& x) -> Datum { return element(as<Type>(x[0]).shape, x[1]); }, true}},
      {"dtype", {1, [](const Data& x) -> Datum { return std::string(name_of(as<Type>(x[0]).dtype)); }, true}},
      {"reduced", {3, reduced, true}},
      {"length", {1, [](const Data& x) -> Datum { return Dim(std::ssize(as<Shape>(x[0]))); }}},
      {"sum", {1, sum_of}},
      {"max", {1, largest_of}},
      {"product", {1, [](const Data& x) -> Datum { return product(as<Shape>(x[0])); }}},
      {"range", {1, [](const Data& x) -> Datum { return to_shape(iota(count_of(x[0]))); }}},
      {"ones", {1, [](const Data& x) -> Datum { return Shape(count_of(x[0]), 1); }}},
      {"[:]", {3, sublist}},
      {"/", {2, division<std::divides<>>}},
      {"%", {2, division<std::modulus<>>}},
      {"compose", {2, compose}},
      {"inverse", {1, inverse_of}},
      {"[]", {2, [](const Data& x) -> Datum { return element(as<Shape>(x[0]), x[1]); }}},
      {"+", {2, arithmetic<std::plus<>>}},
      {"-", {2, arithmetic<std::minus<>>}},
      {"*", {2, arithmetic<std::multiplies<>>}},
  };
  return all;
}

bool surely_differ(const Dim& a, const Dim& b) { return a != b && (a - b).is_static(); }

bool surely_differ(const Datum& a, const Datum& b) {
  if (std::holds_alternative<Dim>(a)) return surely_differ(as<Dim>(a), as<Dim>(b));
  if (!std::holds_alternative<Shape>(a)) return a != b;
  return !std::ranges::equal(as<Shape>(a), as<Shape>(b),
                             [](const Dim& x, const Dim& y) { return !surely_differ(x, y); });
}

bool compare(std::string_view test, Datum a, Datum b) {
  if (std::holds_alternative<float>(a) || std::holds_alternative<float>(b)) {
    a = real_of(a);
    b = real_of(b);
  }
  if (test == "==") return a == b;
  if (test == "!=") return surely_differ(a, b);
  const float excess = real_of(arithmetic<std::minus<>>({a, b}));
  return excess == 0 ? test.ends_with('=') : test.starts_with(excess < 0 ? '<' : '>');
}

}  // namespace

Ints ints_of(const Datum& datum) {
  if (!is_static(as<Shape>(datum))) throw NotFixed("an attribute would depend on a dynamic extent");
  return sizes(as<Shape>(datum));
}

std::int64_t integer_of(const Datum& datum) { return ints_of(Shape{as<Dim>(datum)})[0]; }

float real_of(const Datum& datum) {
  return std::holds_alternative<Dim>(datum) ? static_cast<float>(integer_of(datum)) : as<float>(datum);
}

const std::string& text_of(const Datum& datum) { return as<std::string>(datum); }
const Shape& shape_in(const Datum& datum) { return as<Shape>(datum); }

bool reads_tensor(std::string_view function) { return arity_of(function) > 0 && functions().at(function).reads_tensor; }

std::size_t arity_of(std::string_view function) {
  const auto found = functions().find(function);
  return found == functions().end() ? 0 : found->second.arity;
}

Datum evaluate(const Expression& expression, const Scope& scope) {
  Data operands;
  for (const Expression& operand : expression.operands) operands.push_back(evaluate(operand, scope));
  switch (expression.kind) {
    case Expression::Kind::integer: return Dim(expression.integer);
    case Expression::Kind::real: return expression.real;
    case Expression::Kind::text: return expression.text;
    case Expression::Kind::function: return functions().at(expression.text).compute(operands);
    case Expression::Kind::list: {
      Shape list;
      for (const Datum& operand : operands) {
        const Shape* inner = std::get_if<Shape>(&operand);
        inner ? void(list.insert(list.end(), inner->begin(), inner->end())) : list.push_back(as<Dim>(operand));
      }
      return list;
    }
    case Expression::Kind::name: break;
  }
  const auto found = scope.find(expression.text);
  if (found == scope.end()) fail<NotFixed>("'{}' has no value", expression.text);
  return found->second;
}

bool holds(const Condition& comparison, const Scope& scope) {
  try {
    return compare(comparison.test, evaluate(comparison.left, scope), evaluate(comparison.right, scope)) !=
           comparison.is_negated;
  } catch (const IllFormed&) {
    return comparison.is_negated;
  }
}

void bind_names(const Expression& expression, const Datum& value, Scope& scope) {
  if (expression.kind == Expression::Kind::name) scope.emplace(expression.text, value);
  const auto* list = std::get_if<Shape>(&value);
  if (expression.kind != Expression::Kind::list || !list || list->size() != expression.operands.size()) return;
  for (std::size_t i = 0; i < list->size(); ++i) bind_names(expression.operands[i], Datum((*list)[i]), scope);
}

Datum to_datum(const Attribute& attribute) {
  if (const auto* integer = std::get_if<std::int64_t>(&attribute)) return Dim(*integer);
  if (const auto* list = std::get_if<Ints>(&attribute)) return to_shape(*list);
  if (const auto* real = std::get_if<float>(&attribute)) return *real;
  return to_text(attribute);
}

Attribute to_attribute(const Datum& datum, const Op& op, std::string_view name) {
  const auto spec = std::ranges::find(op.attributes, name, &AttributeSpec::name);
  const bool is_real = spec->fallback ? std::holds_alternative<float>(*spec->fallback) : op.name == "Clip";
  if (is_real) return real_of(datum);
  if (name == "scales") {
    const Ints whole = ints_of(datum);
    return std::vector<float>(whole.begin(), whole.end());
  }
  if (std::holds_alternative<Shape>(datum)) return ints_of(datum);
  if (std::holds_alternative<Dim>(datum)) return integer_of(datum);
  return as<std::string>(datum);
}

Ints whole_permutation(const Ints& perm, int rank) {
  if (perm.empty() || std::ranges::max(perm) >= 0 || std::ssize(perm) > rank) return perm;
  Ints whole = iota(rank - std::ssize(perm));
  for (const std::int64_t axis : perm) whole.push_back(axis + rank);
  return whole;
}

Attributes attributes_of(const Term& term, const Scope& scope, int rank) {
  require(term.rest.empty() || scope.contains(term.rest), "the attributes after '**' have no value");
  Attributes attributes = term.rest.empty() ? Attributes{} : as<Attributes>(scope.at(term.rest));
  for (const auto& [name, expression] : term.attributes) {
    attributes[name] = to_attribute(evaluate(expression, scope), *term.op, name);
  }
  if (const Ints* perm = attributes.get_if<Ints>("perm")) attributes["perm"] = whole_permutation(*perm, rank);
  return attributes;
}

Call call_of(const Term& term, const Scope& scope, std::vector<Type> inputs) {
  Attributes attributes = attributes_of(term, scope, inputs.at(0).rank());
  Call call = make_call(*term.op, std::move(inputs), std::move(attributes), {rule_opset, term.parts});
  require(call.results.size() == term.parts, "a Split has another number of parts than the rule uses");
  return call;
}

}  // namespace equigraph
