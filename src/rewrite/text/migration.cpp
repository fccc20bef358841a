#include "rewrite/text/migration.h"

#include <algorithm>
#include <cctype>
#include <vector>

namespace equigraph {
namespace {

/// The words and signs outside comments and quotations. A rule's name is one word.
std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const bool is_name = !tokens.empty() && tokens.back() == "rule";
    const auto is_in_word = [&](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || (is_name && (c == '-' || c == '.'));
    };
    std::size_t length = std::max<std::size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin(), 1);
    if (text[0] == '#') length = text.find_first_of("\r\n");
    if (text[0] == '"') length = std::min(text.find('"', 1), text.size() - 1) + 1;
    if (text[0] != '#' && std::isspace(static_cast<unsigned char>(text[0])) == 0)
      tokens.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length, text.size()));
  }
  return tokens;
}

}  // namespace

std::string migrated_rules(std::string_view text, int version) {
  const std::vector<std::string_view> tokens = tokens_of(text);
  // Version 1 could bind `not` like any name, which a comma or a closing bracket then follows.
  const auto binds_not = [](std::string_view word, std::string_view next) {
    return word == "not" && (next == "," || next == ")" || next == "]");
  };
  const bool renames_not = version == 1 && std::ranges::adjacent_find(tokens, binds_not) != tokens.end();
  std::string result;
  std::size_t copied = 0;
  bool is_in_heading = false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    is_in_heading = tokens[i] == "rule" || (is_in_heading && tokens[i] != ":");
    // The tag `late` marked a clean-up that waited until after the search.
    const bool is_late = is_in_heading && tokens[i] == "late" && tokens[i - 1] != "rule";
    if (!is_late && !(renames_not && !is_in_heading && tokens[i] == "not")) continue;
    const auto at = static_cast<std::size_t>(tokens[i].data() - text.data());
    result.append(text.substr(copied, at - copied)).append(is_late ? "cleanup" : "not_");
    copied = at + tokens[i].size();
  }
  return result.append(text.substr(copied));
}

}  // namespace equigraph
