#pragma once

#include <string>
#include <string_view>

namespace equigraph {

/// Reads a rule file's words, numbers and signs. It always stands at the start of one, past any space and comments.
class Scanner {
 public:
  Scanner(std::string_view text, std::string file_name);

  std::size_t position() const { return position_; }
  bool at_end() const { return position_ == text_.size(); }
  /// Whether this sign or whole word comes next.
  bool at(std::string_view token) const;
  bool at_word() const;
  bool at_number() const;
  /// Whether a word and a single `=` come next.
  bool at_attribute() const;
  /// The word that comes next if a `(` follows it, and else nothing.
  std::string_view called_word() const;

  bool take(std::string_view token);
  // These throw `InputError` if something else comes next. `what` says what is wanted.
  void expect(std::string_view token, std::string_view what = {});
  /// Letters, digits and `_`, and the characters in `also`.
  std::string word(std::string_view what, std::string_view also = {});
  /// A word, or several with dots between them, like `com.microsoft.Gelu`.
  std::string dotted_word(std::string_view what);
  std::string number();
  std::string quoted();

  /// What was read from `start` on, without comments, on one line.
  std::string since(std::size_t start) const;
  /// The lines of comment directly above what comes next, without their `#`, on one line.
  std::string comment_above() const;

  /// These throw `InputError` with the file, line and column.
  [[noreturn]] void fail_at(std::size_t position, std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  std::size_t word_length(std::string_view also = {}) const;
  std::size_t past_space(std::size_t position) const;
  std::string advance(std::size_t length);

  std::string_view text_;
  std::string file_name_;
  std::size_t position_ = 0, last_end_ = 0;
};

}  // namespace equigraph
