#include "ops/known_values.h"

#include <algorithm>
#include <cmath>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "ops/shape_arithmetic.h"

namespace equigraph {
namespace {

/// The most that folding one node may take, as `effort_of` counts it.
constexpr double folding_effort = 4e9;
/// A deeper expression is computed and stored, so that nothing recurses far.
constexpr int deepest_expression = 200;

/// ConstantOfShape and Range make a tensor from its description alone.
std::optional<Tensor> generated(const Graph& graph, const Node& node, const Type& type) {
  const Ints dims = sizes(type.shape);
  if (node.op_type == "ConstantOfShape") {
    const auto* given = node.attributes.get_if<Tensor>("value");
    const Tensor fill = given ? *given : Tensor::scalar(DataType::f32, 0);
    if (fill.count() != 1) return std::nullopt;
    std::string bytes;
    for (std::int64_t i = product(dims); i > 0; --i) bytes += fill.bytes();
    return Tensor(fill.dtype(), dims, SharedBytes::own(std::move(bytes)));
  }
  if (node.op_type != "Range" || node.inputs.size() != 3) return std::nullopt;
  const auto start = known_ints(graph[node.inputs[0]]), step = known_ints(graph[node.inputs[2]]);
  if (!start || !step || start->size() != 1 || step->size() != 1) return std::nullopt;
  Ints values = iota(product(dims));
  for (std::int64_t& value : values) value = start->front() + value * step->front();
  return Tensor::of(type.dtype, dims, std::move(values));
}

/// Whether arithmetic in float16 gives a number that the type cannot hold. A runtime that computes in float32 from node
/// to node may still make use of it.
bool overflows(const Constant& constant) {
  const Op* op = constant.call.op;
  if (constant.type.dtype != DataType::f16 || !op || only_moves(op) || op->name == "Cast") return false;
  return std::ranges::any_of(evaluate_unrounded(constant, DataType::f32).values<float>(), [](float value) {
    return std::isfinite(value) && std::abs(value) > precision_of(DataType::f16).largest;
  });
}

}  // namespace

std::vector<ConstantPtr> derive_constants(const Call& call, const std::vector<ConstantPtr>& operands) {
  if (call.op->name == "Gather") {
    const std::int64_t extent = call.inputs[0].dim(call.attributes.integer("axis")).size();
    for (const std::int64_t index : evaluate(*operands[1]).values<std::int64_t>()) {
      require(-extent <= index && index < extent, "an index is out of range");
    }
  }
  // Integers are shapes and indices, which are read often. They are also the ones whose arithmetic can fail.
  const bool is_eager = std::ranges::none_of(call.inputs, is_float, &Type::dtype) && !is_float(call.results[0].dtype);
  std::vector<ConstantPtr> results;
  for (std::size_t i = 0; i < call.results.size(); ++i) {
    const ConstantPtr lazy = Constant::derived(call, operands, i);
    results.push_back(is_eager || lazy->depth > deepest_expression ? Constant::stored(evaluate(*lazy)) : lazy);
  }
  return results;
}

std::vector<ConstantPtr> foldable_outputs(const Graph& graph, const Node& node, const std::vector<Type>& types) {
  std::int64_t growth = 0;
  std::vector<ConstantPtr> operands;
  for (const ValueId input : node.inputs) {
    if (input == no_value || !graph[input].constant) return {};
    operands.push_back(graph[input].constant);
    growth -= graph[input].type.bytes();
  }
  for (const Type& type : types) {
    if (!type.has_shape || !is_static(type.shape) || !is_computable(type.dtype)) return {};
    growth += type.bytes();
  }
  if (growth > folding_slack_bytes || types.empty() || has_trait(node, Trait::quantized)) return {};
  if (!node.op) {
    const auto tensor = node.domain.empty() ? generated(graph, node, types[0]) : std::nullopt;
    return tensor ? std::vector{Constant::stored(*tensor)} : std::vector<ConstantPtr>{};
  }
  Call call{node.op, node.attributes, {}, types};
  for (const ConstantPtr& operand : operands) call.inputs.push_back(operand->type);
  if (effort_of(call) > folding_effort) return {};
  try {
    std::vector<ConstantPtr> constants = derive_constants(call, operands);
    if (std::ranges::any_of(constants, [](const ConstantPtr& each) { return overflows(*each); })) constants.clear();
    return constants;
  } catch (const IllFormed&) {
    return {};  // The runtime decides what that means, should the node ever run.
  }
}

std::vector<ValueId> add_outputs(Graph& graph, const Node& node, const std::vector<std::string>& names,
                                 const std::vector<Type>& types) {
  const std::vector<ConstantPtr> constants = foldable_outputs(graph, node, types);
  std::vector<ValueId> outputs(names.size(), no_value);
  std::optional<Shape> contents;
  try {
    if (constants.empty() && types.size() == 1 && types[0].is_known()) contents = infer_contents(graph, node, types[0]);
  } catch (const IllFormed&) {
    contents.reset();  // An index out of range: the node fails if it runs.
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    Value value{names[i], types[i], constants.empty() ? nullptr : constants[i]};
    if (contents && is_static(*contents)) {
      value.constant = Constant::stored(Tensor::of(types[i].dtype, sizes(types[i].shape), sizes(*contents)));
    } else {
      value.contents = contents;
    }
    outputs[i] = graph.add_value(std::move(value));
  }
  return outputs;
}

}  // namespace equigraph
