#include "onnx/graph_export.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "onnx/inference.h"
#include "onnx/namesakes.h"
#include "onnx/reader.h"
#include "ops/numeric.h"
#include "ops/spelling.h"
#include "support/hash.h"
#include "support/interrupt.h"

namespace equigraph {
namespace {

/// Hands out names that differ from each other and from those of the scopes around.
class Names {
 public:
  explicit Names(const Names* outer = nullptr) : outer_(outer) {}

  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (is_taken(name)) name = wanted + "_" + std::to_string(++suffixes_[wanted]);
    return take(name);
  }
  /// This very name, even if that hides an outer one.
  std::string take(const std::string& name) { return *taken_.insert(name).first; }

 private:
  bool is_taken(const std::string& name) const { return taken_.contains(name) || (outer_ && outer_->is_taken(name)); }

  const Names* outer_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> suffixes_;
};

/// What lies around a body.
struct Surroundings {
  const Names* names = nullptr;
  std::map<std::string, std::string> captures{};  ///< What the body's captures are called outside it now.
  bool finds_ports_by_name = false;               ///< As a vendor's node may. ONNX's own go by position.
};

bool has_port_named(const Node& node, const std::string& name) {
  return std::ranges::any_of(node.attributes, [&](const auto& attribute) {
    const auto* body = std::get_if<Body>(&attribute.second);
    return body && (std::ranges::count((*body)->inputs(), name, &Port::name) > 0 ||
                    std::ranges::count((*body)->outputs(), name, &Port::name) > 0);
  });
}

class GraphExporter {
 public:
  GraphExporter(const Graph& graph, onnx::GraphProto& proto, const ExportOptions& options, std::int64_t ir_version,
                const Namesakes& namesakes, Surroundings outer = {})
      : graph_(graph),
        proto_(proto),
        options_(options),
        ir_version_(ir_version),
        namesakes_(namesakes),
        is_body_(outer.names != nullptr),
        keeps_port_names_(outer.finds_ports_by_name),
        outer_names_(std::move(outer.captures)),
        names_(outer.names) {}

  void run() {
    restore(proto_, graph_.envelope);
    if (proto_.name().empty()) proto_.set_name("graph");
    write_inputs();
    const auto copies = write_outputs();
    const std::vector<NodeId> order = graph_.sorted();
    for (const NodeId id : order) {
      for (const ValueId output : graph_[id].outputs) {
        if (output != no_value && !value_names_.contains(output))
          value_names_[output] = names_.claim(graph_[output].name);
      }
    }
    // Bodies may not reuse any outer name, so weights are named before the first body is written.
    for (const NodeId id : order) write_node(id);
    for (const auto& [value, name] : copies) write_copy(name_of(value), name);
    for (auto& write_body : bodies_) write_body();
    auto& annotations = *proto_.mutable_value_info();
    const auto is_gone = [&](const onnx::ValueInfoProto& annotation) {
      const auto id = graph_.find(annotation.name());
      return !id || !value_names_.contains(*id) || value_names_[*id] != annotation.name();
    };
    annotations.erase(std::remove_if(annotations.begin(), annotations.end(), is_gone), annotations.end());
    tell_namesakes_apart(order);
  }

 private:
  /// The runtime prefers an annotation's names to those that it infers, and infers what the annotation leaves open.
  void tell_namesakes_apart(const std::vector<NodeId>& order) {
    std::unordered_map<std::string, onnx::ValueInfoProto*> annotations;
    for (auto& annotation : *proto_.mutable_value_info()) annotations[annotation.name()] = &annotation;
    for (const auto& output : proto_.output())
      annotations[output.name()] = nullptr;  // These stay as they are declared.
    for (const NodeId id : order) {
      for (const ValueId value : graph_[id].outputs) {
        const auto axes = value == no_value ? std::vector<std::string>{} : namesakes_.names_for(graph_[value].type);
        if (axes.empty()) continue;
        auto [entry, is_new] = annotations.try_emplace(value_names_[value]);
        if (is_new) (entry->second = proto_.add_value_info())->set_name(entry->first);
        if (!entry->second) continue;
        auto& tensor = *entry->second->mutable_type()->mutable_tensor_type();
        tensor.set_elem_type(static_cast<int>(graph_[value].type.dtype));
        auto& shape = *tensor.mutable_shape();
        if (shape.dim_size() != std::ssize(axes)) shape.clear_dim();
        for (int axis = 0; axis < std::ssize(axes); ++axis) {
          if (axis == shape.dim_size()) shape.add_dim();
          if (!axes[axis].empty()) shape.mutable_dim(axis)->set_dim_param(axes[axis]);
        }
      }
    }
  }

  std::string name_port(const Port& port) {
    return keeps_port_names_ && !outer_names_.contains(port.name) ? names_.take(port.name) : names_.claim(port.name);
  }

  void write_copy(const std::string& from, const std::string& to) {
    onnx::NodeProto& copy = add_node("Identity", options_.name_nodes_by_output ? to : "");
    copy.add_input(from);
    copy.add_output(to);
  }

  void declare(const Port& port, const std::string& name, onnx::ValueInfoProto& proto) const {
    const Type& type = graph_[port.value].type;
    restore(proto, port.declaration);
    proto.set_name(name);
    if (port.declaration.empty() && type.dtype != DataType::unknown) write_type(type, *proto.mutable_type());
  }

  void write_inputs() {
    for (const Port& port : graph_.captures()) {
      const auto outer = outer_names_.find(port.name);
      value_names_[port.value] = outer != outer_names_.end() ? outer->second : names_.claim(port.name);
    }
    for (const Port& port : graph_.inputs()) {
      const std::string& name = value_names_[port.value] = name_port(port);
      declare(port, name, *proto_.add_input());
      if (port.fallback) write_weight(*port.fallback, name, *proto_.add_initializer());
    }
  }

  /// Returns the outputs whose value already goes by another name, and so has to be copied.
  std::vector<std::pair<ValueId, std::string>> write_outputs() {
    std::vector<std::pair<ValueId, std::string>> copies;
    std::unordered_map<std::string, std::string> written;
    std::vector<ValueId> weights;
    for (const Port& port : graph_.outputs()) {
      const auto named = value_names_.find(port.value);
      const bool is_computed = graph_[port.value].producer != no_node;
      if (named != value_names_.end() && named->second == port.name && !outer_names_.contains(port.name)) {
        written.emplace(port.name, port.name);
      } else if (!written.contains(port.name)) {
        const std::string& name = written[port.name] = name_port(port);
        if (named == value_names_.end() && (is_computed || !is_body_)) {
          value_names_[port.value] = name;
          if (!is_computed) weights.push_back(port.value);
        } else {
          copies.emplace_back(port.value, name);
        }
      }
      declare(port, written[port.name], *proto_.add_output());
    }
    for (const ValueId weight : weights) store(*graph_[weight].constant, value_names_[weight]);
    return copies;
  }

  void write_weight(const Constant& weight, const std::string& name, onnx::TensorProto& proto) const {
    check_interrupt();
    proto.set_name(name);
    const auto place = options_.place ? options_.place(weight) : std::nullopt;
    if (!place) return write_tensor(evaluate(weight), proto);
    proto.set_data_type(static_cast<int>(weight.type.dtype));
    for (const std::int64_t size : sizes(weight.type.shape)) proto.add_dims(size);
    proto.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", place->file},
                                     {"offset", std::to_string(place->offset)},
                                     {"length", std::to_string(weight.type.bytes())}}) {
      auto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  void store(const Constant& weight, const std::string& name) {
    if (ir_version_ >= 4 || !is_body_) {
      write_weight(weight, name, *proto_.add_initializer());
      if (ir_version_ >= 4) return;
      auto& input = *proto_.add_input();
      input.set_name(name);
      return write_type(weight.type, *input.mutable_type());
    }
    // Before IR 4 a weight is also an input, and a body's inputs are fixed.
    onnx::NodeProto& node = add_node("Constant", "");
    node.add_output(name);
    write_attribute("value", evaluate(weight), *node.add_attribute());
  }

  /// Identical weights are stored once.
  std::string name_of(const ConstantPtr& weight, const std::string& wanted) {
    for (auto [same, end] = weights_.equal_range(weight->hash); same != end; ++same) {
      if (identical(*same->second.first, *weight)) return same->second.second;
    }
    std::string name = names_.claim(wanted);
    store(*weight, name);
    weights_.emplace(weight->hash, std::pair{weight, name});
    return name;
  }

  std::string name_of(ValueId id) {
    if (id == no_value) return "";
    if (const auto found = value_names_.find(id); found != value_names_.end()) return found->second;
    if (!graph_[id].constant) throw std::logic_error("nothing computes " + graph_[id].name);
    return value_names_[id] = name_of(graph_[id].constant, graph_[id].name);
  }

  onnx::NodeProto& add_node(const std::string& op_type, std::string name) {
    onnx::NodeProto& proto = *proto_.add_node();
    proto.set_op_type(op_type);
    // The runtime's profiler writes names into JSON as they are.
    const auto breaks_json = [](char c) { return static_cast<unsigned char>(c) < ' ' || c == '"' || c == '\\'; };
    if (options_.name_nodes_by_output) std::ranges::replace_if(name, breaks_json, '_');
    if (!name.empty()) proto.set_name(node_names_.claim(name));
    return proto;
  }

  void write_node(NodeId id) {
    const Node& node = graph_[id];
    Spelling spelling = node.op ? spell(graph_.call(id), graph_.opset()) : Spelling{node.attributes, {}};
    if (options_.seed_random_operators && has_trait(node, Trait::random))
      spelling.attributes.emplace("seed", static_cast<float>(Hash().add(graph_[node.output()].name).value() >> 40));
    const std::string first_output = node.outputs.empty() ? "" : name_of(node.outputs[0]);
    std::vector<std::string> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : spelled_inputs(node)) inputs.push_back(name_of(input));
    std::map<std::string, std::string> captures;
    for (auto name = node.captures.rbegin(); name != node.captures.rend(); ++name, inputs.pop_back())
      captures[*name] = inputs.back();
    const bool is_vendors = !node.domain.empty();
    for (auto& [inner, outer] : captures) {
      if (!is_vendors || inner == outer || !has_port_named(node, outer)) continue;
      const std::string hidden = std::exchange(outer, names_.claim(outer + "/outer"));  // By the port.
      write_copy(hidden, outer);
    }
    for (const auto& [slot, tensor] : spelling.operands) {
      if (std::ssize(inputs) <= slot) inputs.resize(slot + 1);
      inputs[slot] = name_of(Constant::stored(tensor), first_output + "/operand");
    }

    onnx::NodeProto& proto = add_node(node.op_type, options_.name_nodes_by_output ? first_output : node.name);
    if (!proto.MergeFromString(node.envelope)) throw std::logic_error("an envelope does not parse");
    if (!node.domain.empty()) proto.set_domain(node.domain);
    proto.mutable_input()->Assign(inputs.begin(), inputs.end());
    for (const ValueId output : spelled_outputs(node)) proto.add_output(name_of(output));
    for (const auto& [name, value] : spelling.attributes) {
      onnx::AttributeProto& attribute = *proto.add_attribute();
      write_attribute(name, value, attribute);
      if (const auto* body = std::get_if<Body>(&value)) {
        bodies_.emplace_back([this, body = *body, target = attribute.mutable_g(), captures, is_vendors] {
          GraphExporter(*body, *target, options_, ir_version_, namesakes_, {&names_, captures, is_vendors}).run();
        });
      }
    }
  }

  static void write_attribute(const std::string& name, const Attribute& value, onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    if (const auto* opaque = std::get_if<OpaqueAttribute>(&value)) return restore(proto, opaque->bytes);
    constexpr std::array types{Proto::INT,    Proto::FLOAT,   Proto::STRING, Proto::INTS,
                               Proto::FLOATS, Proto::STRINGS, Proto::TENSOR, Proto::GRAPH};
    proto.set_name(name);
    proto.set_type(types.at(value.index()));
    if (const auto* v = std::get_if<std::int64_t>(&value)) proto.set_i(*v);
    if (const auto* v = std::get_if<float>(&value)) proto.set_f(*v);
    if (const auto* v = std::get_if<std::string>(&value)) proto.set_s(*v);
    if (const auto* v = std::get_if<Ints>(&value)) proto.mutable_ints()->Assign(v->begin(), v->end());
    if (const auto* v = std::get_if<std::vector<float>>(&value)) proto.mutable_floats()->Assign(v->begin(), v->end());
    if (const auto* v = std::get_if<std::vector<std::string>>(&value))
      proto.mutable_strings()->Assign(v->begin(), v->end());
    if (const auto* v = std::get_if<Tensor>(&value)) write_tensor(*v, *proto.mutable_t());
  }

  const Graph& graph_;
  onnx::GraphProto& proto_;
  const ExportOptions& options_;
  std::int64_t ir_version_;
  const Namesakes& namesakes_;
  bool is_body_, keeps_port_names_;
  std::map<std::string, std::string> outer_names_;
  Names names_, node_names_;
  std::unordered_map<ValueId, std::string> value_names_;
  std::unordered_multimap<std::uint64_t, std::pair<ConstantPtr, std::string>> weights_;
  std::vector<std::function<void()>> bodies_;
};

}  // namespace

void export_graph(const Model& model, onnx::GraphProto& proto, const ExportOptions& options, std::int64_t ir_version) {
  GraphExporter(model.graph, proto, options, ir_version, Namesakes(model.graph, !model.shares_axis_names)).run();
}

void export_function_body(const Graph& graph, onnx::GraphProto& proto) {
  constexpr std::int64_t without_weights_in_bodies = 3;
  const Names no_names;
  GraphExporter(graph, proto, {}, without_weights_in_bodies, {}, {&no_names}).run();
}

void restore(google::protobuf::MessageLite& message, const std::string& envelope) {
  if (!message.ParseFromString(envelope)) throw std::logic_error("an envelope does not parse");
}

}  // namespace equigraph
