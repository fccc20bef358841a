#include "workload/axes.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "onnx/import.h"
#include "workload/clues.h"

namespace equigraph {
namespace {

using SizeOfName = std::function<std::int64_t(const std::string&)>;

bool is_formula(const std::string& name) {
  return name.find_first_of("+*") != std::string::npos && name.find_first_of("(/-") == std::string::npos;
}

/// The value of a name like `2*frames + 1`.
std::int64_t formula_size(std::string formula, const SizeOfName& size_of) {
  std::erase(formula, ' ');
  Dim sum = 0;
  std::istringstream terms(formula);
  for (std::string term; std::getline(terms, term, '+');) {
    Dim product = 1;
    std::istringstream factors(term);
    for (std::string factor; std::getline(factors, factor, '*');) {
      std::int64_t number = 0;
      const char* end = factor.data() + factor.size();
      product = product * (std::from_chars(factor.data(), end, number).ptr == end ? number : size_of(factor));
    }
    sum = sum + product;
  }
  return std::max<std::int64_t>(sum.size(), 0);
}

std::optional<AxisRole> role_by_name(const std::string& name) {
  if (suggests(name, Clue::batch)) return AxisRole::batch;
  if (suggests(name, Clue::height)) return AxisRole::height;
  if (suggests(name, Clue::width)) return AxisRole::width;
  if (suggests(name, Clue::sequence)) return AxisRole::sequence;
  return std::nullopt;
}

/// Whether the model appends to this axis of the input, and returns the result.
bool grows(const Graph& graph, const Port& port, int index) {
  return std::ranges::any_of(graph[port.value].uses, [&](Use use) {
    if (use.node == no_node || use.slot != 0 || !graph[use.node].is("Concat")) return false;
    const Node& concat = graph[use.node];
    return concat.attributes.integer("axis") == index && graph[port.value].type.rank() == 4 &&
           std::ranges::count(graph[concat.output()].uses, no_node, &Use::node) > 0;
  });
}

/// The role of an axis, from itself and its input alone.
AxisRole role_of(const Graph& graph, const Port& port, int index, const std::string& name, bool convolves) {
  const Type& type = graph[port.value].type;
  const std::optional<AxisRole> named = role_by_name(name);
  const int rank = type.rank();
  if (named == AxisRole::batch) return *named;
  const bool is_signal = is_float(type.dtype) && convolves && !suggests(port.name, Clue::mask);
  if (is_signal && index == rank - 1 && (rank <= 2 || (rank == 3 && type.dim(1) == 1))) return AxisRole::samples;
  if (index == 0 && !named) return AxisRole::batch;
  if (suggests(port.name + name, Clue::context)) return AxisRole::context;
  const bool is_cache = suggests(port.name + name, Clue::cache) && !suggests(port.name, Clue::mask);
  if ((rank >= 3 && is_cache) || grows(graph, port, index)) return AxisRole::past;
  if (named) return *named;
  if (rank == 3 && index == 1 && is_recurrent_state(graph, port)) return AxisRole::batch;
  if (rank < 4 || !convolves) return AxisRole::sequence;
  const bool is_channels_last = type.dim(-1).is_static() && !type.dim(1).is_static();
  return index == rank - (is_channels_last ? 2 : 1) ? AxisRole::width : AxisRole::height;
}

}  // namespace

InputAxes::InputAxes(const Graph& graph) : graph_(graph) {
  bool convolves = false;
  for_each_nested_node(
      graph, [&](const Graph&, const Node& node) { convolves = convolves || has_trait(node, Trait::filters); });
  for (const Port& port : graph.inputs()) {
    const Shape& shape = graph[port.value].type.shape;
    if (port.fallback || is_static(shape)) continue;
    const std::vector<std::string> names = declared_axis_names(graph, port);
    for (int index = 0; index < std::ssize(shape); ++index) {
      if (shape[index].is_static()) continue;
      axes_.push_back(
          {port.name, index, names[index], shape[index].text(), role_of(graph, port, index, names[index], convolves)});
    }
  }
  // Axes of one name play one part, which any axis that is not merely first or a length shows best.
  std::map<std::string, AxisRole> roles;
  for (const InputAxis& axis : axes_) {
    const auto [role, is_new] = roles.emplace(axis.name, axis.role);
    if (role->second == AxisRole::sequence && axis.role != AxisRole::past) role->second = axis.role;
  }
  const bool has_cache = has(AxisRole::past);
  for (InputAxis& axis : axes_) {
    if (!axis.name.empty() && axis.role != AxisRole::past && roles[axis.name] != AxisRole::past)
      axis.role = roles[axis.name];
    if (axis.role == AxisRole::context && !has_cache) axis.role = AxisRole::sequence;
    // Whatever a decoder's mask calls its last axis, that covers the cache and the new tokens.
    const bool is_last = axis.index == graph[*graph.find(axis.input)].type.rank() - 1;
    const bool covers_both = (is_last && (suggests(axis.input, Clue::mask) || suggests(axis.input, Clue::bias))) ||
                             suggests(axis.name, Clue::total);
    if (has_cache && covers_both && axis.role != AxisRole::context && axis.role != AxisRole::batch)
      axis.role = AxisRole::total;
  }
  find_required_sizes(graph, axes_);
}

bool InputAxes::has(AxisRole role) const {
  return std::ranges::any_of(axes_, [&](const InputAxis& axis) { return axis.role == role && !axis.required; });
}

bool InputAxes::knows(const std::string& name) const {
  return std::ranges::any_of(axes_, [&](const InputAxis& axis) {
    bool is_used = axis.name == name;
    if (is_formula(axis.name)) formula_size(axis.name, [&](const auto& part) { return is_used |= part == name; });
    return is_used && !name.empty();
  });
}

std::optional<std::int64_t> InputAxes::pinned(const SizeChoice& choice, const InputAxis& axis) const {
  if (const auto shape = choice.shapes.find(axis.input); shape != choice.shapes.end()) return shape->second[axis.index];
  const auto has_its_name = [&](const InputAxis& other) { return !axis.name.empty() && other.name == axis.name; };
  const auto is_other_length = [&](const InputAxis& other) { return has_its_name(other) && other.role != axis.role; };
  if (axis.role == AxisRole::total && std::ranges::any_of(axes_, is_other_length)) return std::nullopt;
  if (const auto size = choice.axes.find(axis.name); size != choice.axes.end()) return size->second;
  for (const InputAxis& other : axes_) {
    if (has_its_name(other) && other.role == axis.role && choice.shapes.contains(other.input))
      return choice.shapes.at(other.input)[other.index];
  }
  return std::nullopt;
}

std::optional<std::int64_t> InputAxes::pinned(const SizeChoice& choice, AxisRole role) const {
  if (choice.shapes.empty() && choice.axes.empty()) return std::nullopt;
  for (const InputAxis& axis : axes_) {
    if (const auto size = axis.role == role && !axis.required ? pinned(choice, axis) : std::nullopt) return size;
  }
  return std::nullopt;
}

InputShapes InputAxes::shapes(const SizeChoice& choice) const {
  InputShapes shapes = choice.shapes;
  for (const Port& port : graph_.inputs()) {
    const Type& type = graph_[port.value].type;
    if (port.fallback || !type.is_known() || shapes.contains(port.name)) continue;
    Ints& dims = shapes[port.name];
    for (const Dim& dim : type.shape) dims.push_back(dim.is_static() ? dim.size() : 1);
  }
  std::map<AxisRole, std::int64_t> roles = choice.roles;
  for (const auto& [role, size] : choice.roles) roles[role] = pinned(choice, role).value_or(size);
  const auto by_role = [&](AxisRole role) { return roles.contains(role) ? roles[role] : 1; };
  const auto plain_size = [&](const InputAxis& axis) {
    return pinned(choice, axis).value_or(axis.required.value_or(std::min(axis.limit, by_role(axis.role))));
  };
  const SizeOfName size_of = [&](const std::string& name) {
    if (choice.axes.contains(name)) return choice.axes.at(name);
    const auto axis = std::ranges::find(axes_, name, &InputAxis::name);
    return axis != axes_.end() ? plain_size(*axis) : by_role(role_by_name(name).value_or(AxisRole::sequence));
  };
  for (const InputAxis& axis : axes_) {
    const bool is_computed = is_formula(axis.name) && !pinned(choice, axis) && !axis.required;
    shapes[axis.input][axis.index] = is_computed ? formula_size(axis.name, size_of) : plain_size(axis);
  }
  // The cache, the new tokens and the mask add up.
  const Lengths found = lengths(shapes);
  const auto total = pinned(choice, AxisRole::total);
  for (const InputAxis& axis : axes_) {
    if (pinned(choice, axis)) continue;
    if (axis.role == AxisRole::total) shapes[axis.input][axis.index] = total.value_or(found.past + found.sequence);
    if (axis.role == AxisRole::past && total && !pinned(choice, AxisRole::past))
      shapes[axis.input][axis.index] = std::max<std::int64_t>(*total - found.sequence, 0);
  }
  return shapes;
}

Lengths InputAxes::lengths(const InputShapes& shapes) const {
  Lengths lengths;
  std::map<AxisRole, std::int64_t> first;
  for (const InputAxis& axis : axes_) {
    lengths.extents[axis.extent] = shapes.at(axis.input)[axis.index];
    first.emplace(axis.role, lengths.extents[axis.extent]);
  }
  for (const Port& port : graph_.inputs()) {  // Static axes stand in for dynamic ones.
    if (!shapes.contains(port.name)) continue;
    const Ints& dims = shapes.at(port.name);
    if (dims.size() == 4 && lengths.image.empty()) lengths.image = {dims[2], dims[3]};
    const auto fits = [&](Clue clue) { return suggests(port.name, clue); };
    if (dims.size() >= 2 && !first.contains(AxisRole::samples) && !fits(Clue::mask) && !fits(Clue::cache) &&
        !fits(Clue::context))
      first.emplace(AxisRole::sequence, dims[1]);
  }
  if (first.contains(AxisRole::height) && first.contains(AxisRole::width))
    lengths.image = {first[AxisRole::height], first[AxisRole::width]};
  first.emplace(AxisRole::samples, 1);
  lengths.sequence = first.contains(AxisRole::sequence) ? first[AxisRole::sequence] : first[AxisRole::samples];
  lengths.past = first[AxisRole::past];
  return lengths;
}

}  // namespace equigraph
