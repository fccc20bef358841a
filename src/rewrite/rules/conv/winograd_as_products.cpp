// Winograd's minimal filtering as matrix products, with the channels last.
//
// One Gather cuts the padded input into tiles. Small products transform them, one axis at a time. One batched product
// applies the transformed weights, small products transform back, and a Gather puts the results in place. The batch and
// the tiles share an axis, so any extent may be dynamic.

#include <algorithm>
#include <array>

#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The points in the order in which they are taken into use. Each adds more rounding error than the one before.
constexpr std::array<MinimalFilter::Point, 10> points{
    {{1, 0}, {0, 1}, {1, 1}, {-1, 1}, {2, 1}, {-1, 2}, {1, 2}, {-2, 1}, {3, 2}, {-2, 3}}};
/// The errors of several axes multiply.
constexpr std::int64_t most_points_on_several_axes = 8;

constexpr std::array<std::int64_t, 3> tile_sizes{4, 2, 6};

/// For each size of a tile, and for as many taps as the points allow.
const std::vector<MinimalFilter>& all_tables() {
  static const auto all = [] {
    std::vector<MinimalFilter> tables;
    for (const std::int64_t tile : tile_sizes) {
      for (std::size_t count = tile + 2; count <= points.size(); ++count)
        tables.emplace_back(std::span(points).first(count), tile);
    }
    return tables;
  }();
  return all;
}

ValueId as_matrix(Builder& b, const std::vector<Ints>& rows) {
  Ints entries;
  for (const Ints& row : rows) entries.insert(entries.end(), row.begin(), row.end());
  return b.constant(Tensor::of(DataType::f32, {std::ssize(rows), std::ssize(rows[0])}, entries));
}

/// How one spatial axis is computed. A long kernel is cut into groups of taps, which join the channels. An axis that
/// is not tiled has tiles of one place, and a group for each tap.
struct Axis {
  std::int64_t kernel, stride, dilation;
  std::int64_t tile = 1, taps = 1, groups = kernel;

  const MinimalFilter& tables() const {
    const auto fits = [&](const MinimalFilter& each) { return each.tile() == tile && each.taps() == taps; };
    return all_tables().at(std::ranges::find_if(all_tables(), fits) - all_tables().begin());
  }
  std::int64_t points() const { return tile + taps - 1; }
  /// How far apart the places of a tile are. That many tiles interleave.
  std::int64_t gap() const { return tile > 1 ? dilation : 1; }
  std::int64_t block() const { return tile * gap(); }
};

/// Nothing if no axis can have tiles of this size.
std::optional<std::vector<Axis>> axes_of(const Graph& graph, const Layer& conv, std::int64_t tile) {
  const Filter filter = filter_of(graph, conv);
  std::vector<Axis> axes;
  for (const std::int64_t kernel : kernel_of(graph, conv.weight)) {
    axes.push_back(
        {kernel, filter.attributes.ints("strides")[axes.size()], filter.attributes.ints("dilations")[axes.size()]});
  }
  const auto can_be_tiled = [](const Axis& axis) { return axis.kernel >= 3 && axis.stride == 1; };
  const auto tiled = std::ranges::count_if(axes, can_be_tiled);
  // Small tiles save too little along one axis, and large ones are too inaccurate along several.
  if (tiled == 0 || tile == (tiled == 1 ? 2 : 6)) return std::nullopt;
  const std::int64_t most_taps = (tiled == 1 ? std::ssize(points) : most_points_on_several_axes) + 1 - tile;
  for (Axis& axis : axes) {
    if (!can_be_tiled(axis)) continue;
    axis.tile = tile;
    axis.groups = (axis.kernel + most_taps - 1) / most_taps;
    axis.taps = (axis.kernel + axis.groups - 1) / axis.groups;
  }
  return axes;
}

class WinogradProducts {
 public:
  WinogradProducts(Builder& b, const Layer& conv, std::vector<Axis> axes)
      : b_(b), conv_(conv), axes_(std::move(axes)), count_(static_cast<int>(axes_.size())) {}

  ValueId build() {
    Ints to_last = iota(count_ + 2);
    std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
    const ValueId padded = pad_and_measure(b_.transpose(conv_.x, to_last));
    const ValueId weight = transformed_weight();
    const Shape matrices = b_.shape(weight);
    ValueId y = b_.op("Gather", {rows_of(padded), tile_indices(padded)});
    y = along_axes(y, &MinimalFilter::input);
    y = b_.op("MatMul", {b_.op("Reshape", {y}, {{"shape", Ints{matrices[0].size(), -1, matrices[1].size()}}}), weight});
    y = along_axes(y, &MinimalFilter::output);
    y = b_.op("Gather", {b_.op("Reshape", {y}, {{"shape", Ints{-1, matrices[2].size()}}}), result_indices()});
    return b_.transpose(b_.add(y, conv_.bias), inverse(to_last));
  }

 private:
  /// Pads so that the last tile is whole, and notes the extents of the result and the counts of tiles.
  ValueId pad_and_measure(ValueId x) {
    const Ints given = filter_of(b_.graph(), conv_).attributes.ints("pads");
    const int rank = count_ + 2;
    Ints pads(2 * static_cast<std::size_t>(rank)), extra;
    for (int i = 0; i < count_; ++i) {
      const Axis& axis = axes_[i];
      const Dim& places = b_.type(conv_.output).dim(i + 2);
      const std::int64_t overhang = axis.block() - 1 - (places.is_static() ? (places.size() - 1) % axis.block() : 0);
      extra.push_back(overhang + (axis.groups * axis.taps - axis.kernel) * axis.dilation);
      pads[i + 1] = given[i];
      pads[rank + i + 1] = given[count_ + i] + extra[i];
    }
    const ValueId padded = b_.pad(x, pads);
    batch_ = extent_of(b_, padded, 0);
    for (int i = 0; i < count_; ++i) {
      const Axis& axis = axes_[i];
      const std::int64_t unused = extra[i] + (axis.kernel - 1) * axis.dilation + 1 - axis.stride;
      const Extent places{b_.type(conv_.output).dim(i + 2),
                          over(b_, plus(b_, extent_of(b_, padded, i + 1).value, -unused), axis.stride)};
      places_.push_back(places);
      tiles_.push_back({(places.dim + axis.block() - 1).floor_divide(axis.block()) * axis.gap(),
                        times(b_, over(b_, plus(b_, places.value, axis.block() - 1), axis.block()), axis.gap())});
    }
    return padded;
  }

  ValueId rows_of(ValueId x) {
    return b_.op("Reshape", {x}, {{"shape", Ints{-1, b_.type(conv_.weight).dim(1).size()}}});
  }

  /// Every sum of an element of `outer` and one of the vector `inner`, along a new last axis.
  ValueId outer_sum(ValueId outer, ValueId inner) {
    if (outer == no_value) return inner;
    return at_load(b_, "Add", {b_.op("Unsqueeze", {outer}, {{"axes", Ints{b_.type(outer).rank()}}}), inner});
  }

  /// The same as a vector. Runtimes are slow to broadcast along a short axis, so one of extent 1 is avoided.
  ValueId flat_sum(ValueId outer, ValueId inner) {
    if (outer != no_value && b_.type(inner).dim(0) == 1) return b_.add(outer, inner);
    return b_.op("Reshape", {outer_sum(outer, inner)}, {{"shape", Ints{-1}}});
  }

  /// The rows of the padded input that the tiles read, as [point, batch, tile, group] over all axes.
  ValueId tile_indices(ValueId padded) {
    ValueId by_point = no_value, by_group = no_value, by_tile = range_to(b_, batch_);
    for (int i = 0; i < count_; ++i) {
      const Axis& axis = axes_[i];
      const ValueId width = extent_of(b_, padded, i + 1).value;
      const auto extend = [&](ValueId& rows, ValueId places) {
        rows = flat_sum(rows == no_value ? rows : b_.mul(rows, width), places);
      };
      const auto steps = [&](std::int64_t count, std::int64_t step) {
        return times(b_, b_.constant(Tensor::ints(iota(count))), step * axis.dilation);
      };
      const ValueId tile = range_to(b_, tiles_[i]);
      extend(by_point, steps(axis.points(), 1));
      extend(by_group, steps(axis.groups, axis.taps));
      extend(by_tile, axis.gap() == 1 ? times(b_, tile, axis.tile * axis.stride)
                                      : b_.add(tile, times(b_, over(b_, tile, axis.gap()), axis.block() - axis.gap())));
    }
    return outer_sum(by_point, b_.type(by_group).dim(0) == 1 ? by_tile : flat_sum(by_tile, by_group));
  }

  /// For each place of the result, its row among [place in the tile, batch, tile] over all axes.
  ValueId result_indices() {
    std::vector<ValueId> tile_steps(count_), terms(count_);
    ValueId step = b_.filled(1, batch_.value);
    for (int i = count_; i-- > 0;) step = b_.mul(tile_steps[i] = step, tiles_[i].value);
    ValueId rows = b_.mul(range_to(b_, batch_), step);
    step = b_.mul(step, batch_.value);
    for (int i = count_; i-- > 0;) {
      const Axis& axis = axes_[i];
      const ValueId place = range_to(b_, places_[i]), block = over(b_, place, axis.block());
      const ValueId in_block = b_.op("Sub", {place, times(b_, block, axis.block())});
      const ValueId in_tile = over(b_, in_block, axis.gap());
      const ValueId tile =
          axis.gap() == 1 ? block : b_.add(in_block, times(b_, b_.op("Sub", {block, in_tile}), axis.gap()));
      const ValueId of_tile = b_.mul(tile, tile_steps[i]);
      terms[i] = b_.add(b_.mul(in_tile, step), of_tile);
      step = times(b_, step, axis.tile);
    }
    for (const ValueId term : terms) rows = outer_sum(rows, term);
    return rows;
  }

  /// Multiplies each tiled axis, whose points lead in `x`, by one of its tables.
  ValueId along_axes(ValueId x, std::vector<Ints> MinimalFilter::* table) {
    std::int64_t done = 1;
    for (const Axis& axis : axes_) {
      if (axis.tile == 1) continue;
      x = b_.op("MatMul", {as_matrix(b_, axis.tables().*table),
                           b_.op("Reshape", {x}, {{"shape", Ints{done, axis.points(), -1}}})});
      done *= std::ssize(axis.tables().*table);
    }
    return x;
  }

  /// As [point, group and channel, filter].
  ValueId transformed_weight() {
    const Dim filters = b_.type(conv_.weight).dim(0);
    Shape grouped{filters, b_.type(conv_.weight).dim(1)};
    Ints zeros(2 * (axes_.size() + 2)), order(2 * axes_.size());
    ValueId transform = b_.filled(1, conv_.weight, {1, 1});
    for (int i = 0; i < count_; ++i) {
      const Axis& axis = axes_[i];
      zeros[count_ + 4 + i] = axis.groups * axis.taps - axis.kernel;
      order[count_ + i] = std::ssize(grouped);
      order[i] = std::ssize(grouped) + 1;
      grouped.insert(grouped.end(), {axis.groups, axis.taps});
      if (axis.tile == 1) continue;
      const ValueId divisors = b_.constant(Tensor::of(DataType::f32, {axis.points(), 1}, axis.tables().divisors));
      const ValueId own = b_.op("Div", {as_matrix(b_, axis.tables().filter), divisors});
      const Shape outer = b_.shape(transform);
      transform = b_.reshape(
          b_.mul(b_.reshape(transform, {outer[0], 1, outer[1], 1}), b_.reshape(own, {axis.points(), 1, axis.taps})),
          {outer[0] * axis.points(), outer[1] * axis.taps});
    }
    order.insert(order.end(), {1, 0});
    const Dim taps = b_.type(transform).dim(1);
    const Dim depth = product(grouped).floor_divide((taps * filters).size());
    const ValueId by_tap = b_.transpose(b_.reshape(b_.pad(conv_.weight, zeros), grouped), order);
    return b_.reshape(at_load(b_, "MatMul", {transform, b_.reshape(by_tap, {taps, depth * filters})}),
                      {b_.type(transform).dim(0), depth, filters});
  }

  Builder& b_;
  const Layer& conv_;
  std::vector<Axis> axes_;
  int count_;
  Extent batch_{};
  std::vector<Extent> places_, tiles_;
};

void match_winograd_products(const Graph& graph, NodeId root, Sites& sites) {
  const auto conv = layer_at(graph, root);
  if (!conv || filter_of(graph, *conv).groups() != 1 || graph[conv->x].type.dtype != DataType::f32) return;
  const Type& weight = graph[conv->weight].type;
  if (weight.dim(0) == 1 || weight.dim(1) == 1) return;
  for (const std::int64_t tile : tile_sizes) {
    const auto axes = axes_of(graph, *conv, tile);
    if (!axes) continue;
    sites.push_back(
        {{root},
         [=, layer = *conv](Builder& b) { b.replace(layer.output, WinogradProducts(b, layer, *axes).build()); },
         "tiles of " + std::to_string(tile)});
  }
}

void sample_winograd_products(Sketch& s) {
  const auto count = s.pick<std::size_t>({1, 1, 1, 1, 2, 2, 2, 3});
  Ints kernel = s.between(1, count == 1 ? 12 : count == 2 ? 4 : 3, count), dims{s.between(1, 2), 2};
  if (count == 2 && s.one_in(6)) kernel[s.between(0, 1)] = s.between(5, 7);
  Ints strides(count), dilations(count);
  for (std::size_t i = 0; i < count; ++i) {
    strides[i] = s.one_in(6) ? 2 : 1;
    dilations[i] = count < 3 && s.one_in(3) ? s.between(2, 3) : 1;
    dims.push_back((kernel[i] - 1) * dilations[i] + s.between(0, count == 1 ? 14 : count == 2 ? 4 : 1));
    dims.back() = std::max<std::int64_t>(dims.back(), 1);
  }
  s.output(sample_conv(s, s.data(dims), s.between(2, 3), kernel,
                       {{"group", s.one_in(12) ? 2 : 1},
                        {"strides", strides},
                        {"dilations", dilations},
                        {"pads", s.between(0, count < 3 ? 2 : 1, 2 * count)}}));
}

}  // namespace

Rules winograd_as_products_rules() {
  Rule rule = make_rule(
      "winograd-as-products", Phase::tuned, Domain::reals, {"Conv"}, match_winograd_products, sample_winograd_products,
      "Computes a convolution by Winograd's method as matrix products, which needs fewer multiplications "
      "but larger weights.");
  rule.transforms = all_tables();
  return {rule};
}

}  // namespace equigraph
