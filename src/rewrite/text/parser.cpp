// The grammar of rule files.

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "rewrite/text/load.h"
#include "rewrite/text/match.h"
#include "rewrite/text/scanner.h"
#include "support/fail.h"

namespace equigraph {
namespace {

constexpr std::int64_t language_version = 1;
constexpr int most_tokens = 400;  // In one rule. It bounds every recursion over a pattern.

using Kind = Expression::Kind;

template <class T>
bool read_number(const std::string& text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size();
}

/// Reads one rule, from its name on.
class RuleParser {
 public:
  explicit RuleParser(Scanner& scanner) : in_(scanner) {}

  Rule parse() {
    rule_.name = in_.word("the rule's name", "-.");
    if (in_.take("[")) listed("]", [&] { tag(); });
    in_.expect(":", "':' after the rule's name");
    const std::size_t start = in_.position();
    pattern_.left = side();
    check_left(start);
    pattern_.left_terms = pattern_.terms.size();
    on_left_ = false;
    const std::size_t arrow = in_.position();
    in_.expect("=>");
    pattern_.right = side();
    if (pattern_.left.size() != pattern_.right.size()) {
      reject(arrow, "the left side has {} results and the right side {}", pattern_.left.size(), pattern_.right.size());
    }
    while (in_.take("if") || (!pattern_.conditions.empty() && in_.take("and"))) condition();
    if (!in_.at_end() && !in_.at("rule"))
      in_.fail_expecting(pattern_.conditions.empty() ? "'if' or 'rule'" : "'and' or 'rule'");
    for (const auto& [name, role, position] : uses_) check_use(name, role, position);
    pattern_.source = in_.since(start);
    return with_pattern(std::move(rule_), std::move(pattern_));
  }

 private:
  enum class Role : std::uint8_t { tensor, attribute, rest };
  struct NameUse {
    std::string name;
    Role role;
    std::size_t position;
  };

  template <class... Args>
  [[noreturn]] void reject(std::size_t position, fmt::format_string<Args...> format, Args&&... args) const {
    in_.fail_at(position, fmt::format(format, std::forward<Args>(args)...));
  }

  void count_token() {
    if (++tokens_ > most_tokens) reject(in_.position(), "{} is too long for a rule", rule_.name);
  }

  void listed(std::string_view close, const std::function<void()>& item) {
    if (in_.take(close)) return;
    do {
      item();
    } while (in_.take(","));
    in_.expect(close, fmt::format("',' or '{}'", close));
  }

  void tag() {
    const std::size_t start = in_.position();
    const std::string name = in_.word("a tag", "-");
    if (name == "cleanup" || name == "portable" || name == "tuned") {
      rule_.phase = name == "cleanup" ? Phase::cleanup : name == "portable" ? Phase::portable : Phase::tuned;
    } else if (name == "reals" || name == "any-type") {
      rule_.domain = name == "reals" ? Domain::reals : Domain::any;
    } else if (name == "unshared") {
      pattern_.unshared = true;
    } else {
      reject(start, "there is no tag '{}'; the tags are cleanup, portable, tuned, reals, any-type and unshared", name);
    }
  }

  /// A name is bound where the left side has it alone, and can be used anywhere in the rule.
  std::string name(Role role, bool binds) {
    const std::size_t start = in_.position();
    if (in_.at("rule") || in_.at("if") || in_.at("and")) in_.fail_expecting("a name");
    std::string text = in_.word(role == Role::tensor ? "a tensor's name" : "a value");
    note_use(text, role, start, binds);
    return text;
  }

  void note_use(const std::string& name, Role role, std::size_t position, bool binds) {
    if (binds && on_left_) roles_.emplace(name, role);
    uses_.push_back({name, role, position});
  }

  void check_use(const std::string& name, Role role, std::size_t position) const {
    constexpr std::array descriptions{"a tensor", "an attribute's value", "the attributes after '**'"};
    const auto bound = roles_.find(name);
    if (bound == roles_.end()) reject(position, "'{}' is not bound by the left side of {}", name, rule_.name);
    if (bound->second == role) return;
    reject(position, "'{}' stands for {}, not {}", name, descriptions.at(static_cast<int>(bound->second)),
           descriptions.at(static_cast<int>(role)));
  }

  std::vector<Operand> side() {
    std::vector<Operand> results;
    term(results, on_left_ ? 2 : pattern_.left.size());
    while (in_.take(",")) term(results);
    return results;
  }

  /// The matcher finds each further result from what the earlier ones read.
  void check_left(std::size_t start) const {
    std::set<std::size_t> seen;
    for (const Operand& result : pattern_.left) {
      if (!pattern_.terms[result.term].op) reject(start, "each result of the left side must be an operator's");
      if (std::ranges::count(pattern_.left, result) > 1) reject(start, "the left side has the same result twice");
      const std::size_t before = seen.size();
      std::set<std::size_t> own{result.term};
      for (std::size_t each = result.term; each > 0; --each) {
        if (!own.contains(each)) continue;
        for (const Operand& operand : pattern_.terms[each].operands) own.insert(operand.term);
      }
      seen.insert(own.begin(), own.end());
      if (before > 0 && seen.size() == before + own.size()) {
        reject(start, "each result of the left side must share a tensor with an earlier one");
      }
    }
  }

  /// Appends a term's results. A Split that says nothing else has `parts` of them.
  void term(std::vector<Operand>& results, std::size_t parts = 2) {
    count_token();
    const std::size_t start = in_.position(), known_terms = pattern_.terms.size();
    Term made;
    if (in_.at_number()) {
      const std::string text = in_.number();
      if (!read_number(text, made.number)) reject(start, "'{}' is not a number", text);
      pattern_.terms.push_back(made);
      return results.push_back({pattern_.terms.size() - 1});
    }
    if (in_.at("rule") || in_.at("if")) in_.fail_expecting("an operator or a name");
    const std::string word = in_.word("an operator or a name");
    if (in_.take("(")) {
      made = call(word, start, parts);
    } else {
      made.name = word;
      note_use(word, Role::tensor, start, true);
    }
    std::string key = fmt::format("{}{}", made.parts, in_.since(start));
    std::erase(key, ' ');
    const auto [known, is_new] = written_.emplace(key, pattern_.terms.size());
    if (is_new) {
      pattern_.terms.push_back(made);
    } else {
      pattern_.terms.resize(known_terms);  // Its numbers were read before.
    }
    if (!made.is("Split") || !in_.take("[")) {
      for (std::size_t part = 0; part < made.parts; ++part) results.push_back({known->second, part});
      return;
    }
    const std::size_t place = in_.position();
    std::size_t part = 0;
    if (!read_number(in_.number(), part) || part >= made.parts) reject(place, "this Split has {} parts", made.parts);
    in_.expect("]");
    results.push_back({known->second, part});
  }

  Term call(const std::string& op_type, std::size_t start, std::size_t parts) {
    Term made{.op = find_op(op_type)};
    if (!made.op) reject(start, "rules know no operator '{}'", op_type);
    int slot = 0;
    listed(")", [&] { argument(made, slot++); });
    const auto count = std::ssize(made.operands);
    if (count < made.op->min_inputs || count > made.op->max_inputs) {
      const int limit = count < made.op->min_inputs ? made.op->min_inputs : made.op->max_inputs;
      const char* bound = made.op->min_inputs == made.op->max_inputs ? "" : count < limit ? "at least " : "at most ";
      reject(start, "{} takes {}{} operand{}, not {}", op_type, bound, limit, limit == 1 ? "" : "s", count);
    }
    if (made.is("Split")) {
      const Expression* sizes = made.attribute("split");
      const bool is_listed = sizes && sizes->kind == Kind::list && !sizes->operands.empty();
      made.parts = is_listed ? sizes->operands.size() : in_.at("[") ? 2 : std::max<std::size_t>(parts, 2);
    }
    return made;
  }

  void argument(Term& made, int slot) {
    const std::size_t start = in_.position();
    const auto& specs = made.op->attributes;
    if (in_.take("**")) {
      if (!made.rest.empty()) reject(start, "an operator takes one '**'");
      made.rest = name(Role::rest, true);
      return;
    }
    // What ONNX passes as a constant input, such as Reshape's shape, may be written in that place too.
    auto spec = std::ranges::find(specs, slot, &AttributeSpec::slot);
    if (in_.at_attribute()) {
      const std::string key = in_.word("an attribute");
      in_.expect("=");
      spec = std::ranges::find(specs, key, &AttributeSpec::name);
      if (spec == specs.end()) reject(start, "{} has no attribute '{}'", made.op->name, key);
    }
    if (spec == specs.end()) return term(made.operands);
    if (made.attribute(spec->name)) reject(start, "'{}' is given twice", spec->name);
    made.attributes.emplace_back(spec->name, expression());
    if (on_left_) note_binders(made.attributes.back().second);
  }

  void note_binders(const Expression& value) {
    if (value.kind == Kind::name) roles_.emplace(value.text, Role::attribute);
    if (value.kind != Kind::list) return;
    for (const Expression& element : value.operands) note_binders(element);
  }

  void condition() {
    Condition made;
    if (in_.at("constant") || in_.at("moderate") || in_.at("nested")) {
      made.test = in_.word("a predicate");
      in_.expect("(");
      made.left = {.kind = Kind::name, .text = name(Role::tensor, false)};
      if (made.test == "nested") {
        in_.expect(",");
        made.right = {.kind = Kind::name, .text = name(Role::tensor, false)};
      }
      in_.expect(")");
    } else {
      made.left = expression();
      for (const char* test : {"==", "!=", "<=", ">=", "<", ">"}) {
        if (made.test.empty() && in_.take(test)) made.test = test;
      }
      if (made.test.empty()) in_.fail_expecting("a comparison such as '=='");
      made.right = expression();
    }
    pattern_.conditions.push_back(std::move(made));
  }

  static Expression function(std::string name, std::vector<Expression> operands) {
    return {.kind = Kind::function, .text = std::move(name), .operands = std::move(operands)};
  }

  Expression expression() {
    Expression sum = product();
    for (bool adds = false; (adds = in_.take("+")) || in_.take("-");)
      sum = function(adds ? "+" : "-", {sum, product()});
    return sum;
  }

  Expression product() {
    Expression result = indexed();
    while (in_.take("*")) result = function("*", {result, indexed()});
    return result;
  }

  Expression indexed() {
    Expression result = atom();
    for (; in_.take("["); in_.expect("]")) result = function("[]", {result, expression()});
    return result;
  }

  Expression atom() {
    count_token();
    const std::size_t start = in_.position();
    Expression made;
    if (in_.at_number()) {
      const std::string text = in_.number();
      made.kind = read_number(text, made.integer) ? Kind::integer : Kind::real;
      if (made.kind == Kind::real && !read_number(text, made.real)) reject(start, "'{}' is not a number", text);
    } else if (in_.at("\"")) {
      made = {.kind = Kind::text, .text = in_.quoted()};
    } else if (in_.take("[")) {
      made.kind = Kind::list;
      listed("]", [&] { made.operands.push_back(expression()); });
    } else if (in_.take("(")) {
      made = expression();
      in_.expect(")");
    } else {
      made = {.kind = Kind::name, .text = name(Role::attribute, false)};
      if (in_.take("(")) made = arguments_of(made.text, start);
    }
    return made;
  }

  Expression arguments_of(const std::string& function_name, std::size_t start) {
    uses_.pop_back();
    const std::size_t arity = arity_of(function_name);
    if (arity == 0) reject(start, "there is no function '{}'", function_name);
    const bool reads_tensor = function_name == "shape" || function_name == "rank" || function_name == "dim";
    std::vector<Expression> operands;
    listed(")", [&] {
      const bool is_tensor = reads_tensor && operands.empty();
      operands.push_back(is_tensor ? Expression{.kind = Kind::name, .text = name(Role::tensor, false)} : expression());
    });
    if (operands.size() != arity) reject(start, "{} takes {} arguments, not {}", function_name, arity, operands.size());
    return function(function_name, std::move(operands));
  }

  Scanner& in_;
  Rule rule_;
  Pattern pattern_;
  bool on_left_ = true;
  int tokens_ = 0;
  std::map<std::string, std::size_t> written_;  ///< The terms, by their text.
  std::map<std::string, Role> roles_;
  std::vector<NameUse> uses_;
};

void read_version(Scanner& in) {
  const std::size_t start = in.position();
  if (!in.take("version")) return;
  const std::string text = in.number();
  if (text == std::to_string(language_version)) return;
  in.fail_at(start, fmt::format("this is version {} of the rule language, and this release reads version {}", text,
                                language_version));
}

}  // namespace

Rules parse_rules(std::string_view text, const std::string& file_name) {
  Scanner in(text, file_name);
  read_version(in);
  Rules rules;
  std::set<std::string> names;
  do {
    in.expect("rule");
    const std::size_t start = in.position();
    rules.push_back(RuleParser(in).parse());
    if (!names.insert(rules.back().name).second) {
      in.fail_at(start, fmt::format("there is already a rule named {}", rules.back().name));
    }
  } while (!in.at_end());
  return rules;
}

}  // namespace equigraph
