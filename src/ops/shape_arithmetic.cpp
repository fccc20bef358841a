#include "ops/shape_arithmetic.h"

#include <algorithm>
#include <utility>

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
  if (op == "Div") return x[0].divide_exactly(x[1]);
  if (op == "Where" && x[0].is_static()) return x[0] != 0 ? x[1] : x[2];
  if (op == "Equal" && x[0] == x[1]) return 1;
  if (op == "Equal" && (is_never_negative(x[0] - x[1] - 1) || is_never_negative(x[1] - x[0] - 1))) return 0;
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

/// The shape of `x[:, :n]`, for a computed `n`.
std::optional<Shape> prefix_shape(const Graph& graph, const Node& node) {
  const auto starts = list_of(graph, node.input(1)), ends = list_of(graph, node.input(2)),
             axes = list_of(graph, node.input(3));
  const bool unit_step = node.input(4) == no_value || list_of(graph, node.input(4)) == Shape{1};
  if (starts != Shape{0} || !unit_step || !ends || ends->size() != 1 || !axes || axes->size() != 1) return std::nullopt;
  if (!is_never_negative(ends->front()) || !is_static(*axes)) return std::nullopt;
  Shape shape = graph[node.input()].type.shape;
  Dim& extent = shape[normal_axis(axes->front().size(), static_cast<int>(shape.size()))];
  if (extent != ends->front() && !extent.is_static()) return std::nullopt;
  if (extent.is_static()) extent = at_most(ends->front(), extent.size());
  return shape;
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
  if (const auto exact = total.divide_exactly(given)) {
    target[*inferred] = *exact;
  } else if (given.is_static()) {
    require(!total.is_static(), "the elements do not fill the target shape");
    target[*inferred] = total.floor_divide(given.size());
  } else {
    target[*inferred] = Dim::formula("(" + total.text() + ")/(" + given.text() + ")", {total, given}, [](auto sizes) {
      return sizes[1] > 0 ? std::optional(sizes[0] / sizes[1]) : std::nullopt;
    });
  }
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
  return reshape_target(from.shape, reshaped(from.shape, contents, flag(node, "allowzero")));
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
  const bool is_narrow = type.dtype == DataType::i32 && (node.is("Cast") || node.op->kind != OpKind::elementwise);
  if (type.dtype != DataType::i64 && !is_narrow && !node.is("Equal")) return std::nullopt;
  const std::int64_t count = product(type.shape).size();
  std::vector<Shape> lists;
  for (const ValueId input : node.inputs) {
    auto list = list_of(graph, input);
    const auto is_wide = [](const Dim& dim) { return dim.is_static() && dim.size() != static_cast<int>(dim.size()); };
    if (!list || (is_narrow && std::ranges::any_of(*list, is_wide))) return std::nullopt;
    lists.push_back(std::move(*list));
  }
  if (node.op->kind == OpKind::reshape || node.is("Cast") || node.is("Identity")) return lists[0];
  if (node.op->kind == OpKind::elementwise) return elementwise_contents(node, lists, count);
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
  if (!second || !holds_plain_sizes(*second)) return std::nullopt;
  const Shape& from = graph[node.input()].type.shape;
  if (node.op_type == "Reshape") return reshaped(from, *second, flag(node, "allowzero"));
  if (node.op_type == "Expand") return broadcast_shapes(from, *second);
  if (node.op_type == "Slice") return prefix_shape(graph, node);
  if (node.op_type == "Range" && first && first->size() == 1 && second->size() == 1 &&
      list_of(graph, node.input(2)) == Shape{1}) {
    const Dim count = second->front() - first->front();
    if (is_never_negative(count)) return Shape{count};
  }
  return std::nullopt;
}

}  // namespace equigraph
