// A convolution of which only a part is read.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The places along a static `axis` that the readers of `value` keep, from the first to the last, if all are Slices.
std::optional<std::pair<std::int64_t, std::int64_t>> span_read(const Graph& graph, ValueId value, int axis) {
  std::int64_t first = INT64_MAX, end = 0;
  for (const Use use : graph[value].uses) {
    if (use.node == no_node || !graph[use.node].is("Slice")) return std::nullopt;
    const Attributes& bounds = graph[use.node].attributes;
    const auto at = std::ranges::find(bounds.ints("axes"), axis) - bounds.ints("axes").begin();
    if (at == std::ssize(bounds.ints("axes")) || bounds.ints("steps")[at] < 0) return std::nullopt;
    if (bounds.ints("starts")[at] >= bounds.ints("ends")[at]) return std::nullopt;
    first = std::min(first, bounds.ints("starts")[at]);
    end = std::max(end, bounds.ints("ends")[at]);
  }
  return first < end ? std::optional(std::pair(first, end)) : std::nullopt;
}

/// Windows whose results are sliced off are not computed.
void match_crop_before_conv(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  for (int axis = 2; conv && axis < graph[conv->x].type.rank(); ++axis) {
    const Dim& extent = graph[conv->x].type.dim(axis);
    const auto kept = extent.is_static() ? span_read(graph, conv->output, axis) : std::nullopt;
    if (!kept || graph[conv->output].type.dim(axis) == kept->second - kept->first) continue;
    const Attributes& window = graph[root].attributes;
    Ints pads = window.ints("pads");
    const std::int64_t stride = window.ints("strides")[axis - 2], size = extent.size();
    const std::int64_t reach = (graph[conv->weight].type.dim(axis).size() - 1) * window.ints("dilations")[axis - 2] + 1;
    const std::int64_t from = kept->first * stride - pads[axis - 2];
    const std::int64_t to = (kept->second - 1) * stride + reach - pads[axis - 2];
    if (from >= size || to <= 0) continue;
    pads[axis - 2] = std::max<std::int64_t>(-from, 0);
    pads[pads.size() / 2 + axis - 2] = std::max<std::int64_t>(to - size, 0);
    const std::vector<NodeId> slices = graph.readers(conv->output);
    return sites.push_back(
        {rooted(root, slices), [=, layer = *conv, dropped = kept->first](Builder& b) {
           const ValueId x = b.slice(layer.x, axis, std::max<std::int64_t>(from, 0), std::min(to, size));
           const ValueId y = b.op("Conv", {x, layer.weight, layer.bias}, b.graph()[root].attributes.with("pads", pads));
           for (const NodeId id : slices) {
             Attributes bounds = b.graph()[id].attributes;
             const auto at = std::ranges::find(bounds.ints("axes"), axis) - bounds.ints("axes").begin();
             for (const char* name : {"starts", "ends"}) std::get<Ints>(bounds[name])[at] -= dropped;
             b.replace(b.graph()[id].output(), b.op("Slice", {y}, bounds));
           }
         }});
  }
}

void sample_crop_before_conv(Sketch& s) {
  const ValueId y = sample_conv(s, sample_image(s, s.between(1, 2)), 2);
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    s.output(s.op("Slice", {y},
                  {{"axes", Ints{s.one_in(6) ? 1 : 0, s.pick({2, -1})}},
                   {"starts", Ints{0, s.between(0, 2)}},
                   {"ends", Ints{1, s.pick({-1, 2, 9})}},
                   {"steps", Ints{1, s.pick({1, 1, 1, 2, -1})}}}));
  }
}

}  // namespace

Rules crop_before_conv_rules() {
  return {make_rule(
      "crop-before-conv", Phase::portable, Domain::reals, {"Conv"}, match_crop_before_conv, sample_crop_before_conv,
      "Crops a convolution's input where only a slice of its result is read, so that the rest is never computed.")};
}

}  // namespace equigraph
