// Flattens a model, subgraphs included, into one side of a view.

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "onnx/import.h"
#include "ops/op.h"
#include "ops/spelling.h"
#include "render/view.h"
#include "support/hash.h"

namespace equigraph::view {
namespace {

/// The folders of a name like `/layer1/conv/Conv`.
void append_folders(std::string_view name, std::vector<Level>& path) {
  constexpr int deepest = 12;
  for (int depth = 0; depth < deepest && name.find('/') != std::string_view::npos; ++depth) {
    const std::string_view folder = name.substr(0, name.find('/'));
    if (!folder.empty()) path.push_back({std::string(folder)});
    name.remove_prefix(folder.size() + 1);
  }
}

std::uint64_t fingerprint(const Graph& graph, const Node& node) {
  Hash hash;
  hash.add(node.domain).add(node.op_type);
  for (const auto& [name, value] : node.attributes) {
    if (std::holds_alternative<Body>(value)) continue;  // Its nodes are compared one by one.
    hash.add(name).add(to_text(value));
    if (const auto* tensor = std::get_if<Tensor>(&value)) hash.add(tensor->bytes());
    if (const auto* opaque = std::get_if<OpaqueAttribute>(&value)) hash.add(opaque->bytes);
  }
  for (const ValueId input : node.inputs | std::views::take(node.inputs.size() - node.captures.size())) {
    const Constant* weight =
        input != no_value && graph[input].producer == no_node ? graph[input].constant.get() : nullptr;
    hash.add(weight ? weight->hash ^ std::hash<std::string_view>()(weight->tensor->bytes()) : 0);
  }
  return hash.value();
}

class Flattener {
 public:
  /// `scope` makes keys unique across subgraphs, and `path` is where this graph's nodes go.
  Flattener(Side& side, const Graph& graph, std::string scope = "", std::vector<Level> path = {})
      : side_(side), graph_(graph), scope_(std::move(scope)), path_(std::move(path)) {}

  void add_main_graph() {
    add_inputs_and_nodes();
    for (const Port& port : graph_.outputs()) add_port("Output", port, {tensor(port.value)}, {});
  }

 private:
  void add_inputs_and_nodes() {
    for (const Port& port : graph_.inputs()) add_port("Input", port, {}, {tensor(port.value)});
    for (const NodeId id : graph_.sorted()) add_operator(graph_[id]);
  }

  int tensor(ValueId id) {
    if (id == no_value) return none;
    const auto [entry, is_new] = tensors_.try_emplace(id, side_.tensors.size());
    const Value& value = graph_[id];
    if (is_new) side_.tensors.push_back({value.name, value.type, value.producer == no_node ? value.constant : nullptr});
    return entry->second;
  }

  void add_port(const std::string& kind, const Port& port, std::vector<int> inputs, std::vector<int> outputs) {
    add({.op_type = kind,
         .name = port.name,
         .key = scope_ + '\0' + kind + port.name,
         .path = path_,
         .inputs = std::move(inputs),
         .outputs = std::move(outputs),
         .fingerprint = Hash().add(kind).value()});
  }

  void add_operator(const Node& node) {
    const auto first = std::ranges::find_if(node.outputs, [](ValueId output) { return output != no_value; });
    const std::string& output = first == node.outputs.end() ? node.name : graph_[*first].name;
    ViewNode result{node.op_type, node.name.empty() ? output : node.name, scope_ + output, &node, path_};
    append_folders(result.name, result.path);
    const std::size_t operands = node.inputs.size() - node.captures.size();
    for (const ValueId input : node.inputs | std::views::take(operands)) result.inputs.push_back(tensor(input));
    for (const ValueId value : node.outputs) result.outputs.push_back(tensor(value));
    for (const auto& [name, value] : node.attributes) {
      if (const auto* body = std::get_if<Body>(&value)) add_body(**body, name, result);
    }
    Node normal = node;
    if (auto call = adopt(graph_, normal)) {
      if (call->op->spell) call->op->spell(*call);
      result.implied = std::move(call->attributes);
    }
    result.fingerprint = fingerprint(graph_, normal);
    add(std::move(result));
  }

  void add_body(const Graph& body, const std::string& attribute, ViewNode& owner) {
    Flattener inner(side_, body, owner.key + '\0' + attribute + '\0', owner.path);
    inner.path_.push_back({attribute + " of " + owner.name, true});
    const Node& node = *owner.node;
    for (const Port& port : body.captures()) {
      const auto from_end = node.captures.end() - std::ranges::find(node.captures, port.name);
      if (from_end > 0) inner.tensors_[port.value] = tensor(node.inputs.end()[-from_end]);
    }
    inner.add_inputs_and_nodes();
    for (const Port& port : body.outputs()) owner.inputs.push_back(inner.tensor(port.value));
  }

  void add(ViewNode node) {
    const int index = static_cast<int>(side_.nodes.size());
    for (const int input : node.inputs) {
      if (input == none) continue;
      std::vector<int>& readers = side_.tensors[input].readers;
      if (readers.empty() || readers.back() != index) readers.push_back(index);
    }
    for (const int output : node.outputs) {
      if (output != none) side_.tensors[output].producer = index;
    }
    side_.nodes.push_back(std::move(node));
  }

  Side& side_;
  const Graph& graph_;
  std::string scope_;
  std::vector<Level> path_;
  std::unordered_map<ValueId, int> tensors_;
};

/// A few readers far apart, like the layers that read a mask, or very many anywhere.
bool is_widely_read(const std::vector<int>& readers) {
  constexpr std::size_t few = 3, many = 17;
  constexpr int far = 100;
  return readers.size() >= many || (readers.size() >= few && readers.back() - readers.front() > far);
}

}  // namespace

bool ViewNode::is_in_body() const { return std::ranges::any_of(path, &Level::is_body); }

std::unordered_map<std::string_view, int> Side::nodes_by_key() const {
  std::unordered_map<std::string_view, int> by_key;
  for (int index = 0; const ViewNode& node : nodes) by_key[node.key] = index++;
  return by_key;
}

Side make_side(Model model, fs::path file) {
  Side side{std::move(file), std::make_shared<const Model>(std::move(model))};
  Flattener(side, side.model->graph).add_main_graph();
  for (ViewTensor& tensor : side.tensors) tensor.is_shared = is_widely_read(tensor.readers);
  return side;
}

Side load_side(const fs::path& file) { return make_side(import_onnx(file, {.keep_spelling = true}), file); }

}  // namespace equigraph::view
