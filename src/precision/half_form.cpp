// Layers in float16.

#include <cmath>

#include "ir/precision.h"
#include "ops/op.h"
#include "precision/form.h"

namespace equigraph {
namespace {

/// With room for inputs that were not seen.
bool fits_half(const Seen& seen) {
  constexpr float headroom = 8;
  return headroom * seen.magnitude() < precision_of(DataType::f16).largest;
}

/// A weight must neither overflow nor, like the epsilon of a normalization, vanish.
bool fits_half(const ConstantPtr& weight) {
  const std::vector<float> elements = finite_elements(weight);
  const Precision half = precision_of(DataType::f16);
  float peak = 0;
  for (const float each : elements) peak = std::max(peak, std::abs(each));
  return !elements.empty() && peak < half.largest && (peak == 0 || peak > half.least_normal);
}

ValueId add_conversion(Builder& b, ValueId x, DataType to) {
  return b.op("Cast", {x}, {{"to", static_cast<std::int64_t>(to)}});
}

/// The half that the value was made from, or else `no_value`.
ValueId half_before(const Graph& graph, ValueId value) {
  const Node* cast = graph.producer(value, "Cast");
  return cast && graph[cast->input()].type.dtype == DataType::f16 ? cast->input() : no_value;
}

/// The value in float16, if the graph has that already.
ValueId half_at_hand(const Graph& graph, ValueId value) {
  for (const NodeId reader : graph.readers(value)) {
    if (graph[reader].is("Cast") && graph[graph[reader].output()].type.dtype == DataType::f16)
      return graph[reader].output();
  }
  return half_before(graph, value);
}

Recipe fit_half(const FloatLayer& layer, const Seen& input, const Seen& result) {
  if (!fits_half(input) || !fits_half(result) || !fits_half(layer.weight) || (layer.bias && !fits_half(layer.bias)))
    return {};
  return [=](Builder& b, ValueId x) {
    const ValueId at_hand = half_at_hand(b.graph(), x);
    const ValueId half = at_hand != no_value ? at_hand : add_conversion(b, x, DataType::f16);
    return add_conversion(b, add_layer(b, layer, half), DataType::f32);
  };
}

/// Sums and powers stay in float32, and with them a normalization that is spelled out.
bool is_safe_in_half(const Graph& graph, const Node& node) {
  const auto is_float32 = [&](ValueId output) {
    return output != no_value && graph[output].type.dtype == DataType::f32;
  };
  if (!node.domain.empty() || node.outputs.empty() || !std::ranges::all_of(node.outputs, is_float32)) return false;
  if (!node.op) return node.op_type == "Reshape" || node.op_type == "Expand";
  if (node.op->kind == OpKind::elementwise)
    return !node.is("Cast") && (!node.op->makes_non_finite || (node.is("Div") && graph[node.input(1)].constant));
  if (node.op->kind == OpKind::linear) return node.is("MatMul") && !graph[node.input(1)].constant;
  return node.op->kind != OpKind::other || node.is("Softmax") || node.is("LayerNormalization") ||
         node.op_type.ends_with("Pool");
}

void carry_half(Builder& b, NodeId id, const BodyPath& scope, const Ranges& ranges) {
  Graph& graph = b.editable();
  Node node = graph[id];
  const auto follows_half = [&](ValueId input) { return input != no_value && half_before(graph, input) != no_value; };
  const auto is_in_range = [&](ValueId output) {
    const Seen* seen = ranges.of(scope, graph[output].name);
    return seen && fits_half(*seen);
  };
  if (std::ranges::none_of(node.inputs, follows_half) || !std::ranges::all_of(node.outputs, is_in_range)) return;
  for (ValueId& input : node.inputs) {
    if (input == no_value || graph[input].type.dtype != DataType::f32) continue;
    const ConstantPtr weight = graph[input].constant;
    input = !weight             ? half_at_hand(graph, input)
            : fits_half(weight) ? add_conversion(b, input, DataType::f16)
                                : no_value;
    require(input != no_value, "an operand would need a conversion of its own");
  }
  for (ValueId& output : node.outputs) {
    Value half{graph[output].name + "/half", graph[output].type};
    half.type.dtype = DataType::f16;
    output = graph.add_value(std::move(half));
  }
  node.name.clear();
  const NodeId made = graph.add_node(std::move(node));
  for (std::size_t slot = 0; slot < graph[id].outputs.size(); ++slot)
    b.replace(graph[id].outputs[slot], add_conversion(b, graph[made].outputs[slot], DataType::f32));
}

}  // namespace

Form half_form() {
  return {.rule = "float16-layer",
          .precision = "float16",
          .summary = "Computes a layer, and the cheap nodes after it, in float16, which halves their memory traffic.",
          .fit = fit_half,
          .carries = is_safe_in_half,
          .carry = carry_half,
          .is_stock = true};
}

}  // namespace equigraph
