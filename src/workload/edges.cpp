#include "workload/edges.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "workload/clues.h"

namespace equigraph {
namespace {

/// Axes that take a size together.
using AxisGroup = std::vector<const InputAxis*>;

/// The tensor with another size on one axis, along which it is cut short or repeated.
std::optional<Tensor> with_extent(const Tensor& tensor, int axis, std::int64_t size) {
  Ints dims = tensor.dims();
  const std::int64_t old = std::exchange(dims[axis], size);
  const std::int64_t outer = product(std::span(dims).first(axis)), inner = product(std::span(dims).subspan(axis + 1));
  const bool is_text = tensor.dtype() == DataType::string;
  if (size < 0 || (old == 0 && size > 0) || (!is_text && bit_width(tensor.dtype()) % 8 != 0)) return std::nullopt;
  const auto copy_rows = [&](const auto& from, auto to, std::int64_t row) {
    for (std::int64_t i = 0; i < outer * size; ++i) {
      const auto first = from.begin() + (i / size * old + i % size % old) * row;
      to.insert(to.end(), first, first + row);
    }
    return to;
  };
  if (is_text) return Tensor::of_strings(dims, copy_rows(tensor.strings(), std::vector<std::string>(), inner));
  return Tensor(tensor.dtype(), dims,
                SharedBytes::own(copy_rows(tensor.bytes(), std::string(), inner * bit_width(tensor.dtype()) / 8)));
}

/// Whether the parts of every Concat that fitted together at the first sizes still do at the second. The runtime skips
/// an empty part without a look at its shape, and so runs, with arbitrary results, on inputs that ONNX forbids.
bool keeps_concats_fitting(const Graph& graph, const Sizes& before, const Sizes& after) {
  bool fits = true;
  for_each_nested_node(graph, [&](const Graph& scope, const Node& node) {
    if (!node.is("Concat")) return;
    const Type& first = scope[node.input()].type;
    for (int axis = 0; axis < first.rank(); ++axis) {
      for (const ValueId part : node.inputs) {
        const Dim &a = first.dim(axis), &b = scope[part].type.dim(axis);
        if (axis == node.attributes.integer("axis") || a == b) continue;
        fits = fits && (a.size_at(before) != b.size_at(before) || a.size_at(after) == b.size_at(after));
      }
    }
  });
  return fits;
}

class EdgeList {
 public:
  EdgeList(const Graph& graph, const InputAxes& axes, const Workload& base, Workloads& edges)
      : graph_(graph), axes_(axes), base_(base), edges_(edges) {
    for (const InputAxis& axis : axes.all()) {
      if (base.feed.contains(axis.input) && !axis.required) free_.push_back(&axis);
    }
  }

  /// Axes that are likely to be equal: those of one name, and those of one role.
  void add_equal_axes(std::int64_t size) {
    std::map<AxisRole, AxisGroup> by_role;
    for (const InputAxis* axis : free_) by_role[axis->role].push_back(axis);
    // An extent that only a run would tell can make a Concat seem not to fit, so these are tried in any case.
    for (const auto& [role, group] : by_role) add(group, size, true);
    for (const auto& [name, group] : by_name()) add(group, size);
  }

  /// The many inputs of a cache all go together, so a few stand for the rest.
  void add_unequal_axes() {
    constexpr std::size_t most_alone = 12, most_paired = 4;
    for (const auto& [name, group] : by_name()) {
      if (group.size() < 2) continue;
      const std::int64_t size = size_of(*group[0]) > 3 ? size_of(*group[0]) / 2 : size_of(*group[0]) + 2;
      for (std::size_t i = 0; i < std::min(group.size(), most_paired); ++i) {
        add({group[i]}, size);
        if (i > 0 && group.size() >= most_paired) add({group[0], group[i]}, size);
      }
    }
    for (const InputAxis* axis : std::span(free_).first(std::min(free_.size(), most_alone))) {
      for (const std::int64_t size : {0, 1}) add({axis}, size);
    }
  }

 private:
  std::int64_t size_of(const InputAxis& axis) const { return base_.feed.at(axis.input).dims().at(axis.index); }

  std::map<std::string, AxisGroup> by_name() const {
    std::map<std::string, AxisGroup> groups;
    for (const InputAxis* axis : free_) groups[axis->name.empty() ? axis->extent : axis->name].push_back(axis);
    return groups;
  }

  void add(const AxisGroup& group, std::int64_t size, bool is_sure_to_fit = false) {
    const InputAxis& first = *group[0];
    if (size == size_of(first) || !tried_.emplace(group, size).second) return;
    Feed feed = base_.feed;
    for (const InputAxis* axis : free_) {
      const bool is_member = std::ranges::count(group, axis) > 0;
      // A decoder's mask goes on covering its cache and its new tokens.
      const bool follows =
          axis->role == AxisRole::total && (first.role == AxisRole::past || first.role == AxisRole::sequence);
      if (!is_member && !follows) continue;
      const auto cut =
          with_extent(feed[axis->input], axis->index, is_member ? size : size_of(*axis) + size - size_of(first));
      if (!cut) return;
      feed[axis->input] = *cut;
    }
    if (!is_sure_to_fit && !keeps_concats_fitting(graph_, extents_of(base_.feed, axes_), extents_of(feed, axes_)))
      return;
    if (std::ranges::count(edges_, feed, &Workload::feed) == 0)
      edges_.push_back({.name = fmt::format("axis {} of '{}' at {}", first.index, first.input, size),
                        .feed = feed,
                        .is_timed = false,
                        .may_be_refused = breaks_declaration(feed)});
  }

  /// Whether axes of one name differ in a way that only an accident makes a model take: its layers' caches differ in
  /// length, or the data is broadcast against a mask, and not the mask against the data.
  bool breaks_declaration(const Feed& feed) const {
    const auto size_in_feed = [&](const InputAxis* axis) { return feed.at(axis->input).dims().at(axis->index); };
    for (const auto& [name, group] : by_name()) {
      for (const InputAxis* axis : group) {
        const auto outweighs = [&](const InputAxis* other) {
          if (size_in_feed(axis) == size_in_feed(other)) return false;
          if (axis->role == AxisRole::past && other->role == AxisRole::past) return true;
          return suggests(axis->input, Clue::mask) && std::ranges::all_of(group, [&](const InputAxis* each) {
                   return each == axis || size_in_feed(each) == 1;
                 });
        };
        if (std::ranges::any_of(group, outweighs)) return true;
      }
    }
    return false;
  }

  const Graph& graph_;
  const InputAxes& axes_;
  const Workload& base_;
  Workloads& edges_;
  AxisGroup free_;
  std::set<std::pair<AxisGroup, std::int64_t>> tried_;
};

}  // namespace

Sizes extents_of(const Feed& feed, const InputAxes& axes) {
  Sizes sizes;
  for (const InputAxis& axis : axes.all()) {
    if (feed.contains(axis.input)) sizes[axis.extent] = feed.at(axis.input).dims().at(axis.index);
  }
  return sizes;
}

Workloads edge_workloads(const Graph& graph, const InputAxes& axes, const Workloads& workloads) {
  constexpr std::size_t most_bases = 4;  // They differ in the branches that they take, or else only in size.
  Workloads edges;
  std::vector<EdgeList> lists;
  for (const Workload& base : workloads) {
    if (base.is_timed && !base.is_resized && lists.size() < most_bases) lists.emplace_back(graph, axes, base, edges);
  }
  for (const std::int64_t size : {0, 1}) {
    for (EdgeList& list : lists) list.add_equal_axes(size);
  }
  for (EdgeList& list : lists) list.add_unequal_axes();
  return edges;
}

}  // namespace equigraph
