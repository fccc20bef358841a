// Several steps that only move the rows of one tensor (rolls, windows, shuffles, splitting into heads), as one Gather
// for each result.

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The operands whose elements the node moves: all but a Gather's indices.
std::span<const ValueId> moved_by(const Node& node) {
  return std::span(node.inputs).first(node.is("Gather") ? 1 : node.inputs.size());
}

/// How many leading axes a node rearranges, if it leaves the last one alone. A reshape rearranges none.
std::optional<int> moved_axes(const Graph& graph, NodeId id) {
  if (id == no_node || !graph[id].op) return std::nullopt;
  const Node& node = graph[id];
  const Type& x = graph[node.input()].type;
  const auto is_sized = [&](ValueId value) {
    return is_static(graph[value].type.shape) && graph[value].type.bytes() > 0;
  };
  if (!std::ranges::all_of(node.inputs, is_sized) || !std::ranges::all_of(node.outputs, is_sized)) return std::nullopt;
  if (node.op->kind == OpKind::reshape) return 0;
  std::int64_t count = x.rank();
  if (node.is("Transpose")) {
    while (count > 0 && node.attributes.ints("perm")[count - 1] == count - 1) --count;
  } else if (node.is("Slice") && !node.attributes.ints("axes").empty()) {
    count = std::ranges::max(node.attributes.ints("axes")) + 1;
  } else if (node.is("Concat") || node.is("Split") || (node.is("Gather") && graph[node.inputs[1]].constant)) {
    count = node.attributes.integer("axis") + 1;
  }
  return count < x.rank() ? std::optional<int>(count) : std::nullopt;
}

/// What follows from one tensor by such nodes alone.
struct Movement {
  ValueId source;
  std::vector<NodeId> nodes{};  ///< In order.
  std::vector<ValueId> exits{};
  std::int64_t row = 0;  ///< How many elements always stay together.
  int longest = 0;       ///< The most copies that any element goes through.
};

Movement movement_from(const Graph& graph, ValueId source) {
  constexpr std::size_t most_nodes = 48;
  Movement movement{source};
  std::vector<ValueId> values{source};
  std::map<ValueId, int> copies{{source, 0}};
  const auto is_taken = [&](NodeId id) { return std::ranges::count(movement.nodes, id) > 0; };
  for (std::size_t next = 0; next < values.size() && movement.nodes.size() < most_nodes; ++next) {
    if (graph[values[next]].uses.size() > 2 * most_nodes) continue;
    for (const NodeId id : graph.readers(values[next])) {
      const Node& node = graph[id];
      const auto axes = moved_axes(graph, id);
      if (!axes || is_taken(id) ||
          !std::ranges::all_of(moved_by(node), [&](ValueId input) { return copies.contains(input); }))
        continue;
      movement.nodes.push_back(id);
      movement.row = std::gcd(movement.row, product(std::span(graph[node.input()].type.shape).subspan(*axes)).size());
      for (const ValueId output : node.outputs) {
        values.push_back(output);
        movement.longest = std::max(movement.longest, copies[output] = copies[values[next]] + (*axes > 0 ? 1 : 0));
      }
    }
  }
  std::copy_if(values.begin() + 1, values.end(), std::back_inserter(movement.exits), [&](ValueId value) {
    return std::ranges::any_of(graph[value].uses, [&](Use use) { return !is_taken(use.node); });
  });
  return movement;
}

/// Finds where each row goes by putting the rows' numbers through the same nodes.
void gather(Builder& b, const Movement& movement) {
  const std::int64_t rows = product(b.shape(movement.source)).size() / movement.row;
  std::map<ValueId, ValueId> numbers{{movement.source, b.constant(Tensor::ints(iota(rows)))}};
  for (const NodeId id : movement.nodes) {
    const Node& node = b.graph()[id];
    const int axes = moved_axes(b.graph(), id).value();
    std::vector<ValueId> inputs = node.inputs;
    for (std::size_t slot = 0; slot < moved_by(node).size(); ++slot) {
      const Shape& shape = b.shape(inputs[slot]);
      Shape coarse(shape.begin(), shape.begin() + axes);
      coarse.push_back(product(std::span(shape).subspan(axes)).floor_divide(movement.row));
      inputs[slot] = b.reshape(numbers.at(inputs[slot]), coarse);
    }
    Attributes attributes = node.attributes;
    if (node.is("Transpose")) std::get<Ints>(attributes["perm"]).resize(axes + 1);
    const std::vector<ValueId> results = axes == 0 ? inputs : b.multi(node.op_type, inputs, attributes);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) numbers[node.outputs[i]] = results[i];
  }
  const ValueId table = b.reshape(movement.source, {rows, movement.row});
  for (const ValueId exit : movement.exits) {
    b.replace(exit, b.reshape(b.gather(table, 0, known_ints(b.graph()[numbers.at(exit)]).value()), b.shape(exit)));
  }
}

void match_movement(const Graph& graph, NodeId root, Sites& sites) {
  if (!moved_axes(graph, root)) return;
  const ValueId source = graph[root].input();
  const NodeId above = graph[source].producer;
  if (moved_axes(graph, above) && !graph[above].is("Concat")) return;  // Found from further up.
  const Movement movement = movement_from(graph, source);
  if (movement.longest < 2 || movement.nodes[0] != root) return;
  sites.push_back({movement.nodes, [=](Builder& b) { gather(b, movement); }});
}

void sample_movement(Sketch& s) {
  ValueId x = s.data(s.between(1, 4, s.between(2, 4)));
  for (std::int64_t steps = s.between(2, 4); steps > 0; --steps) {
    const std::int64_t rank = s.type(x).rank(), axis = s.between(0, s.one_in(8) ? rank - 1 : rank - 2),
                       extent = s.type(x).dim(axis).size();
    Ints perm = s.permutation(rank - 1);
    perm.push_back(rank - 1);
    switch (s.between(0, 4)) {
      case 0: x = s.transpose(x, perm); break;
      case 1: x = s.concat({s.slice(x, axis, 1, extent), s.slice(x, axis, 0, 1)}, axis); break;
      case 2: x = s.gather(x, axis, s.between(0, extent - 1, s.between(1, 3))); break;
      case 3: {
        const std::vector<ValueId> parts = s.split(x, axis, {1, extent - 1});
        s.output(parts[0]);
        x = parts[1];
        break;
      }
      default: x = sample_reshape(s, x);
    }
  }
  s.output(x);
}

}  // namespace

Rules movement_as_gather_rules() {
  return {make_rule("movement-as-gather", Phase::tuned, Domain::any,
                    {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather"},
                    match_movement, sample_movement,
                    "Replaces several steps that only move the rows of a tensor with one Gather for each result, so "
                    "that the data is copied once.")};
}

}  // namespace equigraph
