// The grammar of rule files: their declarations, and the sides of a rule.

#include <algorithm>
#include <set>

#include "rewrite/text/expressions.h"
#include "rewrite/text/forms.h"
#include "rewrite/text/library.h"
#include "rewrite/text/load.h"
#include "rewrite/text/migration.h"
#include "rewrite/text/text_rule.h"

namespace equigraph {
namespace {

using Role = Names::Role;

constexpr int language_version = 2;

/// What a file has declared so far.
struct Declarations {
  std::map<std::string, std::vector<const Op*>> classes{};
  std::map<std::string, std::pair<std::shared_ptr<const NamedPattern>, Names>> patterns{};
};

/// Reads one declaration, from its name on.
class DeclarationReader : private ExpressionReader {
 public:
  DeclarationReader(Scanner& scanner, Declarations& file) : ExpressionReader(scanner), file_(file) {}

  void read_class() {
    read_new_name("the class's name");
    in.expect("=");
    std::vector<const Op*> members;
    do {
      const std::size_t start = in.position();
      members.push_back(op_named(in.dotted_word("an operator"), start));
    } while (in.take("|"));
    file_.classes[declared] = std::move(members);
  }

  void read_pattern() {
    read_new_name("the pattern's name");
    in.expect("(");
    listed(")", [&] { parameters_.push_back(in.word("a parameter's name")); });
    in.expect("=");
    NamedPattern pattern{declared, parameters_, {}};
    do {
      Syntax body = term();
      pattern.alternatives.push_back({std::move(body), conditions()});
    } while (in.take("|"));
    std::erase_if(names.mentions, [&](const Names::Mention& each) { return is_parameter(each.name); });
    file_.patterns[declared] = {std::make_shared<const NamedPattern>(std::move(pattern)), std::move(names)};
  }

  Rule read_rule() {
    Rule rule{declared = in.word("the rule's name", "-.")};
    if (in.take("[")) listed("]", [&] { tag(rule); });
    in.expect(":", "':' after the rule's name");
    const std::size_t start = in.position();
    if (in.take("for")) variants();
    do {
      clause();
    } while (in.take("|"));
    if (!in.at_end() && !in.at("rule") && !in.at("pattern") && !in.at("class"))
      in.fail_expecting(text_.clauses.back().conditions.empty() ? "'if' or 'rule'" : "'and' or 'rule'");
    text_.common.source = in.since(start);
    try {
      return with_text(std::move(rule), std::move(text_));
    } catch (const BadForm& bad) {
      const auto [left, arrow] = places_.at(bad.clause);
      in.fail_at(bad.fault == BadForm::Fault::right ? arrow : left, bad.what());
    }
  }

 private:
  bool is_parameter(const std::string& name) const { return std::ranges::count(parameters_, name) > 0; }

  void read_new_name(std::string_view what) {
    const std::size_t start = in.position();
    declared = in.word(what);
    if (find_op(declared) || find_constructor(declared) || !class_named(declared).empty() ||
        file_.patterns.contains(declared) || declared == "Reshaped")
      reject(start, "the name {} is taken", declared);
  }

  const Op* op_named(const std::string& name, std::size_t start) const {
    const Op* op = find_op(name);
    if (!op) reject(start, "rules know no operator '{}'", name);
    return op;
  }

  std::vector<const Op*> class_named(const std::string& name) const {
    return file_.classes.contains(name) ? file_.classes.at(name) : builtin_class(name);
  }

  void tag(Rule& rule) {
    static const std::map<std::string, Phase> phases{
        {"cleanup", Phase::cleanup}, {"portable", Phase::portable}, {"tuned", Phase::tuned}, {"finish", Phase::finish}};
    const std::size_t start = in.position();
    const std::string name = in.word("a tag", "-");
    if (phases.contains(name)) {
      rule.phase = phases.at(name);
    } else if (name == "reals" || name == "any-type") {
      rule.domain = name == "reals" ? Domain::reals : Domain::any;
    } else if (name == "unshared" || name == "any-size") {
      (name == "unshared" ? text_.common.unshared : text_.common.takes_empty) = true;
    } else {
      reject(start,
             "there is no tag '{}'; the tags are cleanup, finish, portable, tuned, reals, any-type, any-size and "
             "unshared",
             name);
    }
  }

  void variants() {
    text_.variants.name = in.word("a name");
    in.expect("in");
    do {
      count_token();
      text_.variants.values.push_back(number<std::int64_t>());
    } while (in.take(","));
    in.expect("named", "',' or 'named'");
    if (!in.at("\"")) in.fail_expecting("the variants' name in quotation marks");
    text_.variants.prefix = in.quoted();
    in.expect(":");
  }

  void clause() {
    Clause& made = text_.clauses.emplace_back();
    names.bound.clear();
    if (!text_.variants.values.empty()) names.bound[text_.variants.name] = Role::attribute;
    const std::size_t start = in.position();
    on_left_ = true;
    made.left = side();
    on_left_ = false;
    places_.emplace_back(start, in.position());
    in.expect("=>");
    made.right = side();
    made.conditions = conditions();
    check_mentions();
  }

  std::vector<Syntax> side() {
    std::vector<Syntax> results{repeatable_term()};
    while (in.take(",")) results.push_back(repeatable_term());
    return results;
  }

  void bind(const std::string& name, Role role) {
    if (on_left_) names.bound.emplace(name, role);
  }

  /// The tensors' names in it. What a Split takes its parts of is the same for each part.
  static void collect_names(const Syntax& syntax, std::vector<std::string>& found) {
    if (syntax.takes_each_part) return found.emplace_back("each"), void();
    if (syntax.kind == Syntax::Kind::variable) found.push_back(syntax.name);
    for (const Syntax& operand : syntax.operands) collect_names(operand, found);
    if (!syntax.label.empty()) found.push_back(syntax.label);
  }

  /// The names that first appear in a repeated term of the left side stand for another tensor each time.
  Syntax repeatable_term() {
    const std::size_t start = in.position();
    const std::map<std::string, Role> bound_before = names.bound;
    Syntax made = term();
    if (!in.take("...")) return made;
    if (text_.clauses.empty()) reject(start, "a named pattern holds no '...'");
    auto& repetitions = text_.clauses.back().repetitions;
    std::vector<std::string> own;
    collect_names(made, own);
    const auto known = std::ranges::find_if(own, [&](const std::string& name) { return repetitions.contains(name); });
    if (known != own.end()) made.repetition = repetitions.at(*known);
    for (const std::string& name : own) {
      if (!on_left_ || bound_before.contains(name)) continue;
      if (made.repetition.empty()) made.repetition = name + "...";
      repetitions.emplace(name, made.repetition);
    }
    if (made.repetition.empty()) reject(start, "nothing in this term is repeated on the left side");
    return made;
  }

  Syntax term() {
    count_token();
    const bool is_root = in.take("@");
    const std::size_t start = in.position();
    if (in.at_number()) return {.number = number<double>()};
    if (in.at("rule") || in.at("if")) in.fail_expecting("an operator or a name");
    const std::string word = in.dotted_word("an operator or a name");
    Syntax made = in.take("(") ? call(word, start) : tensor(word, start);
    made.is_root = is_root;
    if (made.kind != Syntax::Kind::variable && made.kind != Syntax::Kind::parameter && in.take("as"))
      bind(made.label = in.word("a name"), Role::tensor);
    return made;
  }

  Syntax tensor(const std::string& word, std::size_t start) {
    if (is_parameter(word)) return {.kind = Syntax::Kind::parameter, .name = word};
    bind(word, Role::tensor);
    names.mentions.push_back({word, Role::tensor, start});
    return {.kind = Syntax::Kind::variable, .name = word, .is_optional = in.take("?")};
  }

  Syntax call(const std::string& word, std::size_t start) {
    if (file_.patterns.contains(word)) return pattern_use(word, start);
    if (const Constructor* constructor = find_constructor(word)) return construction(*constructor, start);
    Syntax made{.kind = Syntax::Kind::call, .ops = class_named(word), .by_shape = word == "Reshaped"};
    if (made.ops.empty()) {
      made.ops = {op_named(made.by_shape ? "Reshape" : word, start)};
    } else {
      made.name = word;
    }
    int slot = 0;
    listed(")", [&] { argument(made, slot++); });
    if (made.by_shape && (made.attributes.size() != 1 || made.attributes[0].first != "shape" || !made.rest.empty()))
      reject(start, "Reshaped takes a tensor and a shape");
    for (const Op* op : made.ops) check_operand_count(made, *op, start);
    if (word == "Split") split_parts(made);
    return made;
  }

  void check_operand_count(const Syntax& made, const Op& op, std::size_t start) const {
    std::int64_t count = 0;
    for (const Syntax& operand : made.operands) {
      if (!operand.repetition.empty()) return;
      const bool is_whole_split = operand.ops.size() == 1 && operand.ops[0]->name == "Split" && !operand.part;
      count += !is_whole_split || operand.takes_each_part ? 1 : operand.parts > 0 ? static_cast<int>(operand.parts) : 2;
    }
    if (op.min_inputs <= count && count <= op.max_inputs) return;
    const int limit = count < op.min_inputs ? op.min_inputs : op.max_inputs;
    const char* bound = op.min_inputs == op.max_inputs ? "" : count < limit ? "at least " : "at most ";
    reject(start, "{} takes {}{} operand{}, not {}", op.name, bound, limit, limit == 1 ? "" : "s", count);
  }

  void split_parts(Syntax& made) {
    for (const auto& [name, sizes] : made.attributes) {
      if (name == "split" && sizes.kind == Expression::Kind::list) made.parts = sizes.operands.size();
    }
    if (!in.take("[")) return;
    made.takes_each_part = in.take("each");
    if (!made.takes_each_part) {
      const std::size_t place = in.position();
      if (made.parts == 0) made.parts = 2;
      const auto part = number<double>();
      made.part = 0 <= part && part < static_cast<double>(made.parts) ? static_cast<std::size_t>(part) : 0;
      if (static_cast<double>(*made.part) != part) reject(place, "this Split has {} parts", made.parts);
    }
    in.expect("]");
  }

  Syntax pattern_use(const std::string& word, std::size_t start) {
    const auto& [pattern, own_names] = file_.patterns.at(word);
    Syntax made{.kind = Syntax::Kind::named_pattern, .pattern = pattern};
    listed(")", [&] { made.operands.push_back(term()); });
    if (made.operands.size() != pattern->parameters.size())
      reject(start, "{} takes {} operands, not {}", word, pattern->parameters.size(), made.operands.size());
    for (const auto& [name, role] : own_names.bound) bind(name, role);
    if (names.mentions.size() > 10000) reject(start, "{} is too long for a rule", declared);
    names.mentions.insert(names.mentions.end(), own_names.mentions.begin(), own_names.mentions.end());
    return made;
  }

  Syntax construction(const Constructor& constructor, std::size_t start) {
    Syntax made{.kind = Syntax::Kind::constructor, .constructor = &constructor};
    listed(")", [&] {
      made.operands.size() < constructor.tensors ? made.operands.push_back(term())
                                                 : void(made.attributes.emplace_back("", expression()));
    });
    const std::size_t arity = constructor.tensors + constructor.values,
                      count = made.operands.size() + made.attributes.size();
    if (count != arity) reject(start, "{} takes {} arguments, not {}", constructor.name, arity, count);
    return made;
  }

  void argument(Syntax& made, int slot) {
    const std::size_t start = in.position();
    if (in.take("**")) {
      if (!made.rest.empty()) reject(start, "an operator takes one '**'");
      return bind(made.rest = name(Role::rest), Role::rest);
    }
    // What ONNX passes as a constant input, such as Reshape's shape, may be written in that place too.
    const auto& specs = made.ops[0]->attributes;
    const auto placed = std::ranges::find(specs, slot, &AttributeSpec::slot);
    const bool is_named = in.at_attribute();
    if (!is_named && placed == specs.end()) return made.operands.push_back(repeatable_term());
    const std::string key = is_named ? in.word("an attribute") : std::string(placed->name);
    if (is_named) in.expect("=");
    for (const Op* op : made.ops) {
      if (std::ranges::count(op->attributes, key, &AttributeSpec::name) == 0)
        reject(start, "{} has no attribute '{}'", op->name, key);
    }
    if (std::ranges::count(made.attributes, key, &Term::Arguments::value_type::first) > 0)
      reject(start, "'{}' is given twice", key);
    bind_attribute_names(made.attributes.emplace_back(key, expression()).second);
  }

  void bind_attribute_names(const Expression& value) {
    if (value.kind == Expression::Kind::name) bind(value.text, Role::attribute);
    if (value.kind != Expression::Kind::list) return;
    for (const Expression& element : value.operands) bind_attribute_names(element);
  }

  Declarations& file_;
  RuleText text_;
  std::vector<std::string> parameters_;
  std::vector<std::pair<std::size_t, std::size_t>> places_;  ///< Of each clause: its start, and its arrow.
  bool on_left_ = true;
};

std::string first_sentence(const std::string& text) {
  const std::size_t stop = text.find(". ");
  return stop == text.npos ? text : text.substr(0, stop + 1);
}

int read_version(Scanner& in) {
  const std::size_t start = in.position();
  if (!in.take("version")) return unstated_rules_version;
  const std::string text = in.number();
  for (int version = 1; version <= language_version; ++version) {
    if (text == std::to_string(version)) return version;
  }
  in.fail_at(start, fmt::format("this is version {} of the rule language, and this release reads up to version {}",
                                text, language_version));
}

}  // namespace

Rules parse_rules(std::string_view text, const std::string& file_name) {
  Scanner stored(text, file_name);
  const std::string current = migrated_rules(text, read_version(stored));
  Scanner in(current, file_name);
  read_version(in);
  Declarations file;
  Rules rules;
  std::set<std::string> names;
  while (rules.empty() || !in.at_end()) {
    if (in.take("class")) {
      DeclarationReader(in, file).read_class();
    } else if (in.take("pattern")) {
      DeclarationReader(in, file).read_pattern();
    } else {
      const std::string comment = in.comment_above();
      in.expect("rule");
      const std::size_t start = in.position();
      rules.push_back(DeclarationReader(in, file).read_rule());
      rules.back().summary = first_sentence(comment);
      if (!names.insert(rules.back().name).second)
        in.fail_at(start, fmt::format("there is already a rule named {}", rules.back().name));
    }
  }
  return rules;
}

}  // namespace equigraph
