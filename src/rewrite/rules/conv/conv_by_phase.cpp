#include "rewrite/rules/conv/conv_by_phase.h"

#include <algorithm>

#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/conv/conv_as_rows.h"

namespace equigraph {
namespace {

/// Along one axis, with the channels last, the shuffle is a reshape. `x` is [batch, ..., place, phase and filter].
ValueId interleaved(Builder& b, ValueId x, const Phases& phases, const Shape& shape) {
  const int rank = b.type(x).rank();
  const std::int64_t filters = shape[1].size();
  std::vector extents(rank - 3, fixed_extent(b, 1));
  extents.insert(extents.end(),
                 {times(b, extent_of(b, x, rank - 2), phases.filters / filters), fixed_extent(b, filters)});
  x = reshape_batch(b, x, extents);
  Ints before(rank), after(rank);
  Shape wanted = b.shape(x);
  before[rank - 2] = phases.crop[0];
  after[rank - 2] = phases.crop[1];
  wanted[rank - 2] = shape[2];
  return cropped(b, x, before, after, wanted);
}

}  // namespace

Phases::Phases(Builder& b, ValueId transposed, std::int64_t stride, const Ints& pads, const Ints& extra) {
  const Ints kernel = kernel_of(b.graph(), transposed);
  const std::size_t count = kernel.size();
  Shape split{b.type(transposed).dim(0), b.type(transposed).dim(1)};
  Ints zeros(2 * count + 4), order(2 * count + 2);
  window.resize(2 * count);
  crop.resize(2 * count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t reach = (kernel[i] + stride - 1) / stride;
    zeros[count + 4 + i] = reach * stride - kernel[i];
    order[count + 2 + i] = std::ssize(split);
    order[i] = std::ssize(split) + 1;
    split.insert(split.end(), {reach, stride});
    taps.push_back(reach);
    // Whole strides are cut off by padding less. What is left is cropped.
    for (const auto& [end, cut] :
         {std::pair{i, pads[i]}, {count + i, pads[count + i] + zeros[count + 4 + i] - extra[i]}}) {
      const std::int64_t strides = cut < 0 ? -1 : std::min(cut / stride, reach - 1);
      window[end] = reach - 1 - strides;
      crop[end] = cut - strides * stride;
    }
  }
  order[count] = 1;
  order[count + 1] = 0;
  const std::int64_t all_taps = product(taps);
  Ints reversed = iota(all_taps);
  std::ranges::reverse(reversed);
  filters = (product(split).floor_divide(all_taps * split[0].size())).size();
  const ValueId by_phase = b.transpose(b.reshape(b.pad(transposed, zeros), split), order);
  weight = b.gather(b.reshape(by_phase, {filters, split[0], all_taps}), 2, reversed);
}

ValueId Phases::repeated(Builder& b, ValueId bias) const {
  if (bias == no_value) return bias;
  return b.concat(std::vector(filters / b.type(bias).dim(0).size(), bias), 0);
}

ValueId as_rows(Builder& b, ValueId x, const Phases& phases, ValueId bias, const Shape& shape) {
  const std::int64_t channels = b.type(phases.weight).dim(1).size();
  const ValueId rows = windows_as_rows(b, x, {channels, phases.taps[0], 1, 1, phases.window[0], phases.window[1]});
  const ValueId matrix = b.reshape(b.transpose(phases.weight, {2, 1, 0}), {b.type(rows).dim(2), phases.filters});
  const ValueId y = b.add(b.op("MatMul", {rows, matrix}), phases.repeated(b, bias));
  return b.transpose(interleaved(b, y, phases, shape), {0, 2, 1});
}

ValueId as_image(Builder& b, ValueId x, const Phases& phases, ValueId bias, const Shape& shape) {
  const Attributes row{{"axes", Ints{2}}};
  const ValueId y =
      b.op("Conv", {b.op("Unsqueeze", {x}, row), b.op("Unsqueeze", {phases.weight}, row), phases.repeated(b, bias)},
           {{"pads", Ints{0, phases.window[0], 0, phases.window[1]}}});
  return b.op("Squeeze", {b.transpose(interleaved(b, b.transpose(y, {0, 2, 3, 1}), phases, shape), {0, 3, 1, 2})}, row);
}

ValueId shuffled(Builder& b, ValueId x, std::int64_t block, const Ints& crop, const Shape& shape) {
  const Shape from = b.shape(x);
  ValueId y = b.reshape(b.transpose(x, {0, 2, 3, 1}), {from[0], from[2], from[3], block, shape[1] * block});
  const std::vector extents{times(b, extent_of(b, y, 1), block), times(b, extent_of(b, y, 2), block),
                            fixed_extent(b, shape[1].size())};
  y = reshape_batch(b, b.transpose(y, {0, 1, 3, 2, 4}), extents);
  y = cropped(b, y, {0, crop[0], crop[1], 0}, {0, crop[2], crop[3], 0}, permuted(shape, {0, 2, 3, 1}));
  return b.transpose(y, {0, 3, 1, 2});
}

ValueId activated(Builder& b, const Node* activation, ValueId x) { return activation ? b.like(*activation, {x}) : x; }

Site with_activation(const Graph& graph, std::vector<NodeId> nodes,
                     const std::function<ValueId(Builder&, const Node*)>& build) {
  const NodeId next = graph.sole_reader(graph[nodes[0]].output());
  const bool is_activated = next != no_node && is_activation(graph, graph[next]);
  if (is_activated) nodes.push_back(next);
  const ValueId output = graph[is_activated ? next : nodes[0]].output();
  return {nodes, [=](Builder& b) { b.replace(output, build(b, is_activated ? &b.graph()[next] : nullptr)); }};
}

ValueId conv_by_phase(Builder& b, ValueId x, const Phases& phases, ValueId bias) {
  const ValueId weight =
      b.reshape(phases.weight, {phases.filters, b.type(phases.weight).dim(1), phases.taps[0], phases.taps[1]});
  return b.op("Conv", {x, weight, phases.repeated(b, bias)}, {{"pads", phases.window}});
}

ValueId as_sub_pixels(Builder& b, ValueId x, const Phases& phases, ValueId bias, std::int64_t stride,
                      const Shape& shape, const Node* activation) {
  return shuffled(b, activated(b, activation, conv_by_phase(b, x, phases, bias)), stride, phases.crop, shape);
}

}  // namespace equigraph
