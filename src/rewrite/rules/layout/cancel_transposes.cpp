// Two transposes with only pointwise work between them, as converters from channels-last frameworks leave them.

#include <algorithm>
#include <map>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/region.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

void cancel(Builder& b, NodeId root, const std::vector<NodeId>& between) {
  const Graph& graph = b.graph();
  const Ints& perm = graph[root].attributes.ints("perm");
  std::map<ValueId, ValueId> made;
  const auto in_new_layout = [&](ValueId x) {
    if (made.contains(x)) return made[x];
    if (!graph[x].constant) return graph[graph[x].producer].input();
    if (product(b.shape(x)) == 1) return x;
    Shape shape = b.shape(x);
    shape.insert(shape.begin(), perm.size() - shape.size(), 1);
    return b.transpose(b.reshape(x, shape), perm);
  };
  for (const NodeId id : graph.sorted(between)) {
    std::vector<ValueId> inputs = graph[id].inputs;
    std::ranges::transform(inputs, inputs.begin(), in_new_layout);
    made[graph[id].output()] = on_transposed(b, id, std::move(inputs), perm);
  }
  b.replace(graph[root].output(), made.at(graph[root].input()));
}

/// Nothing is timed, so only operators that take as long in any layout are crossed: those that reduce no axis.
OperandAxes crosses_pointwise(const Graph& graph, NodeId id, int axis) {
  const Node& node = graph[id];
  return node.op && node.op->kind == OpKind::other ? std::nullopt : operand_axes(graph, id, axis);
}

/// Walks up from the second transpose. Every path must end at a constant, or at a transpose that the root undoes.
void match_pair(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::size_t most_nodes = 32;
  if (!graph[root].op) return;
  const Ints undone = inverse(graph[root].attributes.ints("perm"));
  const AxisRegion region = grow_region(graph, graph[root].input(), every_axis,
                                        {RegionPolicy::Reach::upstream, most_nodes, crosses_pointwise});
  const std::vector<NodeId> between = region.nodes();
  const auto fits = [&](ValueId value) {
    if (std::ranges::count(between, graph[value].producer) > 0) return graph[value].type.rank() == std::ssize(undone);
    const Node* first = graph.producer(value, "Transpose");
    return first && first->attributes.ints("perm") == undone;
  };
  if (between.empty() || !std::ranges::all_of(region.values, fits)) return;
  sites.push_back({rooted(root, between), [=](Builder& b) { cancel(b, root, between); }});
}

void sample_pair(Sketch& s) {
  const Ints dims = s.between(1, 3, s.between(2, 4)), perm = s.permutation(std::ssize(dims));
  const auto rank = static_cast<int>(dims.size());
  const auto moved = [&](ValueId x, const Ints& order) {
    return s.op("Transpose", {x}, {{"perm", s.one_in(8) ? s.permutation(rank) : order}});
  };
  ValueId x = moved(s.data(dims), perm);
  for (std::int64_t steps = s.between(1, 3); steps > 0; --steps) {
    switch (s.between(0, 4)) {
      case 0: x = s.op("Sub", {x, moved(s.data(dims), perm)}); break;
      case 1: x = sample_arithmetic(s, "Mul", x, static_cast<int>(s.between(0, rank - 1))); break;
      case 2: x = s.one_in(2) ? s.pad(x, s.between(0, 1, 2 * dims.size())) : sample_along_axis(s, x); break;
      case 3: x = s.op(s.one_in(4) ? "Softmax" : "Relu", {x}); break;
      default: x = s.mul(x, s.op("Abs", {x}));
    }
  }
  s.output(moved(x, inverse(perm)));
}

}  // namespace

Rules cancel_transposes_rules() {
  return {make_rule("cancel-transposes-around-pointwise", Phase::cleanup, Domain::any, {"Transpose"}, match_pair,
                    sample_pair,
                    "Removes transposes that undo each other across pointwise operators, which saves their copies.")};
}

}  // namespace equigraph
