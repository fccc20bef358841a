#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "ops/builder.h"
#include "ops/op.h"

namespace equigraph {

/// Copies nodes into a new graph. What they read from outside becomes an input, or a shared constant. Values
/// are named by their ids, so two cuts of one graph take the same feed.
class Cutter {
 public:
  /// The new graph's sample sizes are `sizes`.
  Cutter(const Graph& graph, const Sizes& sizes) : graph_(graph), sizes_(sizes), window_(graph.opset()) {}

  /// Throws `IllFormed` if the value cannot be made up.
  ValueId read(ValueId id, bool through_stand_in = false) {
    if (id == no_value) return id;
    if (const auto found = copies_.find(id); found != copies_.end()) return found->second;
    const Value& value = graph_[id];
    require(value.type.is_known(), "a value on the cut has no known type");
    std::optional<Shape> contents = value.contents;
    if (contents)
      std::ranges::transform(*contents, contents->begin(), [&](const Dim& dim) { return dim.sampled_at(sizes_); });
    const ValueId copy = window_.add_value({name_of(id), value.type.sampled_at(sizes_), value.constant, contents});
    if (!value.constant) window_.add_input({name_of(id), copy});
    return copies_[id] = through_stand_in ? stand_in(copy) : copy;
  }

  void copy(NodeId id) {
    Node node = graph_[id];
    require((node.domain.empty() || find_facts(qualified_name(node))) && node.captures.empty(),
            "a node needs the rest of its model");
    node.envelope.clear();
    for (ValueId& input : node.inputs) input = read(input);
    for (ValueId& output : node.outputs) {
      if (output == no_value) continue;
      const ValueId original = output;
      output = copies_[original] = window_.add_value({name_of(original), graph_[original].type.sampled_at(sizes_)});
    }
    window_.add_node(std::move(node));
  }

  void output(ValueId copy) {
    require(window_[copy].type.is_known(), "a value on the cut has no known type");
    window_.add_output({"output" + std::to_string(window_.outputs().size()), copy});
  }

  ValueId stand_in(ValueId image) {
    const Type& type = window_[image].type;
    if (type.rank() != 4 || !is_float(type.dtype) || !type.dim(1).is_static() || window_[image].constant) return image;
    Builder b(window_, window_[image].name);
    const std::int64_t channels = type.dim(1).size();
    return b.op("Conv", {image, b.filled(0.5, image, {channels, 1, 1, 1})}, {{"group", channels}});
  }

  Model finish() && { return {std::move(window_)}; }

 private:
  static std::string name_of(ValueId id) { return "v" + std::to_string(static_cast<std::uint32_t>(id)); }

  const Graph& graph_;
  const Sizes& sizes_;
  Graph window_;
  std::map<ValueId, ValueId> copies_;
};

}  // namespace equigraph
