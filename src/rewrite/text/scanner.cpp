#include "rewrite/text/scanner.h"

#include <algorithm>
#include <utility>

#include "support/fail.h"

namespace equigraph {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_digit(char c) { return '0' <= c && c <= '9'; }
bool is_letter(char c) { return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') || c == '_'; }

}  // namespace

Scanner::Scanner(std::string_view text, std::string file_name) : text_(text), file_name_(std::move(file_name)) {
  if (text_.starts_with(byte_order_mark)) text_.remove_prefix(byte_order_mark.size());
  if (const std::size_t zero = text_.find('\0'); zero != text_.npos) {
    fail_at(zero, "this is not UTF-8 text; save the file as UTF-8");
  }
  position_ = past_space(0);
}

bool Scanner::at(std::string_view token) const {
  return text_.substr(position_).starts_with(token) && (!is_letter(token[0]) || word_length() == token.size());
}

bool Scanner::at_word() const { return !at_end() && is_letter(text_[position_]); }

bool Scanner::at_number() const {
  const std::size_t first = position_ + (at("-") ? 1 : 0);
  return first < text_.size() && is_digit(text_[first]);
}

bool Scanner::at_attribute() const {
  const std::string_view after = text_.substr(past_space(position_ + word_length()));
  return at_word() && after.starts_with('=') && !after.starts_with("==") && !after.starts_with("=>");
}

std::string_view Scanner::called_word() const {
  const bool is_call = at_word() && text_.substr(past_space(position_ + word_length())).starts_with('(');
  return text_.substr(position_, is_call ? word_length() : 0);
}

bool Scanner::take(std::string_view token) {
  const bool found = at(token);
  if (found) advance(token.size());
  return found;
}

void Scanner::expect(std::string_view token, std::string_view what) {
  if (!take(token)) fail_expecting(what.empty() ? fmt::format("'{}'", token) : what);
}

std::string Scanner::word(std::string_view what, std::string_view also) {
  if (word_length(also) == 0 || (also.empty() && !at_word())) fail_expecting(what);
  return advance(word_length(also));
}

std::string Scanner::dotted_word(std::string_view what) {
  if (!at_word()) fail_expecting(what);
  const std::string_view dotted = text_.substr(position_, word_length("."));
  return advance(dotted.substr(0, dotted.find("..")).size());
}

std::string Scanner::number() {
  if (!at_number()) fail_expecting("a number");
  std::size_t end = position_ + 1;
  const auto continues = [&](char c) {
    const bool in_exponent = text_[end - 1] == 'e' || text_[end - 1] == 'E';
    return is_digit(c) || is_letter(c) || c == '.' || (in_exponent && (c == '-' || c == '+'));
  };
  while (end < text_.size() && continues(text_[end])) ++end;
  return advance(end - position_);
}

std::string Scanner::quoted() {
  const std::size_t end = text_.find_first_of("\"\r\n", position_ + 1);
  if (end == text_.npos || text_[end] != '"') fail_at(position_, "this quotation mark is not closed");
  const std::string text = advance(end + 1 - position_);
  return text.substr(1, text.size() - 2);
}

std::string Scanner::since(std::size_t start) const {
  std::string line;
  for (std::size_t at = start; at < last_end_;) {
    const std::size_t next = past_space(at);
    line += next > at ? ' ' : text_[at];
    at = std::max(next, at + 1);
  }
  return line;
}

std::string Scanner::comment_above() const {
  std::string comment;
  for (std::size_t start = last_end_, end = 0; (end = text_.find_first_of("\r\n", start)) < position_;) {
    const std::string_view line = text_.substr(start, end - start);
    const bool follows_code = start > 0 && start == last_end_;
    if (follows_code || line.find('#') == line.npos) {
      comment.clear();
    } else if (const std::size_t first = line.find_first_not_of("# \t\f"); first != line.npos) {
      if (!comment.empty()) comment += ' ';
      comment += line.substr(first, line.find_last_not_of(" \t\f") + 1 - first);
    }
    start = end + (text_.substr(end).starts_with("\r\n") ? 2 : 1);
  }
  return comment;
}

void Scanner::fail_at(std::size_t position, std::string_view cause) const {
  std::size_t line = 1, column = 1;
  for (std::size_t at = 0; at < position; ++at) {
    const bool ends_line = text_[at] == '\n' || (text_[at] == '\r' && !text_.substr(at).starts_with("\r\n"));
    line += ends_line ? 1 : 0;
    column = ends_line ? 1 : column + 1;
  }
  fail<InputError>("{}:{}:{}: {}", file_name_, line, column, cause);
}

void Scanner::fail_expecting(std::string_view what) const {
  // What is missing at the end of a rule is missed where it stops, and not where the next one starts.
  if (at_end()) fail_at(last_end_, fmt::format("expected {}, but the file ends", what));
  if (at("rule")) fail_at(last_end_, fmt::format("expected {}, but the next rule starts", what));
  if (static_cast<unsigned char>(text_[position_]) > '~') {
    fail_at(position_, fmt::format("expected {}, but found a character that is not ASCII", what));
  }
  const std::size_t length = at("=>") ? 2 : std::max<std::size_t>(word_length(), 1);
  fail_at(position_, fmt::format("expected {}, but found '{}'", what, text_.substr(position_, length)));
}

std::size_t Scanner::word_length(std::string_view also) const {
  const std::string_view rest = text_.substr(position_);
  const auto belongs = [&](char c) { return is_letter(c) || is_digit(c) || also.find(c) != also.npos; };
  return std::ranges::find_if_not(rest, belongs) - rest.begin();
}

std::size_t Scanner::past_space(std::size_t position) const {
  while ((position = text_.find_first_not_of(" \t\r\n\f", position)) != text_.npos && text_[position] == '#') {
    position = text_.find_first_of("\r\n", position);
  }
  return std::min(position, text_.size());
}

std::string Scanner::advance(std::size_t length) {
  last_end_ = position_ + length;
  return std::string(text_.substr(std::exchange(position_, past_space(last_end_)), length));
}

}  // namespace equigraph
