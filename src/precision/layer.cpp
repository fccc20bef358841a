#include "precision/layer.h"

#include <cmath>

#include "ops/op.h"
#include "rewrite/conditioning.h"
#include "simplify/foreign.h"

namespace equigraph {
namespace {

ConstantPtr weight_at(const Graph& graph, const Node& node, std::size_t slot) {
  return node.input(slot) == no_value ? nullptr : graph[node.input(slot)].constant;
}

/// Null unless the constant has one element for each place along a last axis of this extent.
ConstantPtr as_bias(const ConstantPtr& addend, const Dim& width, int rank) {
  if (!addend || addend->type.rank() == 0 || addend->type.rank() > rank || addend->type.dim(-1) != width ||
      product(addend->type.shape) != width)
    return nullptr;
  Graph scratch;
  Builder b(scratch);
  return scratch[b.reshape(b.constant(addend), {width})].constant;
}

bool read_gemm(const Graph& graph, const Node& node, FloatLayer& layer) {
  const Attributes& attributes = node.attributes;
  if (attributes.integer("transA") != 0 || attributes.real("alpha") != 1 || attributes.real("beta") != 1) return false;
  Graph scratch;
  Builder b(scratch);
  if (attributes.integer("transB") != 0) layer.weight = scratch[b.transpose(b.constant(layer.weight), {1, 0})].constant;
  layer.bias = as_bias(weight_at(graph, node, 2), layer.weight->type.dim(1), 2);
  return layer.bias || node.input(2) == no_value;
}

void read_added_bias(const Graph& graph, const Node& next, FloatLayer& layer) {
  if (!next.is("Add")) return;
  const ConstantPtr addend = weight_at(graph, next, 0) ? weight_at(graph, next, 0) : weight_at(graph, next, 1);
  layer.bias = as_bias(addend, layer.weight->type.dim(1), layer.operand.rank());
  if (layer.bias) layer.result = graph[next.output()].name;
}

void read_activation(const Graph& graph, const Node& next, FloatLayer& layer) {
  const auto *low = next.attributes.get_if<float>("min"), *high = next.attributes.get_if<float>("max");
  if (next.is("Relu")) layer.ceiling = INFINITY;
  if (next.is("Clip") && low && *low == 0 && high && *high > 0) layer.ceiling = *high;
  if (layer.ceiling) layer.result = graph[next.output()].name;
}

void add_lowerable(const Graph& graph, const BodyPath& scope, std::vector<FloatLayer>& layers) {
  const std::set<NodeId> exact = nodes_before_steps(graph);
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (exact.contains(id) || node.outputs.empty() || node.output() == no_value) continue;
    const std::string& name = graph[node.output()].name;
    if (std::optional<FloatLayer> layer = layer_named(graph, name, scope)) layers.push_back(std::move(*layer));
    if (!has_trait(node, Trait::branches)) continue;
    for (const char* branch : {"then_branch", "else_branch"}) {
      BodyPath inner = scope;
      inner.push_back({name, branch});
      std::int64_t growth = 0;
      edit_body(graph, id, branch, growth,
                [&](const Graph& body) { return add_lowerable(body, inner, layers), false; });
    }
  }
}

/// What goes into the node, if it saturates. A softmax may be spelled out.
ValueId saturated_operand(const Graph& graph, const Node& node) {
  if (has_trait(node, Trait::saturates)) return node.input();
  const Node* exponential = node.is("Div") ? graph.producer(node.input(), "Exp") : nullptr;
  return exponential ? exponential->input() : no_value;
}

}  // namespace

std::int64_t FloatLayer::channels() const {
  return window ? weight->type.dim(1).size() * window->integer("group") : weight->type.dim(0).size();
}

std::optional<FloatLayer> layer_named(const Graph& graph, const std::string& name, const BodyPath& scope) {
  const std::optional<ValueId> value = graph.find(name);
  const NodeId id = value ? graph[*value].producer : no_node;
  if (id == no_node || !graph[id].alive) return std::nullopt;
  const Node& node = graph[id];
  if (!node.is("MatMul") && !node.is("Gemm") && !node.is("Conv")) return std::nullopt;
  const Value& x = graph[node.input()];
  FloatLayer layer{scope, name, x.name, name, x.type, weight_at(graph, node, 1)};
  if (x.constant || x.type.dtype != DataType::f32 || x.type.rank() < 2 || !layer.weight ||
      product(layer.weight->type.shape) == 0)
    return std::nullopt;
  const NodeId next = graph.sole_reader(*value);
  if (node.is("Conv")) {
    layer.window = node.attributes;
    layer.bias = weight_at(graph, node, 2);
    if (!layer.bias && node.input(2) != no_value) return std::nullopt;
    if (next != no_node) read_activation(graph, graph[next], layer);
    return layer;
  }
  if (layer.weight->type.rank() != 2 || (node.is("Gemm") && !read_gemm(graph, node, layer))) return std::nullopt;
  if (!layer.bias && next != no_node) read_added_bias(graph, graph[next], layer);
  return layer;
}

ValueId add_layer(Builder& b, const FloatLayer& layer, ValueId x) {
  const auto operand = [&](const ConstantPtr& constant) {
    if (!constant) return no_value;
    const auto dtype = b.type(x).dtype;
    const ValueId value = b.constant(constant);
    return dtype == DataType::f32 ? value : b.op("Cast", {value}, {{"to", static_cast<std::int64_t>(dtype)}});
  };
  if (!layer.window) return b.add(b.op("MatMul", {x, operand(layer.weight)}), operand(layer.bias));
  const ValueId y = b.op("Conv", {x, operand(layer.weight), operand(layer.bias)}, *layer.window);
  if (!layer.ceiling) return y;
  return std::isinf(*layer.ceiling) ? b.op("Relu", {y}) : b.op("Clip", {y}, {{"min", 0.0F}, {"max", *layer.ceiling}});
}

std::vector<FloatLayer> lowerable_layers(const Graph& graph) {
  std::vector<FloatLayer> layers;
  add_lowerable(graph, {}, layers);
  return layers;
}

std::vector<std::pair<std::string, ValueId>> hidden_by_saturation(const Graph& graph) {
  std::vector<std::pair<std::string, ValueId>> hidden;
  std::vector<ValueId> pending;
  for (const Port& port : graph.outputs()) pending.push_back(port.value);
  for (std::set<ValueId> seen{no_value}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second || graph[value].producer == no_node) continue;
    const Node& node = graph[graph[value].producer];
    const ValueId operand = saturated_operand(graph, node);
    if (operand != no_value && is_float(graph[operand].type.dtype)) hidden.emplace_back(graph[value].name, operand);
    if (has_trait(node, Trait::passes_on)) pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  return hidden;
}

}  // namespace equigraph
