#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace equigraph {

/// A body of control flow, by the first output of its node and the attribute that holds it.
struct BodyName {
  std::string at, attribute;

  bool is_branch() const { return attribute != "body"; }
  friend auto operator<=>(const BodyName&, const BodyName&) = default;
};
/// The way from a model's graph down to one of its bodies. Empty for the graph itself.
using BodyPath = std::vector<BodyName>;

/// Whether every branch on the way to a body is known to be taken. `conditions` go by the first output of each If.
inline bool is_taken(const BodyPath& scope, const std::map<std::string, bool>& conditions) {
  return std::ranges::all_of(scope, [&](const BodyName& name) {
    const auto condition = conditions.find(name.at);
    return !name.is_branch() ||
           (condition != conditions.end() && condition->second == (name.attribute == "then_branch"));
  });
}

/// A value's name with its scope, which no other value of the model has. In the model's own graph it is the name.
inline std::string scoped_name(const BodyPath& scope, const std::string& name) {
  std::string text;
  for (const BodyName& body : scope) text += body.at + '\0' + body.attribute + '\0';
  return text + name;
}

}  // namespace equigraph
