// Gelu, spelled out with its three factors in any order, as one node.

#include <algorithm>
#include <numbers>

#include "ops/numeric.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

constexpr double cubic_factor = 0.044715, tanh_factor = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

struct Gelu {
  std::vector<NodeId> nodes;
  ValueId x = no_value;
  bool is_approximate = false;
};

bool is_number(const Graph& graph, ValueId value, double number) {
  return graph[value].constant &&
         uniform_value(graph[value]) == Tensor::scalar(graph[value].type.dtype, number).values<double>()[0];
}

/// Reads `1 + erf(x / √2)` or `1 + tanh(c (x + 0.044715 x³))`.
std::optional<Gelu> gate_at(const Graph& graph, ValueId gate) {
  Gelu gelu;
  // Each step gives the operand, or `no_value` from the first that does not fit.
  const auto node = [&](ValueId value, const char* op) {
    const Node* found = value == no_value ? nullptr : graph.producer(value, op);
    if (found) gelu.nodes.push_back(graph[value].producer);
    return found;
  };
  const auto with = [&](ValueId value, const char* op, double number) {
    const Node* found = node(value, op);
    if (found && is_number(graph, found->input(1), number)) return found->input();
    const bool commutes = found && (found->is("Add") || found->is("Mul"));
    return commutes && is_number(graph, found->input(), number) ? found->input(1) : no_value;
  };
  const ValueId curve = with(gate, "Add", 1);
  if (const Node* erf = node(curve, "Erf")) {
    gelu.x = with(erf->input(), "Div", std::numbers::sqrt2);
  } else if (const Node* tanh = node(curve, "Tanh")) {
    const Node* sum = node(with(tanh->input(), "Mul", tanh_factor), "Add");
    if (sum && with(with(sum->input(1), "Mul", cubic_factor), "Pow", 3) == sum->input()) gelu.x = sum->input();
    gelu.is_approximate = true;
  }
  return gelu.x == no_value ? std::nullopt : std::optional(gelu);
}

std::optional<Gelu> gelu_at(const Graph& graph, NodeId root) {
  for (std::size_t side = 0; graph[root].op && side < 2; ++side) {
    const ValueId pair = graph[root].inputs[side];
    const Node* inner = graph.producer(pair, "Mul");
    if (!inner) continue;
    std::vector factors{graph[root].inputs[1 - side], inner->input(), inner->input(1)};
    if (std::erase_if(factors, [&](ValueId factor) { return is_number(graph, factor, 0.5); }) != 1) continue;
    for (std::size_t gate = 0; gate < 2; ++gate) {
      auto gelu = gate_at(graph, factors[gate]);
      if (!gelu || gelu->x != factors[1 - gate]) continue;
      gelu->nodes.push_back(graph[pair].producer);
      return gelu;
    }
  }
  return std::nullopt;
}

void sample_gelu(Sketch& s) {
  const ValueId x = sample_rows(s, s.between(1, 3));
  const auto near = [&](double number) { return s.filled(s.one_in(12) ? number + 1 : number, x); };
  const ValueId cubic = s.add(x, s.mul(s.op("Pow", {x, near(3)}), near(cubic_factor)));
  const ValueId curve = s.one_in(2) ? s.op("Erf", {s.op("Div", {x, near(std::numbers::sqrt2)})})
                                    : s.op("Tanh", {s.mul(near(tanh_factor), cubic)});
  const std::vector factors{s.one_in(8) ? cubic : x, near(0.5), s.add(curve, near(1))};
  const Ints order = s.permutation(3);
  const ValueId pair = s.mul(factors[order[0]], factors[order[1]]);
  s.output(s.one_in(2) ? s.mul(pair, factors[order[2]]) : s.mul(factors[order[2]], pair));
}

/// `make` gives the one node.
Rule fusing(const char* name, ValueId (*make)(Builder&, const Gelu&)) {
  const auto match = [make](const Graph& graph, NodeId root, Sites& sites) {
    const auto gelu = gelu_at(graph, root);
    if (!gelu || graph[gelu->x].type.dtype == DataType::f64) return;  // Runtimes have no kernel for float64.
    sites.push_back(
        {rooted(root, gelu->nodes), [=](Builder& b) { b.replace(b.graph()[root].output(), make(b, *gelu)); }});
  };
  return {name, Phase::portable, Domain::reals, {"Mul"}, match, sample_gelu};
}

}  // namespace

Rules gelu_rules() {
  return {fusing("fuse-gelu",
                 [](Builder& b, const Gelu& gelu) {
                   return b.op("Gelu", {gelu.x}, {{"approximate", gelu.is_approximate ? "tanh" : "none"}});
                 }),
          fusing("contrib-gelu", [](Builder& b, const Gelu& gelu) {
            return b.op(gelu.is_approximate ? "com.microsoft.FastGelu" : "com.microsoft.Gelu", {gelu.x});
          })};
}

}  // namespace equigraph
