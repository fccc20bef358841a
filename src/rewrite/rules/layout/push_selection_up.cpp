// A slice or gather, pushed up through everything that computes only for it, so that what it drops is never computed.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/regions/region.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

void push_up(Builder& b, NodeId root, const Selection& selection, const std::vector<Crossing>& region) {
  const Node& node = b.graph()[root];
  b.replace(node.output(), b.reshape(selected_through(b, node.input(), selection, region), b.shape(node.output())));
}

void match_selection(const Graph& graph, NodeId root, Sites& sites) {
  const auto selection = selection_of(graph, graph[root]);
  if (!selection || selection->indices.empty()) return;
  const Dim& extent = graph[graph[root].input()].type.dim(selection->axis);
  if (extent.is_static() && extent.size() <= std::ssize(selection->indices)) return;
  constexpr std::size_t most_nodes = 400;
  const auto multiplies = [&](NodeId id) { return graph[id].is("MatMul"); };
  const AxisRegion region =
      grow_region(graph, graph[root].input(), selection->axis, {RegionPolicy::Reach::upstream, most_nodes});
  std::vector<NodeId> nodes = region.nodes();
  if (std::ranges::none_of(nodes, multiplies)) return;
  nodes.insert(nodes.begin(), root);
  sites.push_back({nodes, [=, crossings = region.crossings](Builder& b) { push_up(b, root, *selection, crossings); }});
}

void sample_selection(Sketch& s) {
  Ints dims = s.between(1, 3, s.between(2, 4));
  const ValueId x = s.data(dims);
  dims[dims.size() - 2] = dims.back();
  if (s.one_in(2)) dims[0] = dims.size() > 2 ? 1 : dims[0];
  ValueId y = s.one_in(2) ? sample_dense(s, x, dims.back()) : s.op("MatMul", {x, s.data(dims)});
  for (std::int64_t steps = s.between(0, 3); steps > 0; --steps) {
    const std::int64_t rank = s.type(y).rank(), axis = s.between(0, rank - 1);
    switch (s.between(0, 7)) {
      case 0: y = s.one_in(3) && rank > 2 ? sample_channelwise(s, y) : sample_along_axis(s, y); break;
      case 1: y = s.op("LayerNormalization", {y, s.weight({s.type(y).dim(-1).size()})}, {{"epsilon", 0.5F}}); break;
      case 2: y = s.transpose(y, s.permutation(rank)); break;
      case 3: y = sample_reshape(s, y); break;
      case 4: y = s.op("Sub", {y, s.op("ReduceMax", {y}, {{"axes", Ints{axis}}})}); break;
      case 5: y = s.concat({y, s.slice(y, axis, 0, 1)}, axis); break;
      case 6: y = s.add(y, x); break;
      default: y = sample_arithmetic(s, "Mul", y, static_cast<int>(axis));
    }
  }
  const std::int64_t axis = s.between(0, s.type(y).rank() - 1), extent = s.type(y).dim(axis).size();
  const Tensor index = Tensor::ints({s.between(-extent, extent - 1)});
  s.output(s.one_in(2) ? s.slice(y, axis, s.between(0, 1), 2)
                       : s.op("Gather", {y, s.constant(s.one_in(2) ? index : index.reshaped({}))}, {{"axis", axis}}));
}

}  // namespace

Rules push_selection_up_rules() {
  return {make_rule("push-selection-up", Phase::portable, Domain::any, {"Gather", "Slice"}, match_selection,
                    sample_selection,
                    "Moves a Slice or a Gather ahead of the operators that compute its input, so that what it drops is "
                    "never computed.")};
}

}  // namespace equigraph
