#include "render/selector.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <sstream>

#include "support/fail.h"

namespace equigraph {
namespace {

struct Printer {
  std::string operator()(const auto& value) const { return fmt::to_string(value); }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    return fmt::to_string(fmt::join(values, ","));
  }
};

bool fits(const std::string& glob, const std::string& text) {
  return glob == text || fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool holds(const std::string& field, const std::string& glob, const NodeInfo& node) {
  if (field == "op") return fits(glob, node.op_type);
  if (field == "name") {
    return fits(glob, node.name) ||
           std::ranges::any_of(node.outputs, [&](const TensorInfo& output) { return fits(glob, output.name); });
  }
  const auto attribute = node.attributes.find(field);
  if (attribute == node.attributes.end()) return false;
  const bool is_bracketed = glob.starts_with('[') && glob.ends_with(']');
  return fits(is_bracketed ? glob.substr(1, glob.size() - 2) : glob, std::visit(Printer{}, attribute->second));
}

}  // namespace

NodeSelector::NodeSelector(const std::string& text) {
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) {
      conditions_.emplace_back("op", word);
    } else if (equals == 0 || equals + 1 == word.size()) {
      fail<InputError>("cannot highlight '{}': '{}' should be like op=Conv, name=*attn* or group=1", text, word);
    } else {
      conditions_.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    }
  }
  if (conditions_.empty()) fail<InputError>("--highlight needs a condition, like op=Conv, name=*attn* or group=1");
}

bool NodeSelector::matches(const NodeInfo& node) const {
  return std::ranges::all_of(conditions_, [&](const auto& each) { return holds(each.first, each.second, node); });
}

}  // namespace equigraph
