#include "rewrite/regions/strided_view.h"

#include <algorithm>
#include <utility>

#include "rewrite/regions/axes.h"

namespace equigraph {

StridedView::StridedView(const Shape& shape) : axes_(shape.size()) {
  Dim stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    axes_[axis] = {{shape[axis].nominal(), stride}};
    stride = stride * axes_[axis][0].extent;
  }
}

StridedView::Runs StridedView::merged(std::span<const Runs> axes) {
  Runs runs;
  for (const Runs& axis : axes) {
    for (const Run& run : axis) {
      if (run.extent == 1) continue;
      if (runs.empty() || runs.back().stride != run.extent * run.stride) {
        runs.push_back(run);
      } else {
        runs.back() = {runs.back().extent * run.extent, run.stride};
      }
    }
  }
  return runs;
}

std::optional<StridedView> StridedView::reshaped(const Shape& shape) const {
  Runs runs = merged(axes_);
  StridedView result = *this;
  result.axes_.assign(shape.size(), {});
  auto next = runs.begin();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (Dim left = shape[axis].nominal(); left != 1;) {
      if (next == runs.end()) return std::nullopt;
      if (const auto rest = left.divide_exactly(next->extent)) {
        result.axes_[axis].push_back(*next++);
        left = *rest;
        continue;
      }
      const auto inner = next->extent.divide_exactly(left);
      if (!inner) return std::nullopt;
      result.axes_[axis].push_back({std::exchange(left, 1), next->stride * *inner});
      next->extent = *inner;
    }
  }
  return next == runs.end() ? std::optional(result) : std::nullopt;
}

StridedView StridedView::transposed(const Ints& perm) const {
  StridedView result = *this;
  result.axes_ = permuted(axes_, perm);
  return result;
}

std::optional<StridedView> StridedView::cut(int axis, std::int64_t start, std::int64_t count) const {
  const Runs runs = merged({&axes_[axis], 1});
  if (runs.size() > 1 || count == 0) return std::nullopt;
  if (runs.empty()) return *this;
  StridedView result = *this;
  result.axes_[axis] = {{count, runs[0].stride}};
  result.offset_ = offset_ + runs[0].stride * start;
  return result;
}

std::optional<StridedView> StridedView::after(const Graph& graph, NodeId id, std::size_t part) const {
  const Node& node = graph[id];
  const Shape& shape = graph[node.outputs[part]].type.shape;
  if (node.is("Transpose")) return transposed(node.attributes.ints("perm"));
  const std::optional<Selection> kept = selection_of(graph, node, part);
  if (!kept) return reshaped(shape);
  const Ints& places = kept->indices;
  const auto is_gap = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
  if (places.empty() || places[0] < 0 || std::ranges::adjacent_find(places, is_gap) != places.end())
    return std::nullopt;
  const auto result = cut(kept->axis, places[0], std::ssize(places));
  return result ? result->reshaped(shape) : std::nullopt;
}

Dim StridedView::innermost_run(int axis) const {
  const Runs runs = merged({&axes_[axis], 1});
  return runs.empty() ? 1 : runs.back().extent;
}

bool StridedView::reads_as(const StridedView& other) const {
  return offset_ == other.offset_ && merged(axes_) == merged(other.axes_);
}

bool is_view(const Graph& graph, NodeId id) {
  return is_layout(graph, id) || (id != no_node && selection_of(graph, graph[id]).has_value());
}

}  // namespace equigraph
