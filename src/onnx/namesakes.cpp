#include "onnx/namesakes.h"

#include <fmt/format.h>

#include <algorithm>

#include "onnx/import.h"
#include "ops/op.h"

namespace equigraph {
namespace {

/// The extents that were broadcast to this one, or itself.
std::vector<Dim> parts_of(const Dim& extent) {
  const std::vector<Dim> parts = extent.arguments_of("broadcast");
  return parts.empty() ? std::vector{extent} : parts;
}

/// Groups the extents that meet in a node of a graph or of its bodies.
class Meetings {
 public:
  Meetings(const Graph& graph, bool are_all_apart) {
    visit(graph);
    if (are_all_apart) parents_.clear();
  }

  /// One extent stands for its whole group.
  std::string group_of(const std::string& extent) {
    std::string root = extent;
    for (auto up = parents_.find(root); up != parents_.end(); up = parents_.find(root)) root = up->second;
    if (root != extent) parents_[extent] = root;
    return root;
  }

  /// How many axes of inner tensors each group has.
  std::map<std::string, int> uses_by_group() {
    std::map<std::string, int> uses;
    for (const auto& [extent, count] : uses_) uses[group_of(extent)] += count;
    return uses;
  }

 private:
  void join(const Dim& a, const Dim& b) {
    if (a.is_static() || b.is_static() || a == b) return;
    const std::string first = group_of(a.text()), second = group_of(b.text());
    if (first != second) parents_[second] = first;
  }

  void visit(const Graph& graph) {
    for (const NodeId id : graph.sorted()) {
      const Node& node = graph[id];
      for (const auto& [name, attribute] : node.attributes) {
        if (const auto* body = std::get_if<Body>(&attribute)) visit(**body);
      }
      for (const ValueId output : node.outputs) {
        if (output != no_value) note(graph[output].type.shape);
      }
      if (node.op) join_operands(graph, node);
    }
  }

  void note(const Shape& shape) {
    for (const Dim& extent : shape) {
      if (extent.is_static()) continue;
      ++uses_[extent.text()];
      for (const Dim& part : parts_of(extent)) join(extent, part);
    }
  }

  /// Broadcasting shows in the result's extents. These operators require extents to be equal, and keep only one.
  void join_operands(const Graph& graph, const Node& node) {
    const Type& result = graph[node.output()].type;
    if (node.is("MatMul")) {
      const Type& right = graph[node.input(1)].type;
      join(graph[node.input()].type.dim(-1), right.dim(right.rank() > 1 ? -2 : -1));
    } else if (node.is("Concat")) {
      for (int axis = 0; axis < result.rank(); ++axis) {
        if (axis == node.attributes.integer("axis")) continue;
        for (const ValueId input : node.inputs) join(result.dim(axis), graph[input].type.dim(axis));
      }
    }
  }

  std::map<std::string, std::string> parents_;
  std::map<std::string, int> uses_;
};

struct NamedAxis {
  std::string extent, own_name;
};

}  // namespace

Namesakes::Namesakes(const Graph& graph, bool are_all_apart) {
  std::map<std::string, std::vector<NamedAxis>> by_name;
  for (const Port& port : graph.inputs()) {
    if (port.declaration.empty()) continue;  // It is declared with our own names, which differ where the extents do.
    const std::vector<std::string> names = declared_axis_names(graph, port);
    for (int axis = 0; axis < std::ssize(names); ++axis) {
      const Dim& extent = graph[port.value].type.dim(axis);
      if (names[axis].empty() || extent.is_static()) continue;
      by_name[names[axis]].push_back({extent.text(), fmt::format("{}@{}.{}", names[axis], port.name, axis)});
    }
  }
  std::erase_if(by_name, [](const auto& entry) { return entry.second.size() < 2; });
  if (by_name.empty()) return;
  Meetings meetings(graph, are_all_apart);
  std::map<std::string, int> uses = meetings.uses_by_group();
  for (const auto& [name, axes] : by_name) {
    // The most used group keeps the name, and so still fuses with the inputs themselves.
    const auto uses_of = [&](const NamedAxis& axis) { return uses[meetings.group_of(axis.extent)]; };
    const std::string main = meetings.group_of(std::ranges::max_element(axes, {}, uses_of)->extent);
    std::map<std::string, std::string> group_names;
    for (const NamedAxis& axis : axes) {
      if (const std::string group = meetings.group_of(axis.extent); group != main)
        names_[axis.extent] = group_names.try_emplace(group, axis.own_name).first->second;
    }
  }
}

std::vector<std::string> Namesakes::names_for(const Type& type) const {
  if (names_.empty() || !type.is_known()) return {};
  const auto name_of_part = [&](const Dim& part) {
    const auto found = names_.find(part.text());
    return found == names_.end() ? std::string() : found->second;
  };
  std::vector<std::string> names;
  for (const Dim& extent : type.shape) {
    const std::vector<Dim> parts = parts_of(extent);
    const std::string name = name_of_part(parts[0]);
    names.push_back(std::ranges::count(parts, name, name_of_part) == std::ssize(parts) ? name : "");
  }
  if (std::ranges::all_of(names, &std::string::empty)) names.clear();
  return names;
}

}  // namespace equigraph
