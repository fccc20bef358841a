#include "rewrite/nominal_shapes.h"

#include <algorithm>

#include "ops/op.h"
#include "ops/shape_arithmetic.h"

namespace equigraph {
namespace {

struct DynamicAxis {
  ValueId tensor;
  int index;
  Dim nominal;
};

Extent extent_like(Builder& b, const Dim& extent, const std::vector<DynamicAxis>& axes) {
  const Dim wanted = extent.nominal();
  if (wanted.is_static()) return fixed_extent(b, wanted.size());
  const auto read = [&](const DynamicAxis& axis) { return extent_of(b, axis.tensor, axis.index); };
  // Axes of one name that are never broadcast together may differ, as the two lengths of a cross-attention do.
  const auto actual = [&](const DynamicAxis& axis) { return b.type(axis.tensor).dim(axis.index); };
  std::vector<DynamicAxis> same = axes;
  std::erase_if(same, [&](const DynamicAxis& axis) { return axis.nominal != wanted; });
  for (const bool is_exact : {true, false}) {
    for (const DynamicAxis& axis : same) {
      if (is_exact ? actual(axis) == extent : broadcast(actual(axis), extent) == extent) return read(axis);
    }
  }
  require(same.empty() || std::ranges::count(same, actual(same[0]), actual) == std::ssize(same),
          "several axes have this name");
  if (!same.empty()) return read(same[0]);
  for (const DynamicAxis& axis : axes) {
    if (const auto parts = axis.nominal.divide_exactly(wanted); parts && parts->is_static()) {
      const Extent all = read(axis);
      return {all.dim.floor_divide(parts->size()), over(b, all.value, parts->size())};
    }
    const auto rest = wanted.divide_exactly(axis.nominal);
    if (!rest) continue;
    const Extent first = read(axis), second = extent_like(b, *rest, axes);
    return {first.dim * second.dim, b.mul(first.value, second.value)};
  }
  throw IllFormed("no tensor at hand has this extent");
}

bool asks_for_shape(const Graph& graph, NodeId id) {
  return id != no_node && has_trait(graph[id], Trait::extents_only);
}

}  // namespace

std::vector<Extent> extents_like(Builder& b, const Shape& shape, const std::vector<ValueId>& tensors) {
  std::vector<DynamicAxis> axes;
  for (const ValueId tensor : tensors) {
    for (int axis = 0; axis < b.type(tensor).rank(); ++axis) {
      if (const Dim dim = b.type(tensor).dim(axis).nominal(); !dim.is_static()) axes.push_back({tensor, axis, dim});
    }
  }
  std::vector<Extent> extents;
  for (const Dim& dim : shape) extents.push_back(extent_like(b, dim, axes));
  return extents;
}

ValueId reshape_nominally(Builder& b, ValueId x, const Shape& shape) {
  const Shape from = nominal(b.shape(x)), to = nominal(shape);
  require(product(from) == product(to), "the elements do not fill the shape");
  if (from == to) return x;
  if (const auto target = reshape_target(from, to)) return b.op("Reshape", {x}, {{"shape", *target}});
  return reshape_to(b, x, extents_like(b, shape, {x}));
}

void replace_nominally(Builder& b, ValueId from, ValueId to) {
  const Type type = b.type(from);
  to = reshape_nominally(b, to, type.shape);
  if (b.type(to) != type) {
    const Attributes copy{{"shape", reshape_target(b.shape(to), b.shape(to)).value()}, {"allowzero", std::int64_t{0}}};
    to = add_typed(b, {"Reshape", find_op("Reshape"), {to}, copy}, type);
  }
  b.replace_everywhere(from, to);
}

void answer_shape_readers(Builder& b, ValueId value, const std::vector<ValueId>& tensors) {
  const Graph& graph = b.graph();
  if (std::ranges::count(tensors, value) > 0) return;
  for (const NodeId id : graph.readers(value)) {
    if (!asks_for_shape(graph, id) || !graph[graph[id].output()].contents) continue;
    const Value& answer = graph[graph[id].output()];
    const ValueId list = list_of(b, extents_like(b, *answer.contents, tensors));
    b.replace_everywhere(graph[id].output(), b.reshape(list, answer.type.shape));
  }
}

NodeId sole_element_reader(const Graph& graph, ValueId value) {
  std::vector<Use> uses = graph[value].uses;
  std::erase_if(uses, [&](Use use) { return asks_for_shape(graph, use.node); });
  return uses.size() == 1 ? uses[0].node : no_node;
}

}  // namespace equigraph
