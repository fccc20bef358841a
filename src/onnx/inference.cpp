#include "onnx/inference.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <deque>

#include "onnx/control_flow.h"
#include "onnx/reader.h"
#include "ops/facts.h"
#include "ops/numeric.h"
#include "ops/shape_arithmetic.h"

namespace equigraph {
namespace {

/// Larger constants are weights, which no shape depends on.
constexpr std::int64_t largest_shape_operand = 1024;

/// ONNX counts a last window that runtimes drop, and pads automatically for dilations where they do not.
bool has_disputed_windows(const Node& node) {
  const auto* ceil = node.attributes.get_if<std::int64_t>("ceil_mode");
  const auto* padding = node.attributes.get_if<std::string>("auto_pad");
  return (ceil && *ceil != 0) || (node.op_type.ends_with("Pool") && padding && *padding != "NOTSET");
}

}  // namespace

Type declared_type(const onnx::TypeProto& proto) {
  if (!proto.has_tensor_type()) return Type::unknown();
  const auto& tensor = proto.tensor_type();
  Type type{static_cast<DataType>(std::clamp(tensor.elem_type(), 0, 255)), {}, tensor.has_shape()};
  for (const auto& dim : tensor.shape().dim()) {
    type.shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim::unknown());
  }
  return type;
}

Type without_extents(Type type) {
  for (Dim& dim : type.shape) dim = Dim::unknown();
  return type;
}

void write_type(const Type& type, onnx::TypeProto& proto) {
  auto& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type.dtype));
  if (!type.has_shape) return;
  auto& shape = *tensor.mutable_shape();
  for (const Dim& dim : type.shape) {
    dim.is_static() ? shape.add_dim()->set_dim_value(dim.size()) : shape.add_dim()->set_dim_param(dim.text());
  }
}

Functions functions_of(const onnx::ModelProto& model) {
  Functions functions;
  for (const auto& function : model.functions()) {
    if (function.overload().empty()) functions[function.domain() + ":" + function.name()] = &function;
  }
  return functions;
}

ForeignInference::ForeignInference(const Opsets& opsets, const Functions& functions) : functions_(functions) {
  for (const auto& opset : opsets)
    opsets_[is_default_domain(opset.domain()) ? "" : opset.domain()] = static_cast<int>(opset.version());
}

bool ForeignInference::is_function(const Node& node) const {
  return functions_.contains(node.domain + ":" + node.op_type);
}

std::vector<Type> ForeignInference::operator()(const Graph& graph, const Node& node, onnx::NodeProto& proto) const {
  const auto count = static_cast<std::size_t>(proto.output_size());
  for (const auto& attribute : proto.attribute()) {  // What a function's caller gives may decide a type, bar a float.
    if (is_reference(attribute) && attribute.type() != onnx::AttributeProto::FLOAT) return {count, Type::unknown()};
  }
  if (auto types = control_flow_types(graph, node, count)) return std::move(*types);
  // A node that inference refuses may still run, or be the runtime's to refuse. Either way its types are unknown.
  try {
    std::vector<Type> types = by_schema(graph, node, proto);
    // A model's own function of such a name comes first.
    if (!is_function(node)) {
      const std::vector<Type> known = outlined_types(graph, node);
      for (std::size_t slot = 0; slot < std::min(count, known.size()); ++slot) {
        if (!types[slot].is_known()) types[slot] = known[slot];
      }
    }
    if (const auto shape = infer_computed_shape(graph, node); shape && count == 1) types[0] = {types[0].dtype, *shape};
    if (has_disputed_windows(node)) {
      for (Type& type : types) {
        for (int axis = 2; axis < type.rank(); ++axis) type.shape[axis] = Dim::unknown(type.shape[axis].sample());
      }
    }
    return types;
  } catch (const std::exception&) {
    return {count, Type::unknown()};
  }
}

std::vector<Type> ForeignInference::by_schema(const Graph& graph, const Node& node, onnx::NodeProto& proto) const {
  std::vector<Type> types(proto.output_size(), Type::unknown());
  std::deque<onnx::TypeProto> input_types;
  std::deque<onnx::TensorProto> input_data;
  std::unordered_map<std::string, onnx::TypeProto*> types_by_name;
  std::unordered_map<std::string, const onnx::TensorProto*> data_by_name;
  std::unordered_map<std::string, Dim> extents;
  for (int slot = 0; slot < proto.input_size(); ++slot) {
    if (node.inputs[slot] == no_value) continue;
    const Value& value = graph[node.inputs[slot]];
    if (value.type.dtype == DataType::unknown) return types;
    write_type(value.type, *(types_by_name[proto.input(slot)] = &input_types.emplace_back()));
    // ONNX reads the depth of a OneHot without asking whether there is one.
    if (node.op_type == "OneHot" && slot == 1 && value.constant && value.type.bytes() == 0) return types;
    // It also takes the length of a list for a rank. A long one is named instead, and `extents` gives it back.
    if (value.type.dtype == DataType::i64 && value.type.rank() == 1 && value.type.bytes() > largest_shape_operand)
      input_types.back().mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param(
          value.type.dim(0).text());
    for (const Dim& dim : value.type.shape) extents[dim.text()] = dim;
    if (value.constant && value.type.bytes() <= largest_shape_operand) {
      write_tensor(evaluate(*value.constant), input_data.emplace_back());
      if (node.op_type == "Range" && value.type.shape == Shape{1}) input_data.back().clear_dims();  // As it is run.
      data_by_name[proto.input(slot)] = &input_data.back();
    }
  }

  const onnx::ShapeInferenceOptions options;
  onnx::shape_inference::InferenceContextImpl context(proto, types_by_name, data_by_name, {}, options);
  const auto opset = opsets_.find(node.domain);
  const auto* schema =
      opset == opsets_.end() ? nullptr : onnx::OpSchemaRegistry::Schema(node.op_type, opset->second, node.domain);
  if (const auto function = functions_.find(node.domain + ":" + node.op_type);
      function != functions_.end() && proto.overload().empty()) {
    std::vector<onnx::TypeProto> arguments;
    for (const std::string& name : proto.input())
      arguments.push_back(name.empty() ? onnx::TypeProto() : *types_by_name[name]);
    const auto results = onnx::shape_inference::InferFunctionOutputTypes(
        *function->second, arguments, {proto.attribute().begin(), proto.attribute().end()});
    for (std::size_t i = 0; i < std::min(types.size(), results.size()); ++i) *context.getOutputType(i) = results[i];
  } else if (schema && schema->has_type_and_shape_inference_function()) {
    schema->Verify(proto);
    schema->GetTypeAndShapeInferenceFunction()(context);
    schema->CheckInputOutputType(context);
  } else {
    return types;
  }

  for (std::size_t i = 0; i < types.size(); ++i) {
    const onnx::TypeProto& inferred = *context.getOutputType(i);
    types[i] = declared_type(inferred);
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      const auto extent = extents.find(inferred.tensor_type().shape().dim(axis).dim_param());
      if (extent != extents.end()) types[i].shape[axis] = extent->second;
    }
  }
  return types;
}

}  // namespace equigraph
