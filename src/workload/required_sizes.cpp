// The sizes that a model's weights leave no choice about: channels, features, the length of a table of positions.

#include <algorithm>
#include <ranges>
#include <set>

#include "ops/numeric.h"
#include "ops/op.h"
#include "workload/axes.h"
#include "workload/clues.h"

namespace equigraph {
namespace {

/// A dynamic extent that a node needs to have this size.
using Demand = std::pair<Dim, std::int64_t>;

std::vector<Demand> demands_of(const Graph& graph, const Node& node) {
  std::vector<Demand> demands;
  const auto meet = [&](const Dim& a, const Dim& b) {
    if (a.is_static() != b.is_static()) demands.emplace_back(a.is_static() ? b : a, (a.is_static() ? a : b).size());
  };
  const Reading reading{&graph, &node, 0};
  const Type &x = reading.operand(0).type, &w = reading.operand(1).type;
  const std::string& type = node.op_type;
  const auto* group = node.attributes.get_if<std::int64_t>("group");
  if (x.rank() > 2 && x.rank() == w.rank() && (type == "Conv" || type == "ConvInteger")) {
    meet(x.dim(1), w.dim(1) * (group ? *group : 1));
  } else if (x.rank() > 0 && w.rank() > 1 && (type == "MatMul" || type == "MatMulInteger")) {
    meet(x.dim(-1), w.dim(-2));
  } else if (x.rank() == 3 && w.rank() == 3 && has_trait(node, Trait::recurrent)) {
    meet(x.dim(2), w.dim(2));
  } else if (node.is("Gemm")) {
    meet(x.dim(node.attributes.integer("transA") != 0 ? 0 : 1), w.dim(node.attributes.integer("transB") != 0 ? 1 : 0));
  } else if (node.is("Squeeze")) {
    for (const std::int64_t axis : node.attributes.ints("axes")) meet(x.dim(axis), 1);
  } else if (node.is("Reshape")) {
    meet(product(x.shape), product(graph[node.output()].type.shape));
  } else if (node.is("Concat") && w.rank() == x.rank()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != node.attributes.integer("axis")) meet(x.dim(axis), w.dim(axis));
    }
  } else if (node.op && node.op->kind == OpKind::elementwise) {
    for (int axis = -std::min(x.rank(), w.rank()); axis < 0; ++axis) {
      if (x.dim(axis) != 1 && w.dim(axis) != 1) meet(x.dim(axis), w.dim(axis));
    }
  }
  return demands;
}

class Solver {
 public:
  explicit Solver(std::vector<InputAxis>& axes) : axes_(axes) {}

  /// Gives all the free axes that the extent depends on one size, at which the extent is as demanded.
  void require(const Demand& demand) {
    constexpr std::int64_t largest = 1 << 20, roundest = 16;
    const std::vector<InputAxis*> unknowns = free_axes_in(demand.first);
    const auto extent_at = [&](std::int64_t size) { return size_with(demand.first, unknowns, size); };
    // Extents grow with the inputs, so the sizes that fit are a range. Of those, a model is made for a round one.
    const auto candidates = std::views::iota(std::int64_t{1}, largest);
    const auto fitting = std::ranges::equal_range(candidates, demand.second, {}, extent_at);
    for (std::int64_t step = roundest; step > 0 && !fitting.empty() && !unknowns.empty(); step /= 2) {
      const std::int64_t size = (fitting.front() + step - 1) / step * step;
      if (size > fitting.back()) continue;
      for (const InputAxis* unknown : unknowns) {
        for (InputAxis& axis : axes_) {
          if (&axis == unknown || (!axis.name.empty() && axis.name == unknown->name)) axis.required = size;
        }
      }
      return;
    }
  }

  /// An axis that a table is cut to can be no longer than the table.
  void limit(const Dim& extent) {
    const std::vector<Dim> bounds = extent.arguments_of("min");
    if (bounds.empty() || !bounds[1].is_static()) return;
    const auto capped = std::ranges::find(axes_, bounds[0].text(), &InputAxis::extent);
    if (capped == axes_.end() || capped->role != AxisRole::sequence || bounds[1].size() <= 1) return;
    for (InputAxis& axis : axes_) {
      if (axis.role == capped->role) axis.limit = std::min(axis.limit, bounds[1].size());
    }
  }

 private:
  static constexpr std::int64_t ordinary_size = 256;

  std::int64_t size_with(const Dim& extent, const std::vector<InputAxis*>& varied, std::int64_t size) const {
    Sizes sizes;
    for (const InputAxis& axis : axes_)
      sizes[axis.extent] = axis.required.value_or(axis.role == AxisRole::batch ? 1 : ordinary_size);
    for (const InputAxis* axis : varied) sizes[axis->extent] = size;
    return extent.size_at(sizes).value_or(-1);
  }

  /// The batch counts only if the extent depends on nothing else.
  std::vector<InputAxis*> free_axes_in(const Dim& extent) const {
    std::vector<InputAxis*> batches, others;
    const std::int64_t usual = size_with(extent, {}, 0);
    for (InputAxis& axis : axes_) {
      if (axis.required || extent.text().find(axis.extent) == std::string::npos) continue;
      if (size_with(extent, {&axis}, 4 * ordinary_size) != usual)
        (axis.role == AxisRole::batch ? batches : others).push_back(&axis);
    }
    return others.empty() ? batches : others;
  }

  std::vector<InputAxis>& axes_;
};

}  // namespace

void find_required_sizes(const Graph& graph, std::vector<InputAxis>& axes) {
  if (axes.empty()) return;
  Solver solver(axes);
  std::set<std::string> seen;
  // A body is left out: what one branch demands, the other need not.
  for (const NodeId id : graph.sorted()) {
    for (const Demand& demand : demands_of(graph, graph[id])) {
      if (seen.insert(demand.first.text()).second) solver.require(demand);
    }
    if (graph[id].op_type != "Slice" || graph[id].output() == no_value) continue;
    for (const Dim& extent : graph[graph[id].output()].type.shape) solver.limit(extent);
  }
}

}  // namespace equigraph
