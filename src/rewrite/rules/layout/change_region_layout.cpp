// Moving a connected set of nodes into another layout at once: to an image of one row, or across transposes.

#include <algorithm>
#include <map>
#include <set>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/region.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

constexpr std::size_t largest_region = 96;

bool is_elementwise_of_rank(const Graph& graph, const Node& node, int rank) {
  return node.op && node.op->kind == OpKind::elementwise && graph[node.output()].type.rank() == rank &&
         graph[node.output()].type.dtype == DataType::f32 && graph[node.input()].type.dtype == DataType::f32;
}

/// The members that are connected to `start`, in order. Empty if there are too many. An operand that an elementwise
/// node broadcasts is not followed.
std::vector<NodeId> region_around(const Graph& graph, NodeId start, const std::function<bool(NodeId)>& is_member) {
  const auto crosses = [&](const Graph&, NodeId id, int) -> OperandAxes {
    if (!is_member(id)) return std::nullopt;
    std::vector<int> axes;
    for (const ValueId input : graph[id].inputs)
      axes.push_back(graph[input].type.shape == graph[graph[id].output()].type.shape ? every_axis : whole);
    return axes;
  };
  const AxisRegion region =
      grow_region(graph, graph[start].output(), every_axis, {RegionPolicy::Reach::connected, largest_region, crosses});
  return region.is_complete ? graph.sorted(region.nodes()) : std::vector<NodeId>{};
}

/// Builds the region again between `enter` and `leave`, which undo each other. Clean-ups then cancel those that meet
/// their opposites. `again` builds one node, and is given a function that takes an operand into the new layout.
template <class Enter, class Leave, class Again>
void move_region(Builder& b, const std::vector<NodeId>& region, Enter enter, Leave leave, Again again) {
  const int rank = b.type(b.graph()[region[0]].output()).rank();
  std::map<ValueId, ValueId> moved;
  const auto inside = [&](ValueId x) {
    if (moved.contains(x)) return moved[x];
    const int missing = rank - b.type(x).rank();
    if (missing > 0 && product(b.shape(x)) == 1) return x;
    return moved[x] = enter(missing == 0 ? x : b.op("Unsqueeze", {x}, {{"axes", iota(missing)}}));
  };
  for (const NodeId id : region) {
    const ValueId y = again(id, inside);
    moved[b.graph()[id].output()] = y;
  }
  for (const NodeId id : region) b.replace(b.graph()[id].output(), leave(moved[b.graph()[id].output()]));
}

template <class Inside>
std::vector<ValueId> operands_inside(const Node& node, Inside inside) {
  std::vector<ValueId> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), inside);
  return inputs;
}

/// The window's attributes, with an axis of extent 1 in front.
Attributes with_one_row(Attributes attributes) {
  for (const char* name : {"strides", "dilations"}) attributes[name] = Ints{1, attributes.ints(name)[0]};
  attributes["pads"] = Ints{0, attributes.ints("pads")[0], 0, attributes.ints("pads")[1]};
  if (attributes.contains("output_padding"))
    attributes["output_padding"] = Ints{0, attributes.ints("output_padding")[0]};
  return attributes;
}

/// A convolution that changes nothing. It brings an image into the runtime's blocked layout, and keeps it there for an
/// activation that the runtime fuses into it.
ValueId through_conv(Builder& b, ValueId x) {
  const std::int64_t channels = b.type(x).dim(1).size();
  return b.op("Conv", {x, b.filled(1, x, {channels, 1, 1, 1})}, {{"group", channels}});
}

void lift(Builder& b, const std::vector<NodeId>& region) {
  const Graph& graph = b.graph();
  const Attributes row{{"axes", Ints{2}}};
  const auto is_inside = [&](NodeId id) { return std::ranges::count(region, id) > 0; };
  // The region's input, where residual blocks add it to their results.
  const auto is_residual = [&](ValueId x) {
    return !graph[x].constant && !is_inside(graph[x].producer) && graph[x].uses.size() > 1 &&
           std::ranges::any_of(graph.readers(x), [&](NodeId id) {
             return is_inside(id) && graph[id].is("Add") && graph[x].type == graph[graph[id].output()].type;
           });
  };
  const auto leaves_layout = [&](const Node& node) {
    const NodeId source = graph[node.input()].producer;
    const bool is_fused = is_inside(source) && graph[source].is("Conv") && graph[node.input()].uses.size() == 1;
    return node.is("LeakyRelu") && !is_fused && std::ranges::any_of(graph.readers(node.output()), is_inside);
  };
  move_region(
      b, region,
      [&](ValueId x) {
        const ValueId image = b.op("Unsqueeze", {x}, row);
        return is_residual(x) ? through_conv(b, image) : image;
      },
      [&](ValueId x) { return b.op("Squeeze", {x}, row); },
      [&](NodeId id, auto inside) {
        const Node& node = graph[id];
        if (leaves_layout(node)) return b.like(node, {through_conv(b, inside(node.input()))});
        if (node.op->kind == OpKind::elementwise) return b.like(node, operands_inside(node, inside));
        return b.op(node.op_type, {inside(node.input()), inside(node.input(1)), node.input(2)},
                    with_one_row(node.attributes));
      });
}

/// Runtimes have their best kernels, and a blocked layout that lasts from one to the next, for images alone. The
/// variant "together" takes all the convolutions that are joined by elementwise operators and keep their input's
/// shape, as in a stack of residual blocks.
void match_lift(const Graph& graph, NodeId root, Sites& sites) {
  const auto is_liftable = [&](const Node& node) {
    return (node.is("Conv") || node.is("ConvTranspose")) && graph[node.input()].type.rank() == 3 &&
           graph[node.input(1)].constant && graph[node.output()].type.dtype == DataType::f32;
  };
  if (!is_liftable(graph[root])) return;
  sites.push_back({{root}, [=](Builder& b) { lift(b, {root}); }});
  const Shape& shape = graph[graph[root].output()].type.shape;
  const auto is_member = [&](NodeId id) {
    const Node& node = graph[id];
    if (is_elementwise_of_rank(graph, node, 3)) return graph[node.output()].type.dim(1) == shape[1];
    return node.is("Conv") && is_liftable(node) && graph[node.output()].type.dim(1) == shape[1] &&
           node.attributes.ints("strides")[0] == 1;
  };
  if (!is_member(root)) return;
  const std::vector<NodeId> region = region_around(graph, root, is_member);
  if (region.size() < 2 || std::ranges::any_of(region, [&](NodeId id) { return id < root && graph[id].is("Conv"); }))
    return;
  sites.push_back({rooted(root, region), [=](Builder& b) { lift(b, region); }, "together"});
}

/// A few elementwise steps on `x`, and on `other`, which has its shape.
ValueId sample_elementwise(Sketch& s, ValueId x, ValueId other) {
  for (std::int64_t steps = s.between(1, 3); steps > 0; --steps) {
    switch (s.between(0, 4)) {
      case 0: x = s.op(s.one_in(2) ? "LeakyRelu" : sample_activation(s), {x}); break;
      case 1: x = sample_arithmetic(s, s.pick({"Mul", "Sub"}), x, 1); break;
      case 2: x = s.mul(x, s.data({s.type(x).dim(-1).size()})); break;
      default: x = s.op(s.pick({"Add", "Sub"}), {x, other});
    }
    if (s.one_in(8)) s.output(x);
  }
  return x;
}

void sample_lift(Sketch& s) {
  const ValueId x = sample_image(s, 2, s.one_in(12) ? 2 : 1);
  if (s.one_in(4)) return s.output(sample_conv(s, x, s.between(1, 3)));
  if (s.one_in(4)) {
    return s.output(s.op("ConvTranspose", {x, s.weight({2, 2, s.between(1, 3)}), s.weight({2})},
                         {{"strides", Ints{2}}, {"pads", s.between(0, 1, 2)}, {"output_padding", s.between(0, 1, 1)}}));
  }
  const ValueId y = sample_elementwise(s, sample_branch(s, x, 2, {1}), x);
  s.output(s.one_in(2) ? y : sample_branch(s, y, 2, {1}));
}

/// How many fewer transposes there are once a region that reads some with this `perm` works on their operands.
int transposes_saved(const Graph& graph, const std::vector<NodeId>& region, const Ints& perm) {
  const auto is_inside = [&](NodeId id) { return std::ranges::count(region, id) > 0; };
  std::set<ValueId> inputs;
  int saved = 0;
  for (const NodeId id : region) {
    inputs.insert(graph[id].inputs.begin(), graph[id].inputs.end());
    bool is_read_as_it_is = false;
    for (const Use use : graph[graph[id].output()].uses) {
      if (is_inside(use.node)) continue;
      const bool is_transposed = use.node != no_node && graph[use.node].is("Transpose");
      if (is_transposed && graph[use.node].attributes.ints("perm") == inverse(perm)) ++saved;
      is_read_as_it_is |= !is_transposed;
    }
    saved -= is_read_as_it_is ? 1 : 0;
  }
  for (const ValueId input : inputs) {
    const Value& value = graph[input];
    if (value.constant || is_inside(value.producer) || product(value.type.shape) == 1) continue;
    const Node* transpose = graph.producer(input, "Transpose");
    if (!transpose || transpose->attributes.ints("perm") != perm) {
      --saved;
    } else if (std::ranges::all_of(value.uses, is_inside, &Use::node)) {
      ++saved;
    }
  }
  return saved;
}

/// The region of these members after a transpose, if that has its site there.
std::vector<NodeId> region_to_carry(const Graph& graph, NodeId root, const std::function<bool(NodeId)>& is_member) {
  const Ints& perm = graph[root].attributes.ints("perm");
  const std::vector<NodeId> readers = graph.readers(graph[root].output());
  const auto first = std::ranges::find_if(readers, is_member);
  if (first == readers.end()) return {};
  std::vector<NodeId> region = region_around(graph, *first, is_member);
  // Of the transposes that feed the region, the oldest has the site.
  for (const NodeId id : region) {
    for (const ValueId input : graph[id].inputs) {
      const Node* other = graph.producer(input, "Transpose");
      if (other && graph[input].producer < root && other->attributes.ints("perm") == perm) return {};
    }
  }
  return region;
}

/// The operators between transposes work in the layout before them, so that the transposes meet and cancel. Any but
/// an elementwise one may be slower there, so those are moved only if that saves more transposes.
void match_carry_layout(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  const Ints& perm = graph[root].attributes.ints("perm");
  const auto is_elementwise = [&](NodeId id) {
    return is_elementwise_of_rank(graph, graph[id], static_cast<int>(perm.size()));
  };
  const auto takes_any_layout = [&](NodeId id) {
    if (!graph[id].op || graph[id].op->kind == OpKind::elementwise) return is_elementwise(id);
    return operand_axes(graph, id, every_axis).has_value();
  };
  const std::vector<NodeId> region =
      std::ranges::max({region_to_carry(graph, root, is_elementwise), region_to_carry(graph, root, takes_any_layout)},
                       {}, [&](const auto& nodes) { return transposes_saved(graph, nodes, perm); });
  if (transposes_saved(graph, region, perm) <= 0) return;
  sites.push_back({rooted(root, region), [=](Builder& b) {
                     move_region(
                         b, region, [&](ValueId x) { return b.transpose(x, inverse(perm)); },
                         [&](ValueId x) { return b.transpose(x, perm); },
                         [&](NodeId id, auto inside) {
                           return on_transposed(b, id, operands_inside(b.graph()[id], inside), inverse(perm));
                         });
                   }});
}

void sample_carry_layout(Sketch& s) {
  const Ints dims = s.between(1, 3, s.between(2, 4)), perm = s.permutation(std::ssize(dims));
  const auto transposed = [&](ValueId x, const Ints& order) { return s.op("Transpose", {x}, {{"perm", order}}); };
  const ValueId x = transposed(s.data(dims), perm);
  ValueId y = sample_elementwise(s, x, s.one_in(2) ? x : transposed(s.data(dims), perm));
  if (s.one_in(3)) y = sample_along_axis(s, y);
  s.output(s.one_in(6) ? y : transposed(y, s.one_in(4) ? s.permutation(std::ssize(dims)) : inverse(perm)));
}

}  // namespace

Rules change_region_layout_rules() {
  return {
      make_rule("conv-as-image", Phase::tuned, Domain::reals, {"Conv", "ConvTranspose"}, match_lift, sample_lift,
                "Runs one-dimensional convolutions on an image of one row, because runtimes have their best kernels "
                "for images."),
      make_rule("carry-layout", Phase::portable, Domain::reals, {"Transpose"}, match_carry_layout, sample_carry_layout,
                "Moves the operators between transposes into the layout before them, so that the transposes meet and "
                "cancel."),
  };
}

}  // namespace equigraph
