#pragma once

// A graph, or a region of one, as ONNX Runtime holds it while its optimizer works on it.

#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "target/static/shape_knowledge.h"

namespace equigraph {

/// A node of the runtime. It starts as one of ours, and may take over the work of others.
struct Operation {
  std::string type;  ///< With its domain, like `com.microsoft.BiasGelu`.
  const Node* node;
  /// Where a file has them. Operands that our normal form holds as attributes are absent.
  std::vector<ValueId> inputs, outputs;
  double arithmetic = 0;                     ///< How many operations it takes.
  std::size_t position = 0;                  ///< In the order of the nodes.
  Ints perm{};                               ///< Of a Transpose.
  std::optional<std::int64_t> split_axis{};  ///< Of a Split that stands for other nodes.
  int moved_transposes = 0;  ///< How many of a Split's results are transposed after it, and no longer before.
  bool is_alive = true, is_on_cpu = false;

  ValueId input(std::size_t slot = 0) const { return slot < inputs.size() ? inputs[slot] : no_value; }
  ValueId output(std::size_t slot = 0) const { return slot < outputs.size() ? outputs[slot] : no_value; }
  /// An attribute that is an integer.
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
};

/// The values are those of the source graph, which is never changed. Queries take `no_value`, and then find nothing.
class RuntimeGraph {
 public:
  /// `nodes` are sorted. The other arguments must outlive this.
  RuntimeGraph(const Graph& source, std::span<const NodeId> nodes, const Sizes& sizes, const ShapeKnowledge& shapes);

  const Graph& source() const { return source_; }
  /// Those that are alive, each after those that it reads from.
  std::vector<Operation*> operations();
  /// Calls `visit` on each operation that is still alive when its turn comes.
  template <class Visit>
  void for_each(Visit visit) {
    for (Operation& operation : operations_) {
      if (operation.is_alive) visit(operation);
    }
  }

  const Type& type(ValueId value) const;
  /// The extents on the workload. One that only a run would tell counts as 1.
  Ints extents(ValueId value) const;
  std::int64_t elements(ValueId value) const { return value == no_value ? 0 : product(extents(value)); }
  /// The size or the name of each axis, as far as the runtime can tell them before it runs. The others are empty.
  std::vector<std::string> axes(ValueId value);
  /// Whether it can tell that both have the same shape.
  bool have_same_axes(ValueId a, ValueId b);
  /// Whether the value comes of a Reshape or a Slice whose other operands the runtime must compute.
  bool is_shaped_at_run_time(ValueId value) const;

  bool is_constant(ValueId value) const { return state(value).is_constant; }
  /// The element of a constant that has one.
  std::optional<double> number(ValueId value) const;
  /// Whether the graph returns it.
  bool is_output(ValueId value) const { return state(value).is_output; }
  /// Whether the graph returns it, or a node outside the region reads it.
  bool escapes(ValueId value) const { return state(value).escapes; }
  Operation* producer(ValueId value) const { return state(value).producer; }
  Operation* producer(ValueId value, std::string_view type) const;
  /// One entry for each use.
  const std::vector<Operation*>& readers(ValueId value) const { return state(value).readers; }
  /// The producer, if it has this type, and its result is read just so often and by nothing outside.
  Operation* inner(ValueId value, std::string_view type, std::size_t uses = 1) const;

  /// Gives an operation another type and other inputs. It takes over the arithmetic of those that this leaves unread.
  void fuse(Operation& operation, std::string type, std::vector<ValueId> inputs);
  /// Makes the readers of `from` in the region read `to`.
  void redirect(ValueId from, ValueId to);
  /// Removes an operation, and those that only it needed. Its results stay readable, as constants.
  void fold(Operation& operation);
  /// Removes an operation, whose first result `heir` then computes beside its own.
  void hand_over(Operation& operation, Operation& heir);
  /// Removes an operation if nothing reads its results, and then those that only it needed. Returns their arithmetic.
  double remove_if_unread(Operation& operation);

 private:
  struct State {
    Operation* producer = nullptr;
    std::vector<Operation*> readers;
    bool is_constant = false, is_output = false, escapes = false;
  };

  const State& state(ValueId value) const;
  /// Whether the inputs' names for their axes come through to the value.
  bool knows_axes(ValueId value);
  double set_inputs(Operation& operation, std::vector<ValueId> inputs);

  const Graph& source_;
  const Sizes& sizes_;
  const ShapeKnowledge& shapes_;
  std::deque<Operation> operations_;
  std::unordered_map<ValueId, State> values_;
  std::unordered_set<ValueId> with_known_axes_;
};

}  // namespace equigraph
