// Activations and scales in the forms that runtimes fuse into a convolution, or keep in its layout.

#include <algorithm>
#include <cmath>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/regions/affine.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The operands of `op` if one is a single number that leaves the other's shape as it is.
std::optional<WithConstant> with_number(const Graph& graph, NodeId id, std::string_view op) {
  const auto operands = id != no_node && graph[id].is(op) ? with_constant(graph, graph[id]) : std::nullopt;
  if (!operands || product(graph[operands->constant].type.shape) != 1) return std::nullopt;
  if (graph[operands->data].type != graph[graph[id].output()].type) return std::nullopt;
  if (op == "Div" && operands->data != graph[id].input()) return std::nullopt;
  return operands;
}

std::optional<WithConstant> scaling(const Graph& graph, NodeId id) {
  const auto product = with_number(graph, id, "Mul");
  return product ? product : with_number(graph, id, "Div");
}

/// `Clip(x + shift, 0, top)`, perhaps times another tensor, and the scalings around that product.
struct HardGate {
  std::vector<NodeId> nodes, scalings{};
  ValueId x, output, factor = no_value;
  float top, beta;
};

std::optional<HardGate> hard_gate_at(const Graph& graph, NodeId root) {
  const Node& clip = graph[root];
  const float *low = clip.attributes.get_if<float>("min"), *top = clip.attributes.get_if<float>("max");
  if (!clip.op || !low || !top || *low != 0 || !(*top >= 1 && *top <= 256)) return std::nullopt;
  const NodeId source = graph[clip.input()].producer;
  const auto sum = with_number(graph, source, "Add");
  if (!sum || graph[sum->data].type.dtype != DataType::f32) return std::nullopt;
  const double shift = uniform_value(graph[sum->constant]).value_or(0);
  HardGate gate{.nodes = {root, source},
                .x = sum->data,
                .output = clip.output(),
                .top = *top,
                .beta = static_cast<float>(shift / *top)};
  if (static_cast<double>(gate.beta) * *top != shift) return std::nullopt;
  for (NodeId next; (next = graph.sole_reader(gate.output)) != no_node; gate.output = graph[next].output()) {
    const Node& node = graph[next];
    if (gate.scalings.empty() && scaling(graph, next)) {
      gate.scalings.push_back(next);
    } else if (gate.factor == no_value && node.is("Mul") && !with_constant(graph, node)) {
      gate.factor = node.input(node.input() == gate.output ? 1 : 0);
      const NodeId maker = graph[gate.factor].producer;
      if (const auto scaled = scaling(graph, maker); scaled && gate.scalings.empty() && scaled->data == gate.x) {
        gate.scalings.push_back(maker);
        gate.nodes.push_back(maker);
        gate.factor = gate.x;
      }
    } else {
      break;
    }
    gate.nodes.push_back(next);
  }
  return gate;
}

/// Runtimes fuse `x * HardSigmoid(x)` into the convolution before it, in any opset.
void match_hard_gate(const Graph& graph, NodeId root, Sites& sites) {
  const auto found = hard_gate_at(graph, root);
  if (!found) return;
  sites.push_back({found->nodes, [gate = *found](Builder& b) {
                     // No float is a sixth. The correction keeps the rule exact; it rounds to 1, and is then cleaned
                     // away.
                     const float alpha = 1 / gate.top;
                     ValueId scale = b.filled(gate.top, gate.x);
                     const ValueId correction = b.op("Reciprocal", {b.mul(scale, b.filled(alpha, gate.x))});
                     ValueId y =
                         b.op("HardSigmoid", {b.mul(gate.x, correction)}, {{"alpha", alpha}, {"beta", gate.beta}});
                     if (gate.factor != no_value) y = b.mul(gate.factor, y);
                     for (const NodeId id : gate.scalings) {
                       const Node& node = b.graph()[id];
                       scale = b.like(node, {scale, b.reshape(with_constant(b.graph(), node)->constant, {})});
                     }
                     b.replace(gate.output, b.mul(y, scale));
                   }});
}

void sample_hard_gate(Sketch& s) {
  const ValueId x = sample_rows(s, s.between(1, 3));
  const auto number = [&](double value) { return s.filled(value, x, Ints(s.between(0, 2), 1)); };
  const auto perhaps_scaled = [&](ValueId y) {
    if (s.one_in(2)) return y;
    return s.one_in(8) ? s.op("Div", {number(6), y}) : s.op(s.pick({"Div", "Mul"}), {y, number(s.pick({6.0, 0.25}))});
  };
  ValueId y = s.op("Clip", {s.add(x, number(s.pick({3.0, 3.0, 1.0})))},
                   {{"min", s.one_in(8) ? -1.0F : 0.0F}, {"max", s.pick({6.0F, 6.0F, 2.0F})}});
  y = perhaps_scaled(y);
  if (s.one_in(8)) s.output(y);
  if (!s.one_in(4)) y = s.mul(perhaps_scaled(s.one_in(4) ? sample_rows(s, 1) : x), y);
  s.output(perhaps_scaled(y));
}

bool is_image(const Type& type) {
  return type.rank() == 4 && type.dtype == DataType::f32 && type.dim(1).is_static() && type.dim(1).size() > 1;
}

/// Whether the image comes from a convolution through elementwise operators and pools, so that it is never empty and
/// is likely to be in the convolution's layout.
bool follows_conv(const Graph& graph, ValueId image) {
  constexpr int farthest = 8;
  for (int walked = 0; walked < farthest && graph[image].producer != no_node; ++walked) {
    const Node& node = graph[graph[image].producer];
    if (node.is("Conv")) return true;
    if (!node.op || (node.op->kind != OpKind::elementwise && !node.op_type.ends_with("Pool"))) return false;
    const auto same = std::ranges::find(node.inputs, graph[image].type.dim(1), [&](ValueId input) {
      return !graph[input].constant && graph[input].type.rank() == 4 ? graph[input].type.dim(1) : Dim(0);
    });
    if (same == node.inputs.end()) return false;
    image = *same;
  }
  return false;
}

ValueId as_depthwise(Builder& b, ValueId x, const Affine& affine) {
  const std::int64_t channels = b.type(x).dim(1).size();
  const ValueId scale = affine.scale == no_value ? b.filled(1, x, {channels}) : affine.scale;
  return b.op("Conv", {x, along_first_axis(b, scale, 4), affine.shift}, {{"group", channels}});
}

bool is_fusable(const Node& node) { return node.is("LeakyRelu") || node.is("Clip"); }

/// The attributes of the Clip that does the same as a Max or a Min of a tensor and a number.
std::optional<Attributes> as_clip(const Graph& graph, NodeId id) {
  const auto operands = graph[id].inputs.size() == 2 ? with_number(graph, id, graph[id].op_type) : std::nullopt;
  const auto bound = operands ? uniform_value(graph[operands->constant]) : std::nullopt;
  if (!bound || !std::isfinite(*bound)) return std::nullopt;
  return Attributes{{graph[id].is("Max") ? "min" : "max", static_cast<float>(*bound)}};
}

/// A Clip fuses into the convolution before it, or into one that does nothing else.
void match_bound(const Graph& graph, NodeId root, Sites& sites) {
  const auto bounds =
      graph[root].op && is_image(graph[graph[root].output()].type) ? as_clip(graph, root) : std::nullopt;
  if (!bounds) return;
  const ValueId x = with_constant(graph, graph[root])->data;
  if (!follows_conv(graph, x)) return;
  const bool fuses = graph.producer(x, "Conv") && graph[x].uses.size() == 1;
  sites.push_back({{root}, [=](Builder& b) {
                     b.replace(b.graph()[root].output(), b.op("Clip", {fuses ? x : as_depthwise(b, x, {})}, *bounds));
                   }});
}

void sample_bound(Sketch& s) {
  ValueId x = sample_conv(s, sample_image(s, s.between(1, 2), 2), s.between(2, 3));
  if (s.one_in(2)) x = s.op("LeakyRelu", {x}, {{"alpha", 0.25F}});
  const ValueId bound = s.one_in(8) ? s.weight({s.type(x).dim(1).size(), 1, 1}) : s.filled(s.pick({-0.5, 0.0, 2.0}), x);
  s.output(s.op(s.pick({"Max", "Min"}), s.one_in(2) ? std::vector{x, bound} : std::vector{bound, x}));
}

/// Runtimes leave their blocked layout for scales and shifts by a number, and for some activations, but not for a
/// depthwise convolution, which does all three in one pass.
void match_as_depthwise(const Graph& graph, NodeId root, Sites& sites) {
  const auto is_step = [&](NodeId id) {
    return id != no_node && graph[id].op && affine_input(graph, graph[id], 1).has_value();
  };
  const Node& node = graph[root];
  if (!node.op || !is_image(graph[node.output()].type)) return;
  const bool activates = is_fusable(node);
  const NodeId next = graph.sole_reader(node.output());
  if (!activates && (is_step(next) || (next != no_node && is_fusable(graph[next])))) return;
  std::vector<NodeId> steps;  // From the last to the first.
  ValueId x = activates ? node.input() : node.output();
  for (; is_step(graph[x].producer) && (x == node.output() || graph[x].uses.size() == 1);
       x = *affine_input(graph, graph[steps.back()], 1))
    steps.push_back(graph[x].producer);
  if (steps.empty() && (!activates || (graph.producer(x, "Conv") && graph[x].uses.size() == 1))) return;
  if (!follows_conv(graph, x)) return;
  sites.push_back({rooted(root, steps), [=](Builder& b) {
                     Affine all;
                     for (auto id = steps.rbegin(); id != steps.rend(); ++id) {
                       const Affine step = affine_of(b, b.graph()[*id], 1);
                       all = {all.scale == no_value ? step.scale : Affine{step.scale}.of(b, all.scale),
                              step.of(b, all.shift)};
                     }
                     const ValueId y = as_depthwise(b, x, all);
                     b.replace(b.graph()[root].output(), activates ? b.like(b.graph()[root], {y}) : y);
                   }});
}

void sample_as_depthwise(Sketch& s) {
  ValueId x = sample_conv(s, sample_image(s, s.between(1, 2)), s.between(2, 3));
  if (s.one_in(2)) x = s.op("Relu", {x});
  for (std::int64_t steps = s.between(0, 3); steps > 0; --steps) {
    x = s.one_in(6) ? sample_batch_norm(s, x) : sample_arithmetic(s, s.pick({"Mul", "Div", "Add", "Sub"}), x, 1);
    if (s.one_in(8)) s.output(x);
  }
  if (s.one_in(2))
    x = s.one_in(2) ? s.op("LeakyRelu", {x}, {{"alpha", 0.25F}}) : s.op("Clip", {x}, {{"min", 0.0F}, {"max", 6.0F}});
  s.output(x);
}

}  // namespace

Rules fusable_activations_rules() {
  return {
      make_rule("clip-as-hard-sigmoid", Phase::portable, Domain::reals, {"Clip"}, match_hard_gate, sample_hard_gate,
                "Writes a shifted Clip as a HardSigmoid, which runtimes can fuse into the convolution before it."),
      make_rule("pointwise-as-depthwise", Phase::tuned, Domain::reals,
                {"BatchNormalization", "Mul", "Div", "Add", "Sub", "LeakyRelu", "Clip"}, match_as_depthwise,
                sample_as_depthwise,
                "Writes a scale, a shift or an activation of an image as a depthwise convolution, so that the runtime "
                "need not leave its fast layout for convolutions."),
      make_rule("bound-as-clip", Phase::tuned, Domain::reals, {"Max", "Min"}, match_bound, sample_bound,
                "Writes a Max or a Min with a number as a Clip, which runtimes can fuse into a convolution."),
  };
}

}  // namespace equigraph
