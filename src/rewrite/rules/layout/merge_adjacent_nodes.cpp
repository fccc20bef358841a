// Two nodes in a row, as one.

#include <algorithm>
#include <cmath>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The known node that computes the root's first operand for the root alone, or null.
const Node* private_source(const Graph& graph, NodeId root) {
  const ValueId x = graph[root].input();
  const NodeId id = x == no_value ? no_node : graph[x].producer;
  return id != no_node && graph[id].op && graph.sole_reader(x) == root ? &graph[id] : nullptr;
}

/// The site that puts one node on `x` in the place of the root and of the node that computes `middle`.
Site as_one(const Graph& graph, NodeId root, ValueId middle, const std::string& op, ValueId x,
            const Attributes& attributes) {
  return {{root, graph[middle].producer},
          [=](Builder& b) { b.replace(b.graph()[root].output(), b.op(op, {x}, attributes)); }};
}

void match_slices(const Graph& graph, NodeId root, Sites& sites) {
  const Node &outer = graph[root], *inner = private_source(graph, root);
  if (!outer.op || !inner || !inner->is("Slice")) return;
  Ints axes = inner->attributes.ints("axes"), starts = inner->attributes.ints("starts"),
       ends = inner->attributes.ints("ends"), steps = inner->attributes.ints("steps");
  for (std::size_t i = 0; i < outer.attributes.ints("axes").size(); ++i) {
    const auto own = [&](std::string_view name) { return outer.attributes.ints(name)[i]; };
    const std::size_t at = std::ranges::find(axes, own("axes")) - axes.begin();
    if (at == axes.size()) {
      axes.push_back(own("axes"));
      starts.push_back(own("starts"));
      ends.push_back(own("ends"));
      steps.push_back(own("steps"));
      continue;
    }
    // On a static axis the bounds are clamped, and count from the front.
    const Dim &extent = graph[inner->input()].type.dim(axes[at]), &count = graph[outer.output()].type.dim(axes[at]);
    if (!extent.is_static() || count == 0 || steps[at] < 0 || own("steps") < 0) return;
    starts[at] += own("starts") * steps[at];
    steps[at] = count == 1 ? 1 : steps[at] * own("steps");
    ends[at] = starts[at] + (count.size() - 1) * steps[at] + 1;
  }
  sites.push_back(as_one(graph, root, outer.input(), "Slice", inner->input(),
                         {{"axes", axes}, {"starts", starts}, {"ends", ends}, {"steps", steps}}));
}

void sample_slices(Sketch& s) {
  ValueId x = s.data(s.between(2, 6, s.between(1, 3)));
  for (int count = 0; count < 2; ++count) {
    const std::int64_t step = s.pick({1, 1, 2, 3, -1});
    x = s.op("Slice", {x},
             {{"axes", s.between(0, s.type(x).rank() - 1, 1)},
              {"starts", Ints{step > 0 ? s.pick({0, 1, 2, -3}) : -1}},
              {"ends", Ints{step > 0 ? s.pick({9, 9, 3, -1}) : 0}},
              {"steps", Ints{step}}});
  }
  s.output(x);
}

/// A node that keeps `x` between two numbers.
struct Clamp {
  ValueId x;
  double low = -INFINITY, high = INFINITY;
};

std::optional<Clamp> clamp_of(const Graph& graph, NodeId id) {
  if (id == no_node || !graph[id].op || !is_float(graph[graph[id].output()].type.dtype)) return std::nullopt;
  const Node& node = graph[id];
  Clamp clamp{node.input()};
  if (node.is("Relu")) {
    clamp.low = 0;
  } else if (node.is("Clip")) {
    if (node.attributes.contains("min")) clamp.low = node.attributes.real("min");
    if (node.attributes.contains("max")) clamp.high = node.attributes.real("max");
  } else {
    const auto operands = node.is("Max") || node.is("Min") ? with_constant(graph, node) : std::nullopt;
    const auto bound = operands ? uniform_value(graph[operands->constant]) : std::nullopt;
    if (!operands || !bound || graph[operands->data].type != graph[node.output()].type) return std::nullopt;
    clamp.x = operands->data;
    (node.is("Max") ? clamp.low : clamp.high) = *bound;
  }
  return clamp.low <= clamp.high ? std::optional(clamp) : std::nullopt;
}

/// Relu, Clip, and Max or Min with a number. Both bounds must be finite, since a Clip takes infinities to the largest
/// float where it has none.
void match_clamps(const Graph& graph, NodeId root, Sites& sites) {
  const auto outer = clamp_of(graph, root);
  const auto inner = outer ? clamp_of(graph, graph[outer->x].producer) : std::nullopt;
  if (!outer || !inner || graph.sole_reader(outer->x) != root) return;
  const double low = std::clamp(inner->low, outer->low, outer->high),
               high = std::clamp(inner->high, outer->low, outer->high);
  if (!std::isfinite(low) || !std::isfinite(high) || graph[inner->x].type.dtype == DataType::f64) return;
  sites.push_back(as_one(graph, root, outer->x, "Clip", inner->x,
                         {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}}));
}

void sample_clamps(Sketch& s) {
  ValueId x = sample_rows(s, s.between(1, 3));
  const auto bound = [&] { return static_cast<float>(s.between(-2, 3)); };
  for (int count = 0; count < 2; ++count) {
    switch (s.between(0, 3)) {
      case 0: x = s.op("Relu", {x}); break;
      case 1: x = s.op("Clip", {x}, {{"min", bound()}, {"max", bound()}}); break;
      default: x = s.op(s.pick({"Max", "Min"}), {x, s.one_in(5) ? s.weight({2, 1}) : s.filled(bound(), x)});
    }
  }
  s.output(x);
}

/// An Expand all of whose readers would broadcast its operand by themselves.
void match_expand(const Graph& graph, NodeId root, Sites& sites) {
  const Node& expand = graph[root];
  if (expand.input() == no_value || expand.outputs.size() != 1 || expand.output() == no_value) return;
  const ValueId small = expand.input(), large = expand.output();
  const auto broadcasts = [&](Use use) {
    if (use.node == no_node || !graph[use.node].op || graph[use.node].op->kind != OpKind::elementwise) return false;
    Shape shape;
    for (const ValueId input : graph[use.node].inputs)
      shape = broadcast_shapes(shape, graph[input == large ? small : input].type.shape);
    return shape == graph[graph[use.node].output()].type.shape;
  };
  if (!graph[small].type.is_known() || graph[large].uses.empty() || !std::ranges::all_of(graph[large].uses, broadcasts))
    return;
  const std::vector<NodeId> readers = graph.sorted(graph.readers(large));
  sites.push_back({rooted(root, readers), [=](Builder& b) {
                     for (const NodeId id : readers) {
                       std::vector<ValueId> inputs = b.graph()[id].inputs;
                       std::ranges::replace(inputs, large, small);
                       b.replace_everywhere(b.graph()[id].output(), b.like(b.graph()[id], inputs));
                     }
                   }});
}

void sample_expand(Sketch& s) {
  const Ints dims = s.between(1, 3, s.between(1, 4));
  const auto narrowed = [&](int odds) {
    Ints own(dims.begin() + (s.one_in(odds) ? 1 : 0), dims.end());
    for (std::int64_t& extent : own) extent = s.one_in(odds) ? 1 : extent;
    return own;
  };
  const ValueId large = s.op("Expand", {s.data(narrowed(2))}, {{"shape", dims}});
  ValueId y = s.data(narrowed(6));
  for (std::int64_t count = s.between(1, 2); count > 0; --count)
    y = s.op(s.pick({"Add", "Sub", "Mul"}), s.one_in(2) ? std::vector{large, y} : std::vector{y, large});
  s.output(y);
}

}  // namespace

Rules merge_adjacent_nodes_rules() {
  return {
      make_rule("merge-slices", Phase::cleanup, Domain::any, {"Slice"}, match_slices, sample_slices,
                "Merges two Slices in a row into one, which saves a copy."),
      make_rule("merge-clamps", Phase::cleanup, Domain::any, {"Relu", "Clip", "Max", "Min"}, match_clamps,
                sample_clamps,
                "Merges two clamps in a row, such as a Relu and a Min with a number, into one Clip, which saves a pass "
                "over the data."),
      make_rule(
          "remove-expand", Phase::cleanup, Domain::any, {"Expand"}, match_expand, sample_expand,
          "Removes an Expand whose readers broadcast its input by themselves, so that the large copy is never made."),
  };
}

}  // namespace equigraph
