// Two transposes with only pointwise work between them, as converters from channels-last frameworks leave them.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "ops/op.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

/// Whether the node gives the transposed result on transposed operands. A Pad does once its amounts are permuted.
bool commutes_with_transpose(const Graph& graph, const Node& node) {
  static constexpr auto foreign_activations = std::to_array<std::string_view>(
      {"Elu", "Selu", "Celu", "PRelu", "Softplus", "Softsign", "Mish", "Swish", "ThresholdedRelu", "Sign", "Round"});
  if (node.op) return node.op->kind == OpKind::elementwise || node.is("Pad");
  const auto is_typed = [&](ValueId value) { return value != no_value && graph[value].type.is_known(); };
  return node.domain.empty() && std::ranges::count(foreign_activations, node.op_type) > 0 && node.outputs.size() == 1 &&
         is_typed(node.output()) && std::ranges::all_of(node.inputs, is_typed);
}

/// The node again, in the layout that `perm` gives.
ValueId transposed(Builder& b, const Node& node, std::vector<ValueId> inputs, const Ints& perm) {
  if (node.is("Pad")) {
    const Ints& pads = node.attributes.ints("pads");
    Ints moved = permuted(pads, perm);
    for (const std::int64_t axis : perm) moved.push_back(pads[perm.size() + axis]);
    return b.op("Pad", inputs, node.attributes.with("pads", moved));
  }
  if (node.op) return b.like(node, inputs);
  const Value& result = b.graph()[node.output()];
  Node copy = node;
  copy.inputs = std::move(inputs);
  copy.outputs = {b.editable().add_value({result.name, {result.type.dtype, permuted(result.type.shape, perm)}})};
  return b.graph()[b.editable().add_node(std::move(copy))].output();
}

void cancel(Builder& b, NodeId root, const std::vector<NodeId>& between) {
  const Graph& graph = b.graph();
  const Ints& perm = graph[root].attributes.ints("perm");
  std::map<ValueId, ValueId> made;
  const auto in_new_layout = [&](ValueId x) {
    if (made.contains(x)) return made[x];
    if (!graph[x].constant) return graph[graph[x].producer].input();
    if (product(b.shape(x)) == 1) return x;
    Shape shape = b.shape(x);
    shape.insert(shape.begin(), perm.size() - shape.size(), 1);
    return b.transpose(b.reshape(x, shape), perm);
  };
  for (const NodeId id : graph.sorted(between)) {
    std::vector<ValueId> inputs = graph[id].inputs;
    std::ranges::transform(inputs, inputs.begin(), in_new_layout);
    made[graph[id].output()] = transposed(b, graph[id], std::move(inputs), perm);
  }
  b.replace(graph[root].output(), made.at(graph[root].input()));
}

/// Walks up from the second transpose. Every path must end at a constant, or at a transpose that the root undoes.
void match_pair(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::size_t most_nodes = 32;
  if (!graph[root].op) return;
  const Ints undone = inverse(graph[root].attributes.ints("perm"));
  std::vector<NodeId> between;
  for (std::vector pending{graph[root].input()}; !pending.empty();) {
    const Value& value = graph[pending.back()];
    pending.pop_back();
    if (value.constant || std::ranges::count(between, value.producer) > 0) continue;
    if (value.producer == no_node || value.type.rank() != std::ssize(undone)) return;
    const Node& node = graph[value.producer];
    if (node.is("Transpose") && node.attributes.ints("perm") == undone) continue;
    if (!commutes_with_transpose(graph, node) || between.size() == most_nodes) return;
    between.push_back(value.producer);
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  const auto is_inside = [&](Use use) { return use.node == root || std::ranges::count(between, use.node) > 0; };
  const auto is_private = [&](NodeId id) { return std::ranges::all_of(graph[graph[id].output()].uses, is_inside); };
  if (between.empty() || !std::ranges::all_of(between, is_private)) return;
  sites.push_back({rooted(root, between), [=](Builder& b) { cancel(b, root, between); }});
}

void sample_pair(Sketch& s) {
  const Ints dims = s.between(1, 3, s.between(2, 4)), perm = s.permutation(std::ssize(dims));
  const auto rank = static_cast<int>(dims.size());
  const auto moved = [&](ValueId x, const Ints& order) {
    return s.op("Transpose", {x}, {{"perm", s.one_in(8) ? s.permutation(rank) : order}});
  };
  ValueId x = moved(s.data(dims), perm);
  for (std::int64_t steps = s.between(1, 3); steps > 0; --steps) {
    switch (s.between(0, 4)) {
      case 0: x = s.op("Sub", {x, moved(s.data(dims), perm)}); break;
      case 1: x = sample_arithmetic(s, "Mul", x, static_cast<int>(s.between(0, rank - 1))); break;
      case 2: x = s.pad(x, s.between(0, 1, 2 * dims.size())); break;
      case 3: x = s.op(s.one_in(4) ? "Softmax" : "Relu", {x}); break;
      default: x = s.mul(x, s.op("Abs", {x}));
    }
  }
  s.output(moved(x, inverse(perm)));
}

}  // namespace

Rules transpose_pair_rules() {
  return {{"cancel-transposes-around-pointwise", Phase::late, Domain::any, {"Transpose"}, match_pair, sample_pair}};
}

}  // namespace equigraph
