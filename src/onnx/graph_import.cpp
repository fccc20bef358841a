#include "onnx/graph_import.h"

#include <ranges>

#include "onnx/control_flow.h"
#include "onnx/order.h"
#include "ops/known_values.h"
#include "ops/spelling.h"
#include "support/fail.h"
#include "support/interrupt.h"

namespace equigraph {
namespace {

/// Constants that the model computes are marked as such until they take this much, plus four times its weights.
constexpr std::int64_t folding_room = 256 << 20;
/// Shapes and axes are no larger.
constexpr std::int64_t small_bytes = 64;

class GraphImporter {
 public:
  GraphImporter(ImportContext& context, onnx::GraphProto& proto, const GraphImporter* outer, bool is_hopeful = true)
      : context_(context), proto_(proto), outer_(outer), is_hopeful_(is_hopeful), graph_(context.opset) {}

  /// An input that `inputs` gives no shape has the rank that the file declares.
  Graph run(const std::vector<Type>& inputs) && {
    const std::vector<int> order = execution_order(proto_);
    if (outer_) add_captures();
    add_inputs_and_weights(inputs);
    gather_hints();
    for (const int index : order) add_upgraded(*proto_.mutable_node(index));
    for (const auto& output : proto_.output()) {
      graph_.add_output(
          {output.name(), value_named(output.name(), "the graph's list of outputs"), output.SerializeAsString()});
    }
    proto_.clear_node();
    proto_.clear_input();
    proto_.clear_output();
    proto_.clear_initializer();
    proto_.mutable_value_info()->Assign(kept_annotations_.begin(), kept_annotations_.end());
    context_.tensors.embed(proto_);
    graph_.envelope = proto_.SerializeAsString();
    return std::move(graph_);
  }

 private:
  ValueId value_named(const std::string& name, const std::string& reader) const {
    const auto id = graph_.find(name);
    if (!id)
      fail<InputError>("{} reads the tensor '{}', which no node produces and which is not an input or a weight", reader,
                       name);
    return *id;
  }

  void add_captures() {
    for (const std::string& name : free_names(proto_)) {
      const Value& outer = outer_->graph_[outer_->value_named(name, "a subgraph")];
      // Outer weights stay outside, so that a body does not store them again.
      const bool is_small = outer.type.bytes() <= small_bytes;
      graph_.add_capture(
          {name, graph_.add_value({name, outer.type, is_small ? outer.constant : nullptr, outer.contents})});
    }
  }

  void add_inputs_and_weights(const std::vector<Type>& types) {
    std::map<std::string, ConstantPtr> weights;
    for (auto& weight : *proto_.mutable_initializer())
      weights[weight.name()] = Constant::stored(context_.tensors.take(weight));
    for (int slot = 0; slot < proto_.input_size(); ++slot) {
      const auto& input = proto_.input(slot);
      // Before IR 4 every weight is listed as an input. From then on, that makes it a default that callers override.
      const auto weight = weights.find(input.name());
      if (weight != weights.end() && context_.ir_version < 4) continue;
      if (graph_.find(input.name())) fail<InputError>("the input '{}' is listed twice", input.name());
      const bool is_given = slot < std::ssize(types) && types[slot].has_shape;
      const Type type = is_given ? types[slot] : without_extents(declared_type(input.type()));
      Port port{input.name(), graph_.add_value({input.name(), type}), input.SerializeAsString()};
      if (weight != weights.end()) port.fallback = weights.extract(weight).mapped();
      graph_.add_input(std::move(port));
    }
    for (const auto& [name, constant] : weights) graph_.add_value({name, constant->type, constant});
    for (const auto& sparse : proto_.sparse_initializer()) {
      const std::string& name = sparse.values().name();
      if (!graph_.find(name)) graph_.add_capture({name, graph_.add_value({name, Type::unknown()})});
    }
  }

  /// Where inference cannot type a tensor, its reader or the file's annotation may still give its rank. Annotated
  /// extents are often stale, so they are never used.
  void gather_hints() {
    for (const auto& annotation : proto_.value_info()) annotations_[annotation.name()] = &annotation;
    for (const auto& node : proto_.node() | std::views::reverse) {
      gather_width(node);
      const bool fixes_rank = node.op_type() == "Conv" || node.op_type() == "Gemm";
      if (!fixes_rank || !is_default_domain(node.domain()) || node.input_size() < 2) continue;
      if (const auto weight = graph_.find(node.input(1))) hints_[node.input(0)] = graph_[*weight].type;
    }
  }

  /// A product with a weight runs only if its operand's last extent is the weight's first.
  void gather_width(const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    if (node.input_size() == 0 || node.output_size() == 0) return;
    const ValueId weight = node.input_size() > 1 ? graph_.find(node.input(1)).value_or(no_value) : no_value;
    if (type == "MatMulNBits" && node.domain() == "com.microsoft") {
      for (const auto& attribute : node.attribute()) {
        if (attribute.name() == "K") widths_[node.input(0)] = attribute.i();
      }
    } else if (!is_default_domain(node.domain())) {
      return;
    } else if ((type == "MatMul" || type == "MatMulInteger") && weight != no_value && graph_[weight].type.rank() == 2) {
      widths_[node.input(0)] = graph_[weight].type.dim(0);
    } else if (type == "DynamicQuantizeLinear" && widths_.contains(node.output(0))) {
      widths_[node.input(0)] = Dim(widths_[node.output(0)]);
    }
  }

  /// Like `adopt`. A Reshape to `[batch, length, -1]` is also known if the product after it says what the -1 is.
  std::optional<Call> adopt_in_context(Node& node, const std::vector<std::string>& names) {
    if (auto call = adopt(graph_, node)) return call;
    if (node.op_type != "Reshape" || names.size() != 1 || node.input(1) == no_value) return std::nullopt;
    Value target = graph_[node.input(1)];
    const auto width = widths_.find(names[0]);
    if (width == widths_.end() || !width->second.is_static() || width->second.size() <= 0) return std::nullopt;
    if (!target.contents || target.contents->empty() || target.contents->back() != -1) return std::nullopt;
    target.contents->back() = width->second;
    const Graph::Checkpoint before = graph_.checkpoint();
    Node resolved = node;
    resolved.inputs[1] = graph_.add_value(std::move(target));
    auto call = adopt(graph_, resolved);
    graph_.rollback(before);
    if (call) node = std::move(resolved);
    return call;
  }

  void apply_hints(const Node& node, const std::vector<std::string>& names, std::vector<Type>& types) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto annotation = annotations_.find(names[i]);
      if (!node.domain.empty() && annotation != annotations_.end()) {
        kept_annotations_.push_back(*annotation->second);  // A runtime may need it, to type a custom operator.
        hints_.emplace(names[i], declared_type(annotation->second->type()));
      }
      if (!types[i].is_known() && hints_.contains(names[i])) types[i] = without_extents(hints_[names[i]]);
    }
  }

  /// A Loop's body is read in the hope that its state keeps its shapes, and read again if it does not.
  Body import_body(const Node& node, onnx::GraphProto& proto) {
    if (const std::vector<Type> first = first_iteration_types(graph_, node); is_hopeful_ && !first.empty()) {
      onnx::GraphProto copy = proto;
      Graph body = GraphImporter(context_, copy, this).run(first);
      if (keeps_state_types(node, body)) return std::make_shared<const Graph>(std::move(body));
      // Hoping again for the bodies inside would take exponential time.
      return std::make_shared<const Graph>(GraphImporter(context_, proto, this, false).run({}));
    }
    return std::make_shared<const Graph>(GraphImporter(context_, proto, this, is_hopeful_).run({}));
  }

  Attribute attribute_from(const Node& node, onnx::AttributeProto& proto) {
    if (is_reference(proto)) return OpaqueAttribute{proto.SerializeAsString()};
    switch (proto.type()) {
      case onnx::AttributeProto::INT: return proto.i();
      case onnx::AttributeProto::FLOAT: return proto.f();
      case onnx::AttributeProto::STRING: return proto.s();
      case onnx::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS: return std::vector(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS: return std::vector(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::TENSOR: return context_.tensors.take(*proto.mutable_t());
      case onnx::AttributeProto::GRAPH: return import_body(node, *proto.mutable_g());
      default: context_.tensors.embed(proto); return OpaqueAttribute{proto.SerializeAsString()};
    }
  }

  static std::optional<Tensor> literal(const Node& node) {
    if (node.op_type != "Constant" || !node.domain.empty() || node.attributes.size() != 1) return std::nullopt;
    const Attribute& value = node.attributes.begin()->second;
    if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
    if (const auto* ints = std::get_if<Ints>(&value)) return Tensor::ints(*ints);
    if (const auto* integer = std::get_if<std::int64_t>(&value)) return Tensor::ints({*integer}).reshaped({});
    if (const auto* real = std::get_if<float>(&value)) return Tensor::scalar(DataType::f32, *real);
    if (const auto* reals = std::get_if<std::vector<float>>(&value))
      return Tensor::of(DataType::f32, {std::ssize(*reals)}, *reals);
    return std::nullopt;
  }

  /// Marks the results that are known before the model runs, while there is room for them.
  std::vector<ValueId> add_results(const Node& node, const std::vector<std::string>& names,
                                   const std::vector<Type>& types) {
    const auto is_constant = [&](ValueId input) { return input != no_value && graph_[input].constant; };
    std::int64_t bytes = 0;
    for (const Type& type : types) bytes += std::min(type.bytes(), INT64_MAX / 4 / std::ssize(types));
    const bool fits = bytes <= small_bytes || !std::ranges::all_of(node.inputs, is_constant) ||
                      context_.folded_bytes + bytes <= folding_room + 4 * context_.tensors.bytes_read();
    const Graph* branch = taken_branch(graph_, node);
    if (fits && !branch) {
      std::vector<ValueId> results = add_outputs(graph_, node, names, types);
      if (std::ranges::any_of(results, is_constant)) context_.folded_bytes += bytes;
      return results;
    }
    std::vector<ValueId> results;
    for (std::size_t slot = 0; slot < names.size(); ++slot) {
      Value value = branch ? (*branch)[branch->outputs()[slot].value] : Value{};
      results.push_back(names[slot].empty()
                            ? no_value
                            : graph_.add_value({names[slot], types[slot], value.constant, value.contents}));
    }
    return results;
  }

  void add_upgraded(onnx::NodeProto& proto) {
    if (!context_.upgrade.changes(proto)) return add_node(proto);
    std::vector<Type> inputs;
    for (const std::string& name : proto.input())
      inputs.push_back(name.empty() ? Type::unknown() : graph_[value_named(name, describe(proto))].type);
    for (onnx::NodeProto& each : context_.upgrade(proto, inputs)) add_node(each);
  }

  void add_node(onnx::NodeProto& proto) {
    check_interrupt();
    Node node{.op_type = proto.op_type(), .name = proto.name(), .captures = captured_names(proto)};
    if (!is_default_domain(proto.domain())) node.domain = proto.domain();
    for (const std::string& name : proto.input())
      node.inputs.push_back(name.empty() ? no_value : value_named(name, describe(proto)));
    for (const std::string& name : node.captures)
      node.inputs.push_back(value_named(name, "a subgraph of " + describe(proto)));
    for (const bool bodies : {false, true}) {  // The types in a body depend on the other attributes.
      for (auto& attribute : *proto.mutable_attribute()) {
        if (attribute.has_g() == bodies) node.attributes[attribute.name()] = attribute_from(node, attribute);
      }
    }
    std::vector<std::string> names(proto.output().begin(), proto.output().end());
    if (const auto tensor = literal(node); tensor && names.size() == 1) {
      graph_.add_value({names[0], tensor->type(), Constant::stored(*tensor)});
      return;
    }
    onnx::NodeProto envelope;
    if (proto.has_doc_string()) envelope.set_doc_string(proto.doc_string());
    if (proto.has_overload()) envelope.set_overload(proto.overload());
    *envelope.mutable_metadata_props() = proto.metadata_props();
    node.envelope = envelope.SerializeAsString();

    for (const std::string& name : names) node.outputs.push_back(name.empty() ? no_value : ValueId{});
    const Node as_spelled = node;
    std::vector<Type> types;
    const bool has_reference = std::ranges::any_of(proto.attribute(), is_reference);
    const bool is_call = !node.domain.empty() && (proto.has_overload() || context_.infer.is_function(node));
    if (const auto call = has_reference || is_call ? std::nullopt : adopt_in_context(node, names)) {
      types = call->results;
      std::erase(names, "");
    } else {
      for (auto& attribute : *proto.mutable_attribute()) {  // Inference reads these too.
        if (const auto* tensor = node.attributes.get_if<Tensor>(attribute.name())) {
          attribute.clear_t();
          write_tensor(*tensor, *attribute.mutable_t());
        }
      }
      types = context_.infer(graph_, node, proto);
      apply_hints(node, names, types);
    }
    node.outputs = add_results(node, names, types);
    if (context_.keep_spelling) {
      const std::vector<ValueId> outputs = spelled_outputs(node);
      node = as_spelled;
      node.outputs = outputs;
    }
    graph_.add_node(std::move(node));
  }

  ImportContext& context_;
  onnx::GraphProto& proto_;
  const GraphImporter* outer_;
  bool is_hopeful_;
  Graph graph_;
  std::unordered_map<std::string, const onnx::ValueInfoProto*> annotations_;
  std::unordered_map<std::string, Type> hints_;
  std::unordered_map<std::string, Dim> widths_;  ///< The last extents that readers require of tensors.
  std::vector<onnx::ValueInfoProto> kept_annotations_;
};

}  // namespace

Graph import_graph(onnx::GraphProto& proto, const std::vector<Type>& inputs, ImportContext& context) {
  return GraphImporter(context, proto, nullptr).run(inputs);
}

int exchange_opset(Opsets& imports, std::optional<int> version) {
  int former = 0;
  for (auto& entry : imports) {
    if (!is_default_domain(entry.domain())) continue;
    former = static_cast<int>(entry.version());
    if (version) entry.set_version(*version);
  }
  return former;
}

}  // namespace equigraph
