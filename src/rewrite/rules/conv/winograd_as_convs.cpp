// Winograd's minimal filtering: a 3-tap convolution with fewer multiplications, in standard operators.
//
// The input and output transforms are depthwise convolutions and sums, so that a runtime with a blocked layout for
// convolutions stays in it until the results are interleaved.

#include <algorithm>

#include "ir/precision.h"
#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/conv/conv_by_phase.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// F(tile, 3), at the points 0 and infinity, and between them at pairs of opposite ones.
MinimalFilter at_opposite_points(std::int64_t tile) {
  std::vector<MinimalFilter::Point> points{{0, 1}};
  for (std::int64_t p = 1; p <= tile / 2; ++p) points.insert(points.end(), {{p, 1}, {-p, 1}});
  points.push_back({1, 0});
  return {points, tile};
}

constexpr int height = 2, width = 3;

class Winograd {
 public:
  /// Tiles the height, and the width too if `last_axis` is that.
  Winograd(Builder& b, const Layer& conv, const MinimalFilter& tables, int last_axis)
      : b_(b),
        conv_(conv),
        attributes_(filter_of(b.graph(), conv).attributes),
        result_(b.shape(conv.output)),
        tables_(tables),
        tile_(tables.tile()),
        last_axis_(last_axis) {}

  /// `activation`, if any, is applied while the results are still apart.
  ValueId build(const Node* activation) {
    std::vector<ValueId> parts = phases(conv_.x, conv_.weight, conv_.bias, height);
    for (ValueId& part : parts) part = activated(b_, activation, part);
    // Rows of tiles side by side are, in memory, already interleaved.
    std::vector<ValueId> columns;
    for (auto first = parts.begin(); first != parts.end(); first += tile_)
      columns.push_back(b_.concat({first, first + tile_}, width));
    ValueId y = b_.concat(columns, 1);
    const std::int64_t filters = result_[1].size();
    const Extent rows = times(b_, extent_of(b_, parts[0], height), tile_);
    const Extent row = times(b_, extent_of(b_, parts[0], width), last_axis_ == width ? tile_ : 1);
    if (last_axis_ == width)
      y = b_.transpose(b_.reshape(y, {result_[0], tile_, rows.dim * b_.type(parts[0]).dim(width) * filters}),
                       {0, 2, 1});
    y = reshape_batch(b_, y, {fixed_extent(b_, filters), rows, row});
    for (int axis = height; axis <= last_axis_; ++axis)
      y = first_along(b_, y, axis, {result_[axis], plus(b_, extent_of(b_, conv_.x, axis).value, growth(axis))});
    return y;
  }

 private:
  /// How much longer the result is than the input.
  std::int64_t growth(int axis) const {
    return attributes_.ints("pads")[axis - height] + attributes_.ints("pads")[axis] - 2;
  }

  ValueId table(const Ints& values, int axis) {
    return b_.constant(Tensor::of(b_.type(conv_.x).dtype,
                                  axis == height ? Ints{std::ssize(values), 1} : Ints{1, std::ssize(values)}, values));
  }

  ValueId depthwise(ValueId x, ValueId kernel, const Attributes& attributes = {}) {
    const std::int64_t channels = b_.type(x).dim(1).size();
    return b_.op("Conv", {x, b_.op("Expand", {kernel}, {{"shape", Ints{channels, 1, 1, 1}}})},
                 attributes.with("group", channels));
  }

  /// The combination of input rows, for every tile. Zeros at its ends are left out where the padding allows.
  ValueId transformed_input(ValueId x, Ints rows, int axis) {
    Ints pads(4), strides{1, 1};
    std::int64_t& lead = pads[axis - height] = attributes_.ints("pads")[axis - height];
    if (rows.back() == 0) rows.pop_back();
    if (rows.front() == 0 && lead > 0) {
      rows.erase(rows.begin());
      --lead;
    }
    // The last tile starts at least this far before the last result.
    const std::int64_t back = result_[axis].is_static() ? (result_[axis].size() - 1) % tile_ : 0;
    pads[axis] = std::max<std::int64_t>(growth(axis) - 1 - back + std::ssize(rows) - lead, 0);
    strides[axis - height] = tile_;
    return depthwise(x, table(rows, axis), {{"pads", pads}, {"strides", strides}});
  }

  ValueId transformed_weight(ValueId weight, std::size_t product, int axis) {
    const ValueId taps = table(tables_.filter[product], axis == height ? width : height);
    const ValueId factors = b_.op("Div", {taps, b_.filled(static_cast<double>(tables_.divisors[product]), taps)});
    return b_.op("MatMul", axis == height ? std::vector{factors, weight} : std::vector{weight, factors});
  }

  /// The products at opposite points enter each result as their sum or as their difference.
  std::vector<ValueId> transformed_output(const std::vector<ValueId>& m) {
    const auto plus = [&](ValueId a, std::int64_t factor, ValueId b) {
      return factor == 1 ? b_.add(a, b) : b_.add(depthwise(b, b_.filled(static_cast<double>(factor), b)), a);
    };
    std::vector<ValueId> paired = m, results;
    for (std::size_t k = 1; k + 1 < m.size(); k += 2) {
      paired[k] = plus(m[k], 1, m[k + 1]);
      paired[k + 1] = plus(m[k], -1, m[k + 1]);
    }
    for (const Ints& factors : tables_.output) {
      ValueId sum = no_value;
      for (std::size_t k = 1; k + 1 < m.size(); k += 2)
        sum = plus(sum, factors[k], paired[factors[k] == factors[k + 1] ? k : k + 1]);
      if (factors.front() != 0) sum = b_.add(m.front(), sum);
      results.push_back(factors.back() != 0 ? b_.add(m.back(), sum) : sum);
    }
    return results;
  }

  /// The result at each place in a tile, for the axes from `axis` on. The place along `axis` varies fastest.
  std::vector<ValueId> phases(ValueId x, ValueId weight, ValueId bias, int axis) {
    if (axis > last_axis_) {
      Ints pads = attributes_.ints("pads");
      for (int tiled = height; tiled <= last_axis_; ++tiled) pads[tiled - height] = pads[tiled] = 0;
      return {b_.op("Conv", {x, weight, bias}, attributes_.with("pads", pads))};
    }
    std::vector<std::vector<ValueId>> by_product;
    for (std::size_t product = 0; product < tables_.input.size(); ++product) {
      // The product at the point 1 enters every result once, so it carries the bias.
      const ValueId input = transformed_input(x, tables_.input[product], axis),
                    taps = transformed_weight(weight, product, axis);
      by_product.push_back(phases(input, taps, product == 1 ? bias : no_value, axis + 1));
    }
    std::vector<ValueId> results;
    for (std::size_t inner = 0; inner < by_product[0].size(); ++inner) {
      std::vector<ValueId> m;
      for (const auto& each : by_product) m.push_back(each[inner]);
      std::ranges::copy(transformed_output(m), std::back_inserter(results));
    }
    return results;
  }

  Builder& b_;
  const Layer& conv_;
  Attributes attributes_;
  Shape result_;
  const MinimalFilter& tables_;
  std::int64_t tile_;
  int last_axis_;
};

Rule winograd(const char* name, std::int64_t tile, int last_axis, const char* summary) {
  const MinimalFilter tables = at_opposite_points(tile);
  const auto match = [=](const Graph& graph, NodeId root, Sites& sites) {
    const auto conv = layer_at(graph, root);
    // With one channel a group there is nothing to save. That also keeps the rule off its own transforms.
    if (!conv || graph[conv->x].type.rank() != 4 || graph[conv->weight].type.dim(1) == 1 ||
        !graph[conv->x].type.dim(1).is_static())
      return;
    if (is_half(graph[conv->x].type.dtype)) return;  // The transforms lose more digits than a half can spare.
    const Attributes& attributes = graph[root].attributes;
    for (int axis = height; axis <= last_axis; ++axis) {
      const bool is_plain =
          attributes.ints("strides")[axis - height] == 1 && attributes.ints("dilations")[axis - height] == 1;
      if (!is_plain || graph[conv->weight].type.dim(axis) != 3) return;
      if (last_axis == width && !graph[conv->x].type.dim(axis).is_static()) return;
    }
    sites.push_back(with_activation(graph, {root}, [=, layer = *conv](Builder& b, const Node* activation) {
      return Winograd(b, layer, tables, last_axis).build(activation);
    }));
  };
  const auto sample = [=](Sketch& s) {
    const std::int64_t groups = s.pick({1, 1, 2}), other = last_axis == width ? 1 : 2;
    const ValueId x = s.data({s.between(1, 2), 2 * groups, s.between(1, 6), s.between(1, 5)});
    const auto mostly = [&](std::int64_t usual) { return s.one_in(12) ? 2 : usual; };
    const Attributes attributes{{"group", groups},
                                {"pads", s.between(0, 2, 4)},
                                {"strides", Ints{mostly(1), mostly(s.between(1, other))}},
                                {"dilations", Ints{mostly(1), mostly(1)}}};
    const ValueId y = sample_conv(s, x, groups * s.between(1, 2),
                                  {mostly(3), last_axis == width ? mostly(3) : s.between(1, 3)}, attributes);
    s.output(s.one_in(2) ? y : s.op("Relu", {y}));
  };
  Rule rule = make_rule(name, Phase::tuned, Domain::reals, {"Conv"}, match, sample, summary);
  rule.transforms = {tables};
  return rule;
}

}  // namespace

Rules winograd_as_convs_rules() {
  return {winograd("winograd-2x3", 2, height,
                   "Computes a convolution that is 3 taps high by Winograd's method, 2 rows at a time, which takes 4 "
                   "multiplications by weights in place of 6."),
          winograd("winograd-4x3", 4, height,
                   "Computes a convolution that is 3 taps high by Winograd's method, 4 rows at a time, which takes 6 "
                   "multiplications by weights in place of 12."),
          winograd("winograd-2x2-3x3", 2, width,
                   "Computes a 3x3 convolution by Winograd's method, 2x2 pixels at a time, which takes 16 "
                   "multiplications by weights in place of 36."),
          winograd("winograd-4x4-3x3", 4, width,
                   "Computes a 3x3 convolution by Winograd's method, 4x4 pixels at a time, which takes 36 "
                   "multiplications by weights in place of 144.")};
}

}  // namespace equigraph
