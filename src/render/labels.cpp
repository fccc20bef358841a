#include "render/labels.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "ops/numeric.h"

namespace equigraph::view {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

/// The length of the UTF-8 character that starts `text`, or 0 if it is malformed, a control, or barred from XML.
std::size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool is_barred = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code < least.at(length - 2) || is_barred ? 0 : length;
}

}  // namespace

std::string printable(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const std::size_t length = character_length(name);
    if (length > 0) {
      text += name.substr(0, length);
    } else {
      text += name[0] == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<unsigned char>(name[0]));
    }
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string printable(std::string_view name, std::size_t length) {
  std::string text = printable(name);
  std::vector<std::size_t> starts;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (!is_continuation(text[index])) starts.push_back(index);
  }
  if (starts.size() <= length) return text;
  const std::size_t head = length / 3, tail = length - head - 1;
  return text.substr(0, starts[head]) + "…" + text.substr(starts[starts.size() - tail]);
}

std::string shape_label(const Type& type) {
  if (!type.has_shape) return "";
  std::vector<std::string> extents;
  for (const Dim& dim : type.shape) {
    const std::string text = dim.text();
    extents.push_back(text.find('?') == std::string::npos ? printable(text) : "?");
  }
  return extents.empty() ? "scalar" : fmt::to_string(fmt::join(extents, "×"));
}

std::string type_label(const Type& type) {
  return std::string(name_of(type.dtype)) + (type.has_shape ? " " : "") + shape_label(type);
}

std::string value_label(const ViewTensor& tensor) {
  constexpr std::int64_t longest = 8;
  const Type& type = tensor.type;
  if (!tensor.weight || !is_computable(type.dtype) || type.rank() > 1) return "";
  const Tensor value = evaluate(*tensor.weight);
  if (is_float(type.dtype)) return type.rank() == 0 ? fmt::format("{:g}", value.values<double>()[0]) : "";
  if (type.rank() == 0) return fmt::to_string(value.values<std::int64_t>()[0]);
  return type.dtype == DataType::i64 && value.count() <= longest ? to_text(value.values<std::int64_t>()) : "";
}

std::vector<std::pair<std::string, std::string>> attribute_labels(const ViewNode& node) {
  constexpr std::size_t longest_list = 16, longest_text = 200;
  std::vector<std::pair<std::string, std::string>> labels;
  if (!node.node) return labels;
  const auto list_length = []<class T>(const T& value) -> std::size_t {
    if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) return value.size();
    return 0;
  };
  for (const auto& [name, value] : node.node->attributes) {
    const std::size_t length = std::visit(list_length, value);
    labels.emplace_back(printable(name), length > longest_list ? fmt::format("{} values", length)
                                                               : printable(to_text(value), longest_text));
  }
  return labels;
}

std::string detail_label(const Side& side, const ViewNode& node) {
  if (!node.node) return printable(node.name);
  for (const int input : node.inputs) {
    if (input == none || !side.tensors[input].weight) continue;
    const std::string value = value_label(side.tensors[input]);
    const Type& type = side.tensors[input].type;
    return value.empty() ? "weight " + shape_label(type) : type.rank() == 0 ? "constant " + value : value;
  }
  for (const char* name : {"perm", "kernel_shape", "axis"}) {
    for (const Attributes* attributes : {&node.implied, &node.node->attributes}) {
      if (attributes->contains(name)) return printable(fmt::format("{} {}", name, to_text(attributes->at(name))));
    }
  }
  return "";
}

std::string_view name_of(Change change) {
  return std::array{"same", "changed", "removed", "added"}.at(static_cast<std::size_t>(change));
}

char sign_of(Change change) { return std::array{' ', '~', '-', '+'}.at(static_cast<std::size_t>(change)); }

}  // namespace equigraph::view
