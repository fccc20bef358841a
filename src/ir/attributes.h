#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace equigraph {

class Graph;

/// The body of a control-flow operator.
using Body = std::shared_ptr<const Graph>;

/// An attribute that we only carry, as its serialized form: a type, a sparse tensor, a list of tensors.
struct OpaqueAttribute {
  std::string bytes;
  friend bool operator==(const OpaqueAttribute&, const OpaqueAttribute&) = default;
};

using Attribute = std::variant<std::int64_t, float, std::string, Ints, std::vector<float>, std::vector<std::string>,
                               Tensor, Body, OpaqueAttribute>;

/// Like `3`, `[1,0]` or `constant`. Tensors and bodies are described, not spelled out.
std::string to_text(const Attribute& attribute);

/// A node's attributes, by name.
class Attributes : public std::map<std::string, Attribute, std::less<>> {
 public:
  using map::map;

  /// The attribute, or null if it is absent or has another type.
  template <class T>
  const T* get_if(std::string_view name) const {
    const auto found = find(name);
    return found == end() ? nullptr : std::get_if<T>(&found->second);
  }
  /// These throw `IllFormed` if the attribute is absent or has another type.
  std::int64_t integer(std::string_view name) const;
  float real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const Ints& ints(std::string_view name) const;

  /// A copy with one attribute set.
  Attributes with(const std::string& name, Attribute value) const;
};

/// Like `axis=1, split=[2,3]`.
std::string to_text(const Attributes& attributes);

/// An operator was applied to operands or attributes that it does not take, or that we do not model.
class IllFormed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace equigraph
