#include "ops/shape_arithmetic.h"

#include <algorithm>
#include <utility>

#include "ops/extent_formulas.h"
#include "ops/numeric.h"
#include "ops/op.h"

namespace equigraph {
namespace {

constexpr std::int64_t longest_list = 64;

std::optional<Shape> list_of(const Graph& graph, ValueId id) {
  if (id == no_value) return std::nullopt;
  const Value& value = graph[id];
  if (value.contents) return value.contents;
  if (value.type.rank() > 1 || value.type.bytes() > 8 * longest_list) return std::nullopt;
  const auto ints = known_ints(value);
  return ints ? std::optional(to_shape(*ints)) : std::nullopt;
}

bool is_never_negative(const Dim& dim) {
  return std::ranges::all_of(dim.terms(), [](const auto& term) { return term.second > 0; });
}

/// Whether no dynamic entry can be mistaken for a marker such as -1.
bool holds_plain_sizes(const Shape& list) {
  return std::ranges::all_of(list, [](const Dim& dim) { return dim.is_static() || is_never_negative(dim); });
}

/// A size is taken to fit, but not one that is scaled as in a hash, which is meant to wrap around.
bool fits_int32(const Dim& dim) {
  constexpr std::int64_t largest_factor = 1 << 20;
  if (dim.is_static()) return std::in_range<std::int32_t>(dim.size());
  return std::ranges::all_of(
      dim.terms(), [](const auto& term) { return -largest_factor <= term.second && term.second <= largest_factor; });
}

bool flag(const Node& node, std::string_view name) {
  const auto* value = node.attributes.get_if<std::int64_t>(name);
  return value && *value != 0;
}

Shape extents_of(const Shape& shape, const Attributes& attributes) {
  const auto rank = std::ssize(shape);
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const auto* given = attributes.get_if<std::int64_t>(name);
    return given ? std::clamp<std::int64_t>(*given < 0 ? *given + rank : *given, 0, rank) : fallback;
  };
  return {shape.begin() + bound("start", 0), shape.begin() + std::max(bound("start", 0), bound("end", rank))};
}

std::optional<Dim> combine(const std::string& op, const Shape& x) {
  if (op == "Add") return x[0] + x[1];
  if (op == "Sub") return x[0] - x[1];
  if (op == "Mul") return x[0] * x[1];
  if (op == "Neg") return x[0] * -1;
  if (op == "Div" && is_never_negative(x[0]) && x[1].is_static() && x[1].size() > 0)
    return x[0].floor_divide(x[1].size());
  if (op == "Div") return x[0].divide_exactly(x[1]);
  if (op == "Where" && x[0].is_static()) return x[0] != 0 ? x[1] : x[2];
  if (op == "Equal" && x[0] == x[1]) return 1;
  if (op == "Equal" && (is_never_negative(x[0] - x[1] - 1) || is_never_negative(x[1] - x[0] - 1))) return 0;
  if (op == "Equal" && x[1] == 0 && is_never_negative(x[0])) return Dim(1) - at_most(x[0], 1);
  return std::nullopt;
}

std::optional<Shape> elementwise_contents(const Node& node, const std::vector<Shape>& lists, std::size_t count) {
  Shape result;
  for (std::size_t i = 0; i < count; ++i) {
    Shape operands;
    for (const Shape& list : lists) operands.push_back(list[list.size() == 1 ? 0 : i]);
    const auto dim = combine(node.op_type, operands);
    if (!dim) return std::nullopt;
    result.push_back(*dim);
  }
  return result;
}

/// The shape of `x[:, m:n]`, for computed bounds.
std::optional<Shape> sliced_shape(const Graph& graph, const Node& node) {
  const auto starts = list_of(graph, node.input(1)), ends = list_of(graph, node.input(2)),
             axes = list_of(graph, node.input(3));
  if (!starts || !ends || !axes || !is_static(*axes) || starts->size() != axes->size() || ends->size() != axes->size())
    return std::nullopt;
  if (node.input(4) != no_value && list_of(graph, node.input(4)) != Shape(axes->size(), 1)) return std::nullopt;
  Shape shape = graph[node.input()].type.shape;
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const Dim &start = (*starts)[i], &end = (*ends)[i];
    const bool is_open = end.is_static() && end.size() >= INT32_MAX;
    Dim& extent = shape[normal_axis((*axes)[i].size(), static_cast<int>(shape.size()))];
    if (is_open && !start.is_static() && is_never_negative(start * -1)) {
      extent = at_most(Dim::unless_zero(start * -1, extent), extent);  // The last places, or all of them for `-0`.
      continue;
    }
    if (!is_never_negative(start) || !is_never_negative(end)) return std::nullopt;
    if (!is_open) extent = at_most(end, extent);
    if (start != 0) extent = excess_over(extent, start);
  }
  return shape;
}

/// The shape after a Pad of every axis by a list, in any mode, or after a Tile.
std::optional<Shape> grown_shape(const Node& node, Shape shape, const Shape& list) {
  const bool pads = node.op_type == "Pad";
  if (list.size() != (pads ? 2 : 1) * shape.size() || node.input(3) != no_value) return std::nullopt;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = pads ? shape[axis] + list[axis] + list[shape.size() + axis] : shape[axis] * list[axis];
  return shape;
}

/// Whether `part` is one of the extents that broadcast to `whole`, or several of them.
bool went_into(const Dim& part, const Dim& whole) { return broadcast(part, whole) == whole; }

/// A Reshape keeps the count of elements. So where its target differs from its operand in one dynamic extent, the two
/// are equal. So they are where it differs in several, if each of those went into the other by broadcasting.
Shape with_equal_extents(const Shape& from, const Shape& target) {
  Shape matched = target;
  int differing = 0, smaller = 0, larger = 0;
  for (std::size_t axis = 0; axis < std::min(from.size(), target.size()); ++axis) {
    if (from[axis].is_static() || target[axis].is_static() || from[axis] == target[axis]) continue;
    matched[axis] = from[axis];
    ++differing;
    smaller += went_into(target[axis], from[axis]) ? 1 : 0;
    larger += went_into(from[axis], target[axis]) ? 1 : 0;
  }
  const bool are_equal = differing == 1 || smaller == differing || larger == differing;
  return are_equal && product(matched) == product(from) ? matched : target;
}

/// Whether `other` is zero whenever `extent` is: it has every name of `extent`, a single product, as a factor.
bool vanishes_with(const Dim& other, const Dim& extent) {
  const Dim::Terms terms = extent.terms();
  if (terms.contains({})) return true;  // A positive number is added to it, so it is never zero.
  return other == extent || (terms.size() == 1 && (other * terms.begin()->second).divide_exactly(extent).has_value());
}

/// The shape that a Reshape gives for a computed target, in which an extent that comes out as zero means "copy".
Shape reshaped_by_contents(const Shape& from, Shape target, bool allow_zero) {
  if (std::ranges::count(target, Dim(-1)) == 0) {
    // With a copy in its place the elements would not add up, unless the target's other extents leave no doubt.
    const auto is_dynamic = [](const Dim& dim) { return !dim.is_static(); };
    target = with_equal_extents(from, reshaped(from, target, allow_zero));
    if (std::ranges::count_if(target, is_dynamic) != 1 || product(target) == product(from)) return target;
    Dim& lone = *std::ranges::find_if(target, is_dynamic);
    const Dim stated = std::exchange(lone, 1);
    lone = product(from).divide_exactly(product(target)).value_or(stated);
    return target;
  }
  for (std::size_t axis = 0; axis < std::min(from.size(), target.size()) && !allow_zero; ++axis) {
    Dim& extent = target[axis];
    if (extent.is_static() || vanishes_with(from[axis], extent)) continue;
    extent = Dim::unless_zero(extent, from[axis]);
  }
  return reshaped(from, std::move(target), allow_zero);
}

}  // namespace

Shape reshaped(const Shape& from, Shape target, bool allow_zero) {
  Shape rest = from;  // The extents that are not copied.
  std::optional<std::size_t> inferred;
  Dim given = 1;
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    if (target[axis] == 0 && !allow_zero) {
      require(axis < from.size(), "a zero in the target shape has no extent to copy");
      target[axis] = std::exchange(rest[axis], 1);
    } else if (target[axis] == -1) {
      require(!inferred, "the target shape has several -1");
      inferred = axis;
    } else {
      require(!target[axis].is_static() || target[axis].size() >= 0, "the target shape has a negative extent");
      given = given * target[axis];
    }
  }
  if (!inferred) {
    same_extent(product(from), product(target));
    return target;
  }
  const Dim total = product(rest);
  require(given != 0, "-1 is ambiguous in an empty shape");
  target[*inferred] = total.over(given);
  require(!target[*inferred].is_static() || target[*inferred] * given == total,
          "the elements do not fill the target shape");
  return target;
}

std::optional<Ints> reshape_target(const Shape& from, const Shape& to) {
  Ints target;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const bool copies = axis < from.size() && from[axis] == to[axis];
    if (to[axis] == 0 && !copies) return std::nullopt;
    target.push_back(to[axis].is_static() ? to[axis].size() : copies ? 0 : -1);
  }
  // Beside a copied extent, which may be 0, a -1 has no one value.
  const auto inferred = std::ranges::count(target, -1);
  if (inferred > 1 || (inferred == 1 && std::ranges::count(target, 0) > 0)) return std::nullopt;
  return target;
}

std::optional<Ints> constant_target(const Graph& graph, const Node& node, const Shape& contents) {
  const Type& from = graph[node.input()].type;
  if (!from.has_shape || !holds_plain_sizes(contents)) return std::nullopt;
  return reshape_target(from.shape, reshaped_by_contents(from.shape, contents, flag(node, "allowzero")));
}

std::optional<Shape> infer_contents(const Graph& graph, const Node& node, const Type& type) {
  if (!node.domain.empty() || node.input() == no_value) return std::nullopt;
  const Type& first = graph[node.input()].type;
  if (node.op_type == "Shape" && first.has_shape) return extents_of(first.shape, node.attributes);
  if (node.op_type == "Size" && first.has_shape) return Shape{product(first.shape)};
  if (!node.op || std::ranges::none_of(node.inputs, [&](ValueId id) { return graph[id].contents.has_value(); })) {
    return std::nullopt;
  }
  if (type.rank() > 1 || !is_static(type.shape) || product(type.shape).size() > longest_list) return std::nullopt;
  // TensorFlow computes its shapes in int32.
  const bool is_narrow = type.dtype == DataType::i32;
  if (type.dtype != DataType::i64 && !is_narrow && !node.is("Equal")) return std::nullopt;
  const std::int64_t count = product(type.shape).size();
  std::vector<Shape> lists;
  for (const ValueId input : node.inputs) {
    auto list = list_of(graph, input);
    if (!list || (is_narrow && !std::ranges::all_of(*list, fits_int32))) return std::nullopt;
    lists.push_back(std::move(*list));
  }
  if (node.op->kind == OpKind::reshape || node.is("Cast") || node.is("Identity")) return lists[0];
  if (node.op->kind == OpKind::elementwise) {
    const auto list = elementwise_contents(node, lists, count);
    return list && is_narrow && !std::ranges::all_of(*list, fits_int32) ? std::nullopt : list;
  }
  Shape result;
  if (node.is("Concat")) {
    for (const Shape& list : lists) result.insert(result.end(), list.begin(), list.end());
  } else if (node.is("Gather") && is_static(lists[1])) {
    for (const std::int64_t index : sizes(lists[1])) {
      result.push_back(lists[0][normal_axis(index, static_cast<int>(lists[0].size()))]);
    }
  } else if (node.is("Slice") && node.attributes.ints("axes").size() == 1) {
    for (std::int64_t i = 0; i < count; ++i) {
      result.push_back(lists[0][node.attributes.ints("starts")[0] + i * node.attributes.ints("steps")[0]]);
    }
  } else {
    return std::nullopt;
  }
  return result;
}

std::optional<Shape> infer_computed_shape(const Graph& graph, const Node& node) {
  if (!node.domain.empty() || node.input() == no_value || !graph[node.input()].type.has_shape) return std::nullopt;
  if (node.op_type == "ConstantOfShape") return list_of(graph, node.input());
  const auto first = list_of(graph, node.input(0)), second = list_of(graph, node.input(1));
  const Shape& from = graph[node.input()].type.shape;
  if (node.op_type == "Resize" && !node.attributes.contains("axes") &&
      !node.attributes.contains("keep_aspect_ratio_policy")) {
    const auto given = list_of(graph, node.input(3));
    return given && given->size() == from.size() ? given : std::nullopt;
  }
  if (second && (node.op_type == "Pad" || node.op_type == "Tile")) return grown_shape(node, from, *second);
  if (node.op_type == "Slice") return sliced_shape(graph, node);
  if (!second || (!holds_plain_sizes(*second) && node.op_type != "Range")) return std::nullopt;
  if (node.op_type == "Reshape") return reshaped_by_contents(from, *second, flag(node, "allowzero"));
  if (node.op_type == "Expand") return broadcast_shapes(from, *second);
  if (node.op_type == "Range" && first && first->size() == 1 && second->size() == 1 &&
      list_of(graph, node.input(2)) == Shape{1}) {
    const Dim count = second->front() - first->front();
    return Shape{is_never_negative(count) ? count : excess_over(second->front(), first->front())};
  }
  return std::nullopt;
}

}  // namespace equigraph
