#include "onnx/upgrade.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <cstring>

#include "onnx/inference.h"
#include "onnx/order.h"
#include "onnx/reader.h"
#include "support/fail.h"

namespace equigraph {
namespace {

using Nodes = std::vector<onnx::NodeProto>;

std::string input_name(int slot) { return fmt::format("input{}", slot); }
std::string output_name(int slot) { return fmt::format("output{}", slot); }

/// A model of the node alone. It says no more than the converter needs, so that like nodes give the same model.
onnx::ModelProto isolated(const onnx::NodeProto& node, std::span<const Type> inputs, int opset) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(opset);
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& copy = *graph.add_node();
  // The converter knows that Softmax stopped flattening in opset 13, but not that Hardmax did.
  copy.set_op_type(node.op_type() == "Hardmax" ? "Softmax" : node.op_type());
  for (const auto& attribute : node.attribute()) {
    if (!is_reference(attribute)) *copy.add_attribute() = attribute;
  }
  for (int slot = 0; slot < node.input_size(); ++slot) {
    copy.add_input(node.input(slot).empty() ? "" : input_name(slot));
    if (node.input(slot).empty()) continue;
    Type type = inputs[slot];
    if (opset >= 7) std::ranges::fill(type.shape, Dim::symbol("extent", 1));  // Only the old broadcasting reads them.
    graph.add_input()->set_name(input_name(slot));
    write_type(type, *graph.mutable_input()->rbegin()->mutable_type());
  }
  for (int slot = 0; slot < node.output_size(); ++slot) {
    copy.add_output(node.output(slot).empty() ? "" : output_name(slot));
    if (!node.output(slot).empty()) graph.add_output()->set_name(output_name(slot));
  }
  return model;
}

Nodes convert(const onnx::ModelProto& model, int opset) {
  const onnx::GraphProto graph = onnx::version_conversion::ConvertVersion(model, opset).graph();
  Nodes nodes;
  for (const auto& weight : graph.initializer()) {
    onnx::NodeProto& constant = nodes.emplace_back();
    constant.set_op_type("Constant");
    constant.add_output(weight.name());
    *constant.add_attribute() = onnx::MakeAttribute("value", weight);
  }
  nodes.insert(nodes.end(), graph.node().begin(), graph.node().end());
  // An operator that was replaced by another may have lost its output's name.
  for (int slot = 0; slot < graph.output_size(); ++slot) {
    for (std::string& name : *nodes.back().mutable_output()) {
      if (name == graph.output(slot).name()) name = model.graph().output(slot).name();
    }
  }
  return nodes;
}

/// Gives converted nodes the tensor names of the node that they stand for, and names the new tensors after it.
void reconnect(Nodes& nodes, const onnx::NodeProto& node, int opset) {
  std::unordered_map<std::string, std::string> names{{"", ""}};
  for (int slot = 0; slot < node.input_size(); ++slot) names[input_name(slot)] = node.input(slot);
  for (int slot = 0; slot < node.output_size(); ++slot) names[output_name(slot)] = node.output(slot);
  const auto stem = std::ranges::find_if_not(node.output(), &std::string::empty);
  for (onnx::NodeProto& each : nodes) {
    for (auto* list : {each.mutable_input(), each.mutable_output()}) {
      for (std::string& name : *list)
        name = names.try_emplace(name, fmt::format("{}/opset{}.{}", *stem, opset, names.size())).first->second;
    }
  }
}

}  // namespace

Upgrader::Upgrader(int from, int to) : from_(from), to_(to) {
  if (to < from) fail<InputError>("the model has opset {}, and cannot go back to {}; ask for a newer one", from, to);
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  if (to != from && to > newest) fail<InputError>("there is no opset {}; the newest that we know is {}", to, newest);
}

bool Upgrader::changes(const onnx::NodeProto& node) const {
  if (from_ == to_ || !is_default_domain(node.domain()) || std::ranges::all_of(node.output(), &std::string::empty))
    return false;
  const std::string& type = node.op_type();
  // These have only ever gained types.
  if (type == "Constant" || type == "If" || type == "Loop" || (type == "Scan" && from_ > 8)) return false;
  return onnx::OpSchemaRegistry::Schema(type, from_) != onnx::OpSchemaRegistry::Schema(type, to_);
}

Nodes Upgrader::operator()(const onnx::NodeProto& node, std::span<const Type> inputs) try {
  const onnx::ModelProto model = isolated(node, inputs, from_);
  const auto [known, is_new] = converted_.try_emplace(model.SerializeAsString());
  if (is_new) known->second = convert(model, to_);
  Nodes nodes = known->second;
  reconnect(nodes, node, to_);
  const auto same = std::ranges::find(nodes, model.graph().node(0).op_type(), &onnx::NodeProto::op_type);
  onnx::NodeProto& heir = same == nodes.end() ? nodes.back() : *same;
  if (same != nodes.end()) heir.set_op_type(node.op_type());
  heir.set_name(node.name());
  if (node.has_doc_string()) heir.set_doc_string(node.doc_string());
  for (onnx::NodeProto& each : nodes) *each.mutable_metadata_props() = node.metadata_props();
  if (heir.op_type() == "Resize" && from_ < 11 && to_ >= 11) {  // The converter leaves the new defaults in force.
    *heir.add_attribute() = onnx::MakeAttribute("coordinate_transformation_mode", std::string("asymmetric"));
    *heir.add_attribute() = onnx::MakeAttribute("nearest_mode", std::string("floor"));
  }
  for (const auto& attribute : node.attribute()) {
    if (!is_reference(attribute)) continue;
    if (nodes.size() > 1 ||
        !onnx::OpSchemaRegistry::Schema(heir.op_type(), to_)->attributes().contains(attribute.name()))
      fail<std::runtime_error>("its attribute '{}' is given by the function's caller", attribute.name());
    heir.mutable_attribute()->erase(
        std::remove_if(heir.mutable_attribute()->begin(), heir.mutable_attribute()->end(),
                       [&](const onnx::AttributeProto& each) { return each.name() == attribute.name(); }),
        heir.mutable_attribute()->end());
    *heir.add_attribute() = attribute;
  }
  return nodes;
} catch (const std::exception& error) {
  const std::string_view cause = error.what();  // An assertion's text starts with its place in ONNX's source.
  const std::size_t start = cause.find("failed: ");
  fail<InputError>("{} cannot be converted from opset {} to {} ({}); export the model in that opset", describe(node),
                   from_, to_, start == std::string::npos ? cause : cause.substr(start + std::strlen("failed: ")));
}

}  // namespace equigraph
