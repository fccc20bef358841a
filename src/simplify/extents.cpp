#include "simplify/extents.h"

#include <map>

#include "rewrite/computed_shapes.h"

namespace equigraph {
namespace {

constexpr const char* step_name = "share-extents";

class ExtentSharing {
 public:
  explicit ExtentSharing(Rewriter& rewriter) : rewriter_(rewriter), graph_(rewriter.graph()) {}

  void run() {
    for (const Port& port : graph_.inputs()) note_axes(port.value);
    for (const NodeId id : graph_.sorted()) {
      if (!graph_[id].alive) continue;
      const Node& node = graph_[id];
      if (node.outputs.size() == 1 && node.output() != no_value && graph_[node.output()].contents) {
        share(id);
      } else {
        for (const ValueId output : node.outputs) note_axes(output);
      }
    }
  }

 private:
  struct Axis {
    ValueId tensor;
    int index;
  };

  bool is_alive(ValueId value) const {
    return graph_[value].producer == no_node || graph_[graph_[value].producer].alive;
  }

  void note_axes(ValueId value) {
    if (value == no_value || !graph_[value].type.is_known()) return;
    const Shape& shape = graph_[value].type.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (!shape[axis].is_static()) axes_.try_emplace(shape[axis].text(), value, axis);
    }
  }

  // Nodes are met in order, so no value that is remembered depends on the present one.
  void share(NodeId id) {
    const ValueId value = graph_[id].output();
    const auto [first, is_new] =
        lists_.try_emplace(graph_[value].type.text() + to_text(*graph_[value].contents), value);
    if (!is_new && is_alive(first->second)) {
      rewriter_.apply(step_name, {{id}, [=](Builder& b) { b.replace(value, first->second); }});
    } else {
      first->second = read_directly(id);
    }
  }

  /// Reads one extent off the first tensor that has it, if that takes fewer nodes. Returns the value that holds it.
  ValueId read_directly(NodeId id) {
    const ValueId value = graph_[id].output();
    const Shape& contents = *graph_[value].contents;
    const auto source = contents.size() == 1 ? axes_.find(contents[0].text()) : axes_.end();
    if (source == axes_.end() || !is_alive(source->second.tensor)) return value;
    const Rewriter::Mark start = rewriter_.mark();
    const std::size_t before = graph_.node_count();
    ValueId direct = no_value;
    const auto read = [&](Builder& b) {
      const auto [tensor, axis] = source->second;
      direct = b.type(value).rank() == 0 ? extent_of(b, tensor, axis).value : extent_as_list(b, tensor, axis);
      if (const DataType dtype = b.type(value).dtype; dtype != DataType::i64)
        direct = b.op("Cast", {direct}, {{"to", static_cast<std::int64_t>(dtype)}});
      b.replace(value, direct);
    };
    if (rewriter_.apply(step_name, {{id}, read}) == Rewriter::Outcome::applied && graph_.node_count() < before)
      return direct;
    rewriter_.rollback(start);
    return value;
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  std::map<std::string, Axis> axes_;
  std::map<std::string, ValueId> lists_;
};

}  // namespace

void share_extents(Rewriter& rewriter) { ExtentSharing(rewriter).run(); }

}  // namespace equigraph
