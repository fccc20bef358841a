#pragma once

// Reading the names, expressions and conditions of one declaration in a rule file.

#include <fmt/format.h>

#include <charconv>
#include <functional>
#include <map>

#include "rewrite/text/pattern.h"
#include "rewrite/text/scanner.h"

namespace equigraph {

/// The names in a declaration: those that it binds, and where each is used.
struct Names {
  enum class Role : std::uint8_t { tensor, attribute, rest };
  struct Mention {
    std::string name;
    Role role;
    std::size_t position;
  };
  std::map<std::string, Role> bound;
  std::vector<Mention> mentions;
};

/// Every method throws `InputError` with the position of a fault.
class ExpressionReader {
 public:
  explicit ExpressionReader(Scanner& scanner) : in(scanner) {}

  Expression expression();
  /// `if` and the conditions after it, if it comes next.
  std::vector<Condition> conditions();
  /// Reads a name, and notes the mention.
  std::string name(Names::Role role);
  /// Fails unless each mention since the last call is of a name that is bound in the same role.
  void check_mentions();

  template <class T>
  T number() {
    const std::size_t start = in.position();
    const std::string text = in.number();
    T value{};
    if (!read_number(text, value)) reject(start, "'{}' is not a number", text);
    return value;
  }
  /// Items with commas between them, up to `close`.
  void listed(std::string_view close, const std::function<void()>& item);
  /// Counts toward the longest declaration, which bounds every recursion over one.
  void count_token();

  template <class... Args>
  [[noreturn]] void reject(std::size_t position, fmt::format_string<Args...> format, Args&&... args) const {
    in.fail_at(position, fmt::format(format, std::forward<Args>(args)...));
  }

  Scanner& in;
  std::string declared;  ///< The name of the rule or the pattern.
  Names names;

 private:
  template <class T>
  static bool read_number(const std::string& text, T& value) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc{} && end == text.data() + text.size();
  }

  Condition condition();
  Expression product();
  Expression indexed();
  Expression atom();
  /// The arguments of a call whose name comes next. The first `tensors` of them are names of tensors.
  std::vector<Expression> arguments(std::size_t tensors, std::size_t arity);

  int tokens_ = 0;
};

}  // namespace equigraph
