#include "check/taps.h"

#include <algorithm>
#include <utility>

#include "ops/op.h"

namespace equigraph {
namespace {

/// A name that is seldom taken. Finding a free suffix for one name takes longer each time.
std::string fresh_name(const Graph& graph) {
  return "tap " + std::to_string(static_cast<std::size_t>(graph.checkpoint()));
}

ValueId add_zeros(Graph& graph, DataType dtype, std::int64_t count) {
  return add_stored(graph, Tensor::of(dtype, {count}, std::vector<float>(count)));
}

/// The start of a sample, at the one length that every pass through a loop must give.
ValueId at_fixed_length(Graph& graph, ValueId sample) {
  constexpr std::int64_t length = 512;
  const DataType dtype = graph[sample].type.dtype;
  const ValueId padded = add_untyped(graph, "Concat", {add_flattened(graph, sample), add_zeros(graph, dtype, length)},
                                     dtype, {{"axis", std::int64_t{0}}});
  return add_untyped(graph, "Gather", {padded, add_stored(graph, Tensor::ints(iota(length)))}, dtype);
}

/// Bodies may give their values the same names, so a name that comes again is marked.
void append_tap(std::vector<Tap>& taps, Tap tap) {
  while (std::ranges::count(taps, tap.name, &Tap::name) > 0) tap.name += "'";
  taps.push_back(std::move(tap));
}

void add_port_out(Graph& graph, const std::string& name, ValueId value) {
  graph.add_output({name, add_untyped(graph, "Identity", {value}, graph[value].type.dtype)});
}

/// Passes the taps of one node's bodies on to the graph that holds it.
class TapLifter {
 public:
  TapLifter(Graph& graph, NodeId id, Taps& taps) : graph_(graph), id_(id), node_(graph[id]), taps_(taps) {
    for (const auto& [name, attribute] : node_.attributes) {
      if (const auto* body = std::get_if<Body>(&attribute)) bodies_.emplace(name, **body);
    }
  }

  void run(const std::function<Taps(Graph&, const BodyName&)>& taps_of) && {
    const std::size_t own = node_.outputs.size(), own_inputs = node_.inputs.size();
    const std::string at = own == 0 || node_.output() == no_value ? "" : graph_[node_.output()].name;
    for (auto& [name, body] : bodies_) {
      const Taps inner = taps_of(body, {at, name});
      for (const Tap& tap : inner.outputs) pass_out(body, tap);
      for (const Tap& tap : inner.inputs) pass_in(body, tap);
    }
    if (node_.outputs.size() > own || node_.inputs.size() > own_inputs) replace_node(own);
  }

 private:
  void pass_out(Graph& body, const Tap& tap) {
    const DataType dtype = body[tap.value].type.dtype;
    const bool repeats = has_trait(node_, Trait::repeats);
    // A node may leave out its last outputs. A Loop's body has one more, for its condition.
    node_.outputs.resize(body.outputs().size() - (node_.op_type == "Loop" ? 1 : 0), no_value);
    for (auto& [name, each] : bodies_) {
      const ValueId value = &each != &body             ? add_zeros(each, dtype, 0)
                            : repeats && tap.is_sample ? at_fixed_length(body, tap.value)
                                                       : tap.value;
      add_port_out(each, "tap " + std::to_string(each.outputs().size()), value);
    }
    node_.outputs.push_back(graph_.add_value({"tap", Type::unknown(dtype)}));
    lengthen({"scan_output_axes", "scan_output_directions"});
    append_tap(taps_.outputs, {tap.name, node_.outputs.back(), tap.is_sample});
  }

  void pass_in(Graph& body, const Tap& tap) {
    const Type type = Type::unknown(body[tap.value].type.dtype);
    const ValueId outer = graph_.add_value({"tap", type});
    append_tap(taps_.inputs, {tap.name, outer});
    if (node_.op_type == "Scan") {
      body.add_input({body[tap.value].name, tap.value});
      node_.inputs.insert(node_.inputs.end() - std::ssize(node_.captures), outer);
      node_.attributes["num_scan_inputs"] = node_.attributes.integer("num_scan_inputs") + 1;
      return lengthen({"scan_input_axes", "scan_input_directions"});
    }
    const std::string name = "given " + graph_[outer].name;
    const ValueId captured = has_trait(node_, Trait::branches) ? tap.value : body.add_value({name, type});
    body.add_capture({name, captured});
    if (captured != tap.value)
      body.add_node({.op_type = "Gather", .inputs = {captured, body.inputs().at(0).value}, .outputs = {tap.value}});
    const auto place = std::ranges::lower_bound(node_.captures, name);
    node_.inputs.insert(node_.inputs.end() - (node_.captures.end() - place), outer);
    node_.captures.insert(place, name);
  }

  void lengthen(std::initializer_list<const char*> lists) {
    for (const char* name : lists) {
      if (node_.attributes.get_if<Ints>(name)) std::get<Ints>(node_.attributes[name]).push_back(0);
    }
  }

  void replace_node(std::size_t own_outputs) {
    for (auto& [name, body] : bodies_) node_.attributes[name] = std::make_shared<const Graph>(std::move(body));
    for (ValueId& output : std::span(node_.outputs).first(own_outputs)) {
      if (output == no_value) continue;
      const ValueId former = std::exchange(output, graph_.add_value({"tap", graph_[output].type}));
      for (const Use use : std::vector(graph_[former].uses)) graph_.redirect(use, output);
      graph_.swap_names(former, output);
    }
    graph_.remove_node(id_);
    graph_.add_node(std::move(node_));
  }

  Graph& graph_;
  NodeId id_;
  Node node_;
  Taps& taps_;
  std::map<std::string, Graph> bodies_;
};

bool is_control_flow(const Node& node) { return has_trait(node, Trait::branches) || has_trait(node, Trait::repeats); }

Taps taps_in_all_scopes(Graph& graph, const BodyPath& scope,
                        const std::function<Taps(Graph&, const BodyPath&)>& add_taps) {
  const std::vector<NodeId> nodes = graph.sorted();
  Taps taps = add_taps(graph, scope);
  // Through a copy, a tap follows its value when the node that computes it is replaced.
  for (Tap& tap : taps.outputs) tap.value = add_untyped(graph, "Identity", {tap.value}, graph[tap.value].type.dtype);
  for (const NodeId id : nodes) {
    if (!is_control_flow(graph[id])) continue;
    TapLifter(graph, id, taps).run([&](Graph& body, const BodyName& name) {
      BodyPath inner = scope;
      inner.push_back(name);
      return taps_in_all_scopes(body, inner, add_taps);
    });
  }
  return taps;
}

}  // namespace

Model tapped(Model model, const std::function<Taps(Graph&, const BodyPath&)>& add_taps) {
  const Taps taps = taps_in_all_scopes(model.graph, {}, add_taps);
  for (const Tap& tap : taps.outputs) add_port_out(model.graph, tap.name, tap.value);
  for (const Tap& tap : taps.inputs) model.graph.add_input({tap.name, tap.value});
  return model;
}

ValueId add_untyped(Graph& graph, const char* op_type, std::vector<ValueId> inputs, DataType dtype,
                    Attributes attributes) {
  const ValueId result = graph.add_value({fresh_name(graph), Type::unknown(dtype)});
  graph.add_node(
      {.op_type = op_type, .inputs = std::move(inputs), .attributes = std::move(attributes), .outputs = {result}});
  return result;
}

ValueId add_stored(Graph& graph, const Tensor& tensor) {
  return graph.add_value({fresh_name(graph), tensor.type(), Constant::stored(tensor)});
}

ValueId add_cast(Graph& graph, ValueId value, DataType to) {
  return add_untyped(graph, "Cast", {value}, to, {{"to", static_cast<std::int64_t>(to)}});
}

ValueId add_flattened(Graph& graph, ValueId value) {
  return add_untyped(graph, "Reshape", {value, add_stored(graph, Tensor::ints({-1}))}, graph[value].type.dtype);
}

}  // namespace equigraph
