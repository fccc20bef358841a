#include "rewrite/text/expressions.h"

#include <array>

#include "rewrite/text/library.h"

namespace equigraph {
namespace {

using Kind = Expression::Kind;
using Role = Names::Role;

Expression applied(std::string name, std::vector<Expression> operands) {
  return {.kind = Kind::function, .text = std::move(name), .operands = std::move(operands)};
}

}  // namespace

void ExpressionReader::count_token() {
  constexpr int most_tokens = 400;
  if (++tokens_ > most_tokens) reject(in.position(), "{} is too long for a rule", declared);
}

void ExpressionReader::listed(std::string_view close, const std::function<void()>& item) {
  if (in.take(close)) return;
  do {
    item();
  } while (in.take(","));
  in.expect(close, fmt::format("',' or '{}'", close));
}

std::string ExpressionReader::name(Role role) {
  const std::size_t start = in.position();
  if (in.at("rule") || in.at("if") || in.at("and")) in.fail_expecting("a name");
  return names.mentions.emplace_back(in.word(role == Role::tensor ? "a tensor's name" : "a value"), role, start).name;
}

void ExpressionReader::check_mentions() {
  constexpr std::array descriptions{"a tensor", "an attribute's value", "the attributes after '**'"};
  for (const auto& [name, role, position] : std::exchange(names.mentions, {})) {
    const auto bound = names.bound.find(name);
    if (bound == names.bound.end()) reject(position, "'{}' is not bound by the left side of {}", name, declared);
    if (bound->second == role) continue;
    reject(position, "'{}' stands for {}, not {}", name, descriptions.at(static_cast<int>(bound->second)),
           descriptions.at(static_cast<int>(role)));
  }
}

std::vector<Condition> ExpressionReader::conditions() {
  std::vector<Condition> all;
  while (in.take("if") || (!all.empty() && in.take("and"))) all.push_back(condition());
  return all;
}

Condition ExpressionReader::condition() {
  Condition made{.is_negated = in.take("not")};
  made.predicate = find_predicate(in.called_word());
  if (const Predicate* predicate = made.predicate) {
    made.test = predicate->name;
    made.left = {.kind = Kind::list, .operands = arguments(predicate->tensors, predicate->tensors + predicate->values)};
    return made;
  }
  made.left = expression();
  for (const char* test : {"==", "!=", "<=", ">=", "<", ">"}) {
    if (made.test.empty() && in.take(test)) made.test = test;
  }
  if (made.test.empty()) in.fail_expecting("a comparison such as '=='");
  made.right = expression();
  return made;
}

Expression ExpressionReader::expression() {
  Expression sum = product();
  for (bool adds = false; (adds = in.take("+")) || in.take("-");) sum = applied(adds ? "+" : "-", {sum, product()});
  return sum;
}

Expression ExpressionReader::product() {
  for (Expression result = indexed();;) {
    const char* sign = in.take("*") ? "*" : in.take("/") ? "/" : in.take("%") ? "%" : nullptr;
    if (!sign) return result;
    result = applied(sign, {result, indexed()});
  }
}

Expression ExpressionReader::indexed() {
  Expression result = atom();
  for (; in.take("["); in.expect("]")) {
    const Expression place = expression();
    result = !in.take(":")
                 ? applied("[]", {result, place})
                 : applied("[:]", {result, place, in.at("]") ? Expression{.integer = INT64_MAX} : expression()});
  }
  return result;
}

Expression ExpressionReader::atom() {
  count_token();
  const std::size_t start = in.position();
  Expression made;
  if (in.at_number()) {
    const std::string text = in.number();
    made.kind = read_number(text, made.integer) ? Kind::integer : Kind::real;
    if (made.kind == Kind::real && !read_number(text, made.real)) reject(start, "'{}' is not a number", text);
  } else if (in.at("\"")) {
    made = {.kind = Kind::text, .text = in.quoted()};
  } else if (in.take("[")) {
    made.kind = Kind::list;
    listed("]", [&] { made.operands.push_back(expression()); });
  } else if (in.take("(")) {
    made = expression();
    in.expect(")");
  } else if (const std::string function(in.called_word()); !function.empty()) {
    const std::size_t arity = function == "before" ? 1 : arity_of(function);
    if (arity == 0) reject(start, "there is no function '{}'", function);
    made = applied(function, arguments(reads_tensor(function) ? 1 : 0, arity));
  } else {
    made = {.kind = Kind::name, .text = name(Role::attribute)};
  }
  return made;
}

std::vector<Expression> ExpressionReader::arguments(std::size_t tensors, std::size_t arity) {
  const std::size_t start = in.position();
  const std::string function = in.word("a function");
  in.expect("(");
  std::vector<Expression> all;
  listed(")", [&] {
    all.push_back(all.size() < tensors ? Expression{.kind = Kind::name, .text = name(Role::tensor)} : expression());
  });
  if (all.size() != arity) reject(start, "{} takes {} arguments, not {}", function, arity, all.size());
  return all;
}

}  // namespace equigraph
