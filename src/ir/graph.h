#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/constant.h"

namespace equigraph {

/// Ids are never reused, except after a rollback, and mean the same in a copy of the graph.
enum class ValueId : std::uint32_t {};
enum class NodeId : std::uint32_t {};

/// An omitted optional input or output.
inline constexpr auto no_value = ValueId{UINT32_MAX};
/// The producer of inputs and stored constants; the reader of a graph's outputs.
inline constexpr auto no_node = NodeId{UINT32_MAX};

/// Input number `slot` of `node`, or the graph's output number `slot` if that is `no_node`.
struct Use {
  NodeId node;
  std::uint32_t slot;
  friend auto operator<=>(const Use&, const Use&) = default;
};

struct Value {
  std::string name;  ///< Unique in its graph.
  Type type;
  ConstantPtr constant{};           ///< Set if the elements are known, even while a node still computes them.
  std::optional<Shape> contents{};  ///< The elements of a short list of integers computed from dynamic extents.
  NodeId producer = no_node;
  std::vector<Use> uses{};  ///< Sorted.
};

/// A node is *known* if `op` is set. It is then in normal form, and its inputs and outputs have known types. Any other
/// node is *foreign*: it keeps the spelling that the file gave it, and is written back as it came.
struct Node {
  std::string op_type;
  const Op* op = nullptr;
  std::vector<ValueId>
      inputs{};  ///< Followed by the values that the node's bodies capture, one for each of `captures`.
  Attributes attributes{};
  std::vector<ValueId> outputs{};
  std::string domain{};  ///< Empty for ONNX's own.
  std::string name{};
  std::vector<std::string> captures{};  ///< The names under which the bodies read outer values.
  std::string envelope{};               ///< The fields of the file's node that we only carry, serialized.
  bool alive = true;

  /// Whether this is the known operator `type`.
  bool is(std::string_view type) const { return op && op_type == type; }
  ValueId input(std::size_t slot = 0) const { return slot < inputs.size() ? inputs[slot] : no_value; }
  ValueId output() const { return outputs.at(0); }
};

/// An input or output of a graph.
struct Port {
  std::string name;
  ValueId value;
  std::string declaration{};  ///< As the file declared it, serialized. If empty, the value's type is declared.
  ConstantPtr fallback{};     ///< The default of an overridable input.
};

/// A graph in SSA form. Nodes have no stored order: `sorted()` gives one.
///
/// Every edit is journaled, so a rewrite can be tried and taken back at the cost of what it touched. References to
/// nodes and values stay valid while the graph grows.
class Graph {
 public:
  explicit Graph(int opset = 17) : opset_(opset) {}

  /// The version of ONNX's operator set that the graph will be written in.
  int opset() const { return opset_; }
  const Node& operator[](NodeId id) const { return nodes_.at(static_cast<std::size_t>(id)); }
  const Value& operator[](ValueId id) const { return values_.at(static_cast<std::size_t>(id)); }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Values that the graph reads by name from around it: a body's outer values, a model's sparse weights.
  const std::vector<Port>& captures() const { return captures_; }
  std::size_t node_count() const { return live_nodes_; }
  /// The size of the constants that are read and that no node computes: what a file would store.
  std::int64_t weight_bytes() const { return weight_bytes_; }
  std::optional<ValueId> find(const std::string& name) const;

  /// The live nodes, each after those it reads from, and otherwise close to the order in which they were added.
  std::vector<NodeId> sorted() const;
  /// `nodes`, each after those among them that it reads from.
  std::vector<NodeId> sorted(std::span<const NodeId> nodes) const;
  /// Whether `value` is computed, directly or not, from an output of one of `nodes`.
  bool depends_on(ValueId value, std::span<const NodeId> nodes) const;
  /// The node that computes `value`, if it is the known operator `type`.
  const Node* producer(ValueId value, std::string_view type) const;
  /// The node that reads `value`, if that is its only use; else `no_node`.
  NodeId sole_reader(ValueId value) const;
  /// The nodes that read `value`, each once.
  std::vector<NodeId> readers(ValueId value) const;
  /// A known node as a call.
  Call call(NodeId id) const;

  /// Adds a value that nothing produces or reads yet. A name that is taken gets a suffix.
  ValueId add_value(Value value);
  /// Adds a node whose outputs were made by `add_value`.
  NodeId add_node(Node node);
  /// Removes a node whose outputs are not read.
  void remove_node(NodeId id);
  /// Makes one use read `to`. The former producer stays until it is removed.
  void redirect(Use use, ValueId to);
  void swap_names(ValueId a, ValueId b);

  // These are not journaled.
  void add_input(Port port) { inputs_.push_back(std::move(port)); }
  void add_capture(Port port) { captures_.push_back(std::move(port)); }
  void add_output(Port port);
  void set_envelope(NodeId id, std::string bytes) { at(id).envelope = std::move(bytes); }

  /// The graph's own fields that we only carry (name, documentation, sparse weights), serialized.
  std::string envelope;

  enum class Checkpoint : std::size_t {};
  Checkpoint checkpoint() const { return Checkpoint{journal_.size()}; }
  void rollback(Checkpoint checkpoint);

  /// The net effect of the edits since a checkpoint.
  struct Changes {
    std::vector<NodeId> removed;                        ///< Alive then and not now.
    std::vector<NodeId> added;                          ///< New and alive.
    std::vector<NodeId> rewired;                        ///< Alive then and now, reading other values.
    std::vector<std::pair<ValueId, ValueId>> replaced;  ///< What those nodes and the outputs read then, and read now.
  };
  Changes changes_since(Checkpoint checkpoint) const;

 private:
  struct Edit {
    enum class Kind : std::uint8_t { add_value, add_node, remove_node, redirect, swap_names } kind;
    Use use{};
    ValueId first{}, second{};
  };

  Node& at(NodeId id) { return nodes_.at(static_cast<std::size_t>(id)); }
  Value& at(ValueId id) { return values_.at(static_cast<std::size_t>(id)); }
  ValueId read_by(Use use) const;
  void set_used(ValueId id, Use use, bool used);
  void set_alive(NodeId id, bool alive);
  void set_read(Use use, ValueId to);
  void exchange_names(ValueId a, ValueId b);

  int opset_;
  std::deque<Node> nodes_;
  std::deque<Value> values_;
  std::vector<Port> inputs_, outputs_, captures_;
  std::unordered_map<std::string, ValueId> names_;
  std::vector<Edit> journal_;
  std::size_t live_nodes_ = 0;
  std::int64_t weight_bytes_ = 0;
};

/// A graph and the rest of the file that it came from.
struct Model {
  Graph graph;
  std::string envelope{};      ///< Metadata, opsets and functions, serialized. Empty for a graph built in memory.
  bool external_data = false;  ///< Whether the file kept weights in other files.
  /// Whether the file may let a runtime take axes of one name for equal where they meet in a node. Its fusions need
  /// that.
  bool shares_axis_names = true;
};

/// A line a node, like `y = Relu(x) : float32[1,8]`.
std::string to_text(const Graph& graph);

}  // namespace equigraph
