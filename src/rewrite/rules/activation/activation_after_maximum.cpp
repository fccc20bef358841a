// An activation before a maximum is needed at the ends of its input's range alone: at the top if it only rises, and at
// both if it falls and then rises, as Gelu, SiLU and their approximations do.

#include <algorithm>
#include <map>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/regions/affine.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// Coefficients by power. Those that are zero are left out.
using Polynomial = std::map<int, double>;

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [power, factor] : b) a[power] += factor;
  std::erase_if(a, [](const auto& term) { return term.second == 0; });
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const auto& [i, first] : a) {
    for (const auto& [j, second] : b) result = result + Polynomial{{i + j, first * second}};
  }
  return result;
}

/// `plain(x) + gated(x) * gate(x)`, where the gate rises from 0 to 1, and its logarithm is concave for negative x.
struct Curve {
  Polynomial plain, gated{};

  /// If so, it is `c * x * gate(x)`, whose size has one peak among the negative x.
  bool falls_then_rises() const { return plain.empty() && gated.size() == 1 && gated.contains(1) && gated.at(1) > 0; }
};

/// The node's result from those of its operands, if it is of that form.
std::optional<Curve> curve_of(const Node& node, std::vector<Curve> x) {
  if (node.is("Gelu") || node.is("HardSwish"))
    return x[0].gated.empty() && x[0].plain == Polynomial{{1, 1}} ? std::optional(Curve{{}, {{1, 1}}}) : std::nullopt;
  if (node.is("Tanh") || node.is("Erf") || node.is("Sigmoid")) {
    const auto is_odd_and_rises = [](const auto& term) { return term.first % 2 == 1 && term.second > 0; };
    if (!x[0].gated.empty() || x[0].plain.empty() || !std::ranges::all_of(x[0].plain, is_odd_and_rises))
      return std::nullopt;
    return node.is("Sigmoid") ? Curve{{}, {{0, 1}}} : Curve{{{0, -1}}, {{0, 2}}};
  }
  if (x.size() != 2) return std::nullopt;
  if ((node.is("Add") || node.is("Mul")) && !x[1].gated.empty()) std::swap(x[0], x[1]);
  const Polynomial& other = x[1].plain;
  if (!x[1].gated.empty()) return std::nullopt;
  if (node.is("Add")) return Curve{x[0].plain + other, x[0].gated};
  if (node.is("Mul")) return Curve{x[0].plain * other, x[0].gated * other};
  if (other.size() != 1 || !other.contains(0)) return std::nullopt;
  const Polynomial inverse{{0, 1 / other.at(0)}};
  if (node.is("Div")) return Curve{x[0].plain * inverse, x[0].gated * inverse};
  if (node.is("Pow") && other.at(0) == 3 && x[0].gated.empty()) return Curve{x[0].plain * x[0].plain * x[0].plain};
  return std::nullopt;
}

/// Nodes, in order, that compute `output` from `x`.
struct Stretch {
  std::vector<NodeId> nodes;
  ValueId x;
};

/// The elementwise nodes before `output` that nothing else reads, if they make a curve that falls and then rises.
std::optional<Stretch> valley_before(const Graph& graph, ValueId output) {
  constexpr std::size_t most = 12;
  std::vector<NodeId> nodes;
  std::vector open{output};
  const auto is_read_inside = [&](ValueId value) {
    return value == output ||
           std::ranges::all_of(graph[value].uses, [&](Use use) { return std::ranges::count(nodes, use.node) > 0; });
  };
  while (nodes.size() < most) {
    const auto next = std::ranges::find_if(open, [&](ValueId value) {
      const NodeId id = graph[value].producer;
      return id != no_node && graph[id].op && graph[id].op->kind == OpKind::elementwise && is_read_inside(value);
    });
    if (next == open.end()) break;
    nodes.insert(nodes.begin(), graph[*next].producer);
    open.erase(next);
    for (const ValueId input : graph[nodes[0]].inputs) {
      if (!graph[input].constant && std::ranges::count(open, input) == 0) open.push_back(input);
    }
    if (open.size() != 1 || graph[open[0]].type != graph[output].type) continue;
    std::map<ValueId, Curve> curves{{open[0], {{{1, 1}}}}};
    for (const NodeId id : nodes) {
      std::vector<Curve> operands;
      for (const ValueId input : graph[id].inputs) {
        const auto number = product(graph[input].type.shape) == 1 ? uniform_value(graph[input]) : std::nullopt;
        if (!curves.contains(input) && !(number && std::isfinite(*number))) return std::nullopt;
        operands.push_back(number ? Curve{Polynomial{} + Polynomial{{0, *number}}} : curves[input]);
      }
      const auto curve = curve_of(graph[id], operands);
      if (!curve) return std::nullopt;
      curves[graph[id].output()] = *curve;
    }
    if (curves[output].falls_then_rises()) return Stretch{nodes, open[0]};
  }
  return std::nullopt;
}

/// The nodes before `output`, each the sole reader of the one before, that never fall and are the same along `axes`.
Stretch rise_before(const Graph& graph, ValueId output, const Ints& axes) {
  Stretch rise{{}, output};
  for (; graph[rise.x].producer != no_node && (rise.x == output || graph[rise.x].uses.size() == 1);) {
    const Node& node = graph[graph[rise.x].producer];
    ValueId x = node.input();
    if (const auto operands = node.is("Add") ? with_constant(graph, node) : std::nullopt) {
      const Type &shift = graph[operands->constant].type, &data = graph[x = operands->data].type;
      const auto varies = [&](std::int64_t axis) {
        return data.rank() - axis <= shift.rank() && shift.dim(axis - data.rank()) != 1;
      };
      if (data != graph[rise.x].type || std::ranges::any_of(axes, varies)) break;
    } else if (!node.is("Relu") && !node.is("Sigmoid") && !node.is("Tanh") && !node.is("Clip") &&
               !(node.is("LeakyRelu") && node.attributes.real("alpha") >= 0)) {
      break;
    }
    rise.nodes.insert(rise.nodes.begin(), graph[rise.x].producer);
    rise.x = x;
  }
  return rise;
}

ValueId again(Builder& b, const std::vector<NodeId>& nodes, ValueId from, ValueId x) {
  std::map<ValueId, ValueId> made{{from, x}};
  for (const NodeId id : nodes) {
    std::vector<ValueId> inputs = b.graph()[id].inputs;
    for (ValueId& input : inputs) input = made.contains(input) ? made[input] : input;
    x = made[b.graph()[id].output()] = b.like(b.graph()[id], inputs);
  }
  return x;
}

void match_after_maximum(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!node.op || graph.sole_reader(node.input()) != root) return;
  Ints axes = node.is("ReduceMax") ? node.attributes.ints("axes") : iota(graph[node.input()].type.rank());
  if (!node.is("ReduceMax")) axes.erase(axes.begin(), axes.begin() + 2);
  const auto valley = valley_before(graph, node.input());
  const Stretch rise = rise_before(graph, valley ? valley->x : node.input(), axes);
  std::vector<NodeId> nodes = rise.nodes;
  if (valley) nodes.insert(nodes.end(), valley->nodes.begin(), valley->nodes.end());
  // The maximum of nothing is the lowest float, and not the activation of it.
  const auto may_be_empty = [&](std::int64_t axis) { return !graph[node.input()].type.dim(axis).is_static(); };
  if (nodes.empty() || (node.is("ReduceMax") && std::ranges::any_of(axes, may_be_empty))) return;
  sites.push_back({rooted(root, nodes), [=](Builder& b) {
                     const auto at = [&](const char* end) {
                       return again(b, nodes, rise.x, b.op(end, {rise.x}, {{"axes", axes}}));
                     };
                     ValueId y = at("ReduceMax");
                     if (valley) y = b.op("Max", {y, at("ReduceMin")});
                     const ValueId output = b.graph()[root].output();
                     b.replace(output, b.shape(y) == b.shape(output) ? y : b.op("Squeeze", {y}, {{"axes", axes}}));
                   }});
}

void sample_after_maximum(Sketch& s) {
  ValueId x = sample_image(s, s.between(1, 2));
  const auto number = [&](double value) { return s.filled(s.one_in(8) ? -value : value, x); };
  // Far from zero, the curves are too flat for their values to be ordered.
  x = s.mul(x, s.filled(0.25, x));
  if (s.one_in(2)) x = sample_arithmetic(s, "Add", x, 1);
  if (s.one_in(4)) x = s.op(sample_activation(s), {x});
  switch (s.between(0, 4)) {
    case 0: x = s.mul(x, s.op("Sigmoid", {s.one_in(2) ? x : s.mul(x, number(1.5))})); break;
    case 1: x = s.mul(s.mul(x, number(0.5)), s.add(s.op("Erf", {s.op("Div", {x, number(1.5)})}), number(1))); break;
    case 2: {
      const ValueId cube = s.one_in(2) ? s.op("Pow", {x, s.filled(3, x)}) : s.mul(x, s.mul(x, x));
      const ValueId curve = s.op("Tanh", {s.mul(number(0.75), s.add(x, s.mul(cube, number(0.0625))))});
      x = s.mul(x, s.mul(number(0.5), s.add(number(1), curve)));
      break;
    }
    case 3: x = s.op(s.pick({"HardSwish", "Gelu"}), {x}); break;
    default: x = s.op("LeakyRelu", {x}, {{"alpha", s.pick({0.5F, 0.5F, -0.5F})}});
  }
  if (s.one_in(2)) return s.output(s.op("GlobalMaxPool", {x}));
  s.output(s.op("ReduceMax", {x}, {{"axes", s.between(0, 2, 1)}, {"keepdims", s.between(0, 1)}}));
}

}  // namespace

Rules activation_after_maximum_rules() {
  return {make_rule("activation-after-maximum", Phase::portable, Domain::reals, {"ReduceMax", "GlobalMaxPool"},
                    match_after_maximum, sample_after_maximum,
                    "Takes a maximum before the activation and not after it, so that the activation runs on the "
                    "extreme values alone.")};
}

}  // namespace equigraph
