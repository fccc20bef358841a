#include "ops/builder.h"

#include <algorithm>

#include "ops/known_values.h"
#include "ops/op.h"
#include "ops/shape_arithmetic.h"
#include "support/fail.h"

namespace equigraph {

ValueId Builder::op(std::string_view op_type, std::vector<ValueId> inputs, Attributes attributes) {
  return multi(op_type, std::move(inputs), std::move(attributes)).at(0);
}

std::vector<ValueId> Builder::multi(std::string_view op_type, std::vector<ValueId> inputs, Attributes attributes,
                                    std::size_t output_count) {
  const Op* op = find_op(op_type);
  if (!op) fail<std::logic_error>("there is no operator {}", op_type);
  for (const auto& [name, value] : attributes) {
    if (std::ranges::count(op->attributes, name, &AttributeSpec::name) == 0)
      fail<std::logic_error>("{} has no attribute '{}'", op_type, name);
  }
  while (!inputs.empty() && inputs.back() == no_value) inputs.pop_back();
  std::vector<Type> types;
  std::vector<ConstantPtr> constants;
  for (const ValueId input : inputs) {
    types.push_back(type(input));
    if (graph_[input].constant) constants.push_back(graph_[input].constant);
  }
  // A derived constant is never written as a node, so the graph's opset does not limit it.
  constexpr int any_opset = 21;
  const bool folds = constants.size() == inputs.size() && !op->facts.has(Trait::quantized);
  Call call =
      make_call(*op, std::move(types), std::move(attributes), {folds ? any_opset : graph_.opset(), output_count});
  std::vector<ValueId> outputs;
  if (folds) {
    for (const ConstantPtr& result : derive_constants(call, constants)) outputs.push_back(constant(result));
    return outputs;
  }
  require(call.results[0].dtype != DataType::bf16 || graph_.opset() >= op->facts.types_since.bfloat16,
          "this opset has no such operator for bfloat16");
  require(graph_.opset() >= op->facts.types_since.of(call.inputs[0].dtype),
          "this opset has no such operator for this type");
  std::vector<std::string> names(call.results.size());
  std::ranges::generate(names, [&] { return name_for(op_type); });
  Node node{std::string(op->type()), op, std::move(inputs), std::move(call.attributes)};
  node.domain = op->domain();
  node.outputs = add_outputs(graph_, node, names, call.results);
  const NodeId id = graph_.add_node(std::move(node));
  first_node_ = std::min(first_node_, id);
  for (const ValueId output : graph_[id].outputs) outputs.push_back(made(output));
  return outputs;
}

ValueId Builder::like(const Node& node, std::vector<ValueId> inputs) {
  require(node.op != nullptr, "a foreign node cannot be rebuilt");
  return op(node.op->name, std::move(inputs), node.attributes);
}

ValueId Builder::input(const std::string& name, Type type) {
  const ValueId id = graph_.add_value({name, std::move(type)});
  graph_.add_input({graph_[id].name, id});
  return id;
}

void Builder::output(ValueId value) { graph_.add_output({graph_[value].name, value}); }

ValueId Builder::constant(ConstantPtr constant) {
  Type type = constant->type;
  return made(graph_.add_value({name_for("const"), std::move(type), std::move(constant)}));
}

ValueId Builder::filled(double value, ValueId like, const Ints& dims) {
  const ValueId scalar = constant(Tensor::scalar(type(like).dtype, value));
  return dims.empty() ? scalar : op("Expand", {scalar}, {{"shape", dims}});
}

ValueId Builder::reshape(ValueId x, const Shape& to) {
  if (shape(x) == to) return x;
  const auto target = reshape_target(shape(x), to);
  if (!target) fail<IllFormed>("no constant reshapes {} to {}", to_text(shape(x)), to_text(to));
  return op("Reshape", {x}, {{"shape", *target}});
}

ValueId Builder::transpose(ValueId x, const Ints& perm) {
  return perm == iota(type(x).rank()) ? x : op("Transpose", {x}, {{"perm", perm}});
}

ValueId Builder::concat(const std::vector<ValueId>& parts, std::int64_t axis) {
  return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", axis}});
}

std::vector<ValueId> Builder::split(ValueId x, std::int64_t axis, const Ints& parts) {
  return parts.size() == 1 ? std::vector{x} : multi("Split", {x}, {{"axis", axis}, {"split", parts}});
}

ValueId Builder::slice(ValueId x, std::int64_t axis, std::int64_t start, std::int64_t end) {
  if (start == 0 && type(x).dim(axis) == end) return x;
  return op("Slice", {x}, {{"starts", Ints{start}}, {"ends", Ints{end}}, {"axes", Ints{axis}}});
}

ValueId Builder::gather(ValueId x, std::int64_t axis, const Ints& indices) {
  if (type(x).dim(axis) == std::ssize(indices) && indices == iota(std::ssize(indices))) return x;
  return op("Gather", {x, constant(Tensor::ints(indices))}, {{"axis", axis}});
}

ValueId Builder::pad(ValueId x, const Ints& pads) {
  return std::ranges::count(pads, 0) == std::ssize(pads) ? x : op("Pad", {x}, {{"pads", pads}});
}

ValueId Builder::add(ValueId a, ValueId b) {
  if (a == no_value || b == no_value) return a == no_value ? b : a;
  return op("Add", {a, b});
}

void Builder::redirect(ValueId from, ValueId to, NodeId first_spared) {
  if (from == to) return;
  if (type(from) != type(to)) fail<IllFormed>("{} cannot stand for {}", type(to).text(), type(from).text());
  for (const Use use : std::vector(graph_[from].uses)) {
    if (use.node == no_node || use.node < first_spared) graph_.redirect(use, to);
  }
  if (std::erase(unnamed_, to) > 0) graph_.swap_names(from, to);
}

std::string Builder::name_for(std::string_view what) { return fmt::format("{}/{}{}", stem_, what, count_++); }

ValueId Builder::made(ValueId value) { return unnamed_.emplace_back(value); }

}  // namespace equigraph
