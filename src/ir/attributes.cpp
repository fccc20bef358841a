#include "ir/attributes.h"

#include <fmt/ranges.h>

#include "ir/graph.h"
#include "support/fail.h"

namespace equigraph {
namespace {

template <class T>
const T& required(const Attributes& attributes, std::string_view name) {
  const T* value = attributes.get_if<T>(name);
  if (!value) fail<IllFormed>("the attribute '{}' is missing or has the wrong type", name);
  return *value;
}

struct Printer {
  std::string operator()(const auto& value) const { return fmt::to_string(value); }
  template <class T>
  std::string operator()(const std::vector<T>& values) const {
    return fmt::format("[{}]", fmt::join(values, ","));
  }
  std::string operator()(const Tensor& tensor) const { return tensor.type().text(); }
  std::string operator()(const Body& body) const { return fmt::format("graph of {} nodes", body->node_count()); }
  std::string operator()(const OpaqueAttribute& opaque) const { return fmt::format("{} bytes", opaque.bytes.size()); }
};

}  // namespace

std::int64_t Attributes::integer(std::string_view name) const { return required<std::int64_t>(*this, name); }
float Attributes::real(std::string_view name) const { return required<float>(*this, name); }
const std::string& Attributes::text(std::string_view name) const { return required<std::string>(*this, name); }
const Ints& Attributes::ints(std::string_view name) const { return required<Ints>(*this, name); }

Attributes Attributes::with(const std::string& name, Attribute value) const {
  Attributes copy = *this;
  copy.insert_or_assign(name, std::move(value));
  return copy;
}

std::string to_text(const Attribute& attribute) { return std::visit(Printer{}, attribute); }

std::string to_text(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes) text += (text.empty() ? "" : ", ") + name + "=" + to_text(value);
  return text;
}

}  // namespace equigraph
