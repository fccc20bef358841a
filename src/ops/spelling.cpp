#include "ops/spelling.h"

#include <algorithm>
#include <utility>

#include "ops/numeric.h"
#include "ops/shape_arithmetic.h"

namespace equigraph {
namespace {

/// Our definitions were compared with ONNX's up to this opset. A later one may redefine any operator.
constexpr int newest_known_opset = 28;

bool is_input(const AttributeSpec& spec, int opset) { return spec.slot >= 0 && opset >= spec.input_since; }

Attribute as_attribute(const Value& operand) {
  require(operand.constant && is_computable(operand.type.dtype) && operand.type.rank() <= 1, "an operand is computed");
  const Tensor tensor = evaluate(*operand.constant);
  if (!is_float(tensor.dtype())) {
    if (tensor.dims().empty()) return tensor.values<std::int64_t>()[0];
    return tensor.values<std::int64_t>();
  }
  if (tensor.count() != 1 && tensor.dtype() == DataType::f32) return tensor.values<float>();
  require(tensor.count() == 1, "a scalar has several elements");
  const double value = tensor.values<double>()[0];
  require(static_cast<float>(value) == value, "a scalar does not fit an attribute");
  return static_cast<float>(value);
}

void drop_omitted_tail(std::vector<ValueId>& values) {
  while (!values.empty() && values.back() == no_value) values.pop_back();
}

std::vector<ValueId> out_of_slots(std::vector<ValueId> placed, const std::vector<std::size_t>& slots) {
  std::vector<ValueId> values;
  for (const std::size_t slot : slots)
    values.push_back(slot < placed.size() ? std::exchange(placed[slot], no_value) : no_value);
  drop_omitted_tail(placed);
  require(placed.empty(), "an input or output is not modelled");
  return values;
}

Call normalize(const Graph& graph, Node& node) {
  const Op& op = *node.op;
  if (!op.result_slots.empty()) node.outputs = out_of_slots(std::move(node.outputs), op.result_slots);
  drop_omitted_tail(node.outputs);
  for (const AttributeSpec& spec : op.attributes) {
    if (!is_input(spec, graph.opset()) || node.input(spec.slot) == no_value) continue;
    const Value& operand = graph[std::exchange(node.inputs[spec.slot], no_value)];
    if (op.name == "Reshape" && operand.contents) {
      const auto target = constant_target(graph, node, *operand.contents);
      require(target.has_value(), "no constant says the target shape");
      node.attributes = {{"shape", *target}};
    } else {
      node.attributes.insert_or_assign(std::string(spec.name), as_attribute(operand));
    }
  }
  if (!op.slots.empty()) node.inputs = out_of_slots(std::move(node.inputs), op.slots);
  drop_omitted_tail(node.inputs);
  std::vector<Type> inputs;
  for (const ValueId input : node.inputs) {
    require(input != no_value, "an input is omitted");
    inputs.push_back(graph[input].type);
  }
  Call call = make_call(op, std::move(inputs), node.attributes, {graph.opset(), node.outputs.size()});
  require(call.results.size() == node.outputs.size() && std::ranges::count(node.outputs, no_value) == 0,
          "optional outputs are asked for");
  node.attributes = call.attributes;
  return call;
}

/// With its `perm` spelled out, ONNX Runtime would fuse it into a product that quantizes the other operand too.
bool is_bare_transpose_of_quantized(const Graph& graph, const Node& node) {
  if (node.op_type != "Transpose" || !node.attributes.empty() || node.input() == no_value) return false;
  const NodeId source = graph[node.input()].producer;
  return source != no_node && has_trait(graph[source], Trait::dequantizes);
}

/// `axes` are ascending, and stay as they are unless they are the last ones.
void count_from_back(Ints& axes, int rank) {
  if (axes.empty() || axes.front() != rank - std::ssize(axes)) return;
  for (std::int64_t& axis : axes) axis -= rank;
}

std::vector<ValueId> in_slots(const std::vector<ValueId>& values, const std::vector<std::size_t>& slots) {
  if (slots.empty()) return values;
  std::vector<ValueId> placed(std::ranges::max(std::span(slots).first(values.size())) + 1, no_value);
  for (std::size_t i = 0; i < values.size(); ++i) placed[slots[i]] = values[i];
  return placed;
}

}  // namespace

std::vector<ValueId> spelled_inputs(const Node& node) {
  return node.op ? in_slots(node.inputs, node.op->slots) : node.inputs;
}

std::vector<ValueId> spelled_outputs(const Node& node) {
  return node.op ? in_slots(node.outputs, node.op->result_slots) : node.outputs;
}

std::optional<Call> adopt(const Graph& graph, Node& node) {
  if (graph.opset() > newest_known_opset) return std::nullopt;
  const Op* op = find_op(qualified_name(node));
  if (!op || op->domain() != node.domain || is_bare_transpose_of_quantized(graph, node)) return std::nullopt;
  try {
    Node known = node;
    known.op = op;
    Call call = normalize(graph, known);
    node = std::move(known);
    return call;
  } catch (const IllFormed&) {
    return std::nullopt;
  }
}

bool is_implied(const AttributeSpec& spec, const Attributes& attributes) {
  const auto found = attributes.find(spec.name);
  if (found == attributes.end() || found->second == spec.fallback) return true;
  const auto* list = std::get_if<Ints>(&found->second);
  return list && spec.neutral && std::ranges::all_of(*list, [&](std::int64_t each) { return each == spec.neutral; });
}

Spelling spell(Call call, int opset) {
  if (call.op->spell) call.op->spell(call);
  Spelling spelling;
  for (const AttributeSpec& spec : call.op->attributes) {
    if (is_implied(spec, call.attributes)) continue;
    Attribute& value = call.attributes.find(spec.name)->second;
    if (opset >= spec.from_back_since) count_from_back(std::get<Ints>(value), call.inputs[0].rank());
    if (!is_input(spec, opset)) {
      spelling.attributes.emplace(spec.name, value);
    } else if (const auto* list = std::get_if<Ints>(&value)) {
      spelling.operands[spec.slot] = Tensor::ints(*list);
    } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      spelling.operands[spec.slot] = Tensor::ints({*integer}).reshaped({});
    } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
      spelling.operands[spec.slot] = Tensor::of(DataType::f32, {std::ssize(*reals)}, *reals);
    } else {
      spelling.operands[spec.slot] = Tensor::scalar(call.inputs[0].dtype, std::get<float>(value));
    }
  }
  return spelling;
}

}  // namespace equigraph
