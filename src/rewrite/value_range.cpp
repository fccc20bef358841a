#include "rewrite/value_range.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"

namespace equigraph {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

ValueRange hull(ValueRange a, ValueRange b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
bool is_unknown(ValueRange range) { return range.low == -unbounded && range.high == unbounded; }
ValueRange truth(bool surely, bool maybe) { return {surely ? 1.0 : 0.0, maybe ? 1.0 : 0.0}; }

ValueRange range_of_elements(const Tensor& tensor, bool first_column, bool without_infinities) {
  std::vector<double> values = tensor.values<double>();
  if (without_infinities) std::ranges::replace_if(values, [](double value) { return std::isinf(value); }, 0);
  const std::size_t step = first_column && !tensor.dims().empty() ? tensor.dims().back() : 1;
  ValueRange range{unbounded, -unbounded};
  for (std::size_t at = 0; at < values.size(); at += step) {
    if (std::isnan(values[at])) return {};
    range = hull(range, {values[at], values[at]});
  }
  return values.empty() ? ValueRange{} : range;
}

/// What the type makes of exact results. Small whole numbers are exact in every type.
ValueRange rounded(ValueRange exact, DataType dtype) {
  if (std::isnan(exact.low) || std::isnan(exact.high)) return {};
  if (!is_float(dtype)) {
    const auto fits = [](double bound) { return std::isinf(bound) || std::abs(bound) <= INT32_MAX; };
    const bool is_wide = dtype == DataType::i32 || dtype == DataType::i64;
    return is_wide && fits(exact.low) && fits(exact.high) ? exact : ValueRange{};
  }
  const Precision precision = precision_of(dtype);
  const auto bound = [&](double value, double outward) {
    if (value == std::round(value) && std::abs(value) <= 256) return value;
    if (std::abs(value) >= precision.largest * (1 + precision.epsilon / 4)) return value * unbounded;
    const double margin = std::max(std::abs(value) * precision.epsilon, precision.least_normal);
    return std::clamp(value + outward * margin, -precision.largest, precision.largest);
  };
  return {bound(exact.low, -1), bound(exact.high, 1)};
}

ValueRange multiplied(ValueRange a, ValueRange b) {
  const std::array corners{a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  const bool may_be_nan = std::ranges::any_of(corners, [](double corner) { return !std::isfinite(corner); });
  return may_be_nan ? ValueRange{} : ValueRange{std::ranges::min(corners), std::ranges::max(corners)};
}

ValueRange converted(ValueRange x, DataType from, DataType to) {
  if (to == DataType::boolean) return truth(x.low > 0 || x.high < 0, !x.is(0));
  if (from == DataType::boolean) return x;
  return is_float(from) && !is_float(to) ? ValueRange{} : rounded(x, to);
}

class RangeFinder {
 public:
  RangeFinder(const Graph& graph, RangeQuery query) : graph_(graph), query_(query) {}

  ValueRange operator()(ValueId id, bool first_column) {
    constexpr std::size_t most_values = 200;
    const auto [entry, is_new] = found_.try_emplace({id, first_column});
    if (is_new && found_.size() <= most_values) entry->second = find(graph_[id], first_column);
    if (graph_[id].type.dtype == DataType::boolean && is_unknown(entry->second)) entry->second = {0, 1};
    return entry->second;
  }

 private:
  ValueRange find(const Value& value, bool first_column) {
    constexpr std::int64_t most_bytes = 16 << 20;
    if (!value.type.is_known() || !is_computable(value.type.dtype)) return {};
    if (value.constant)
      return value.type.bytes() > most_bytes
                 ? ValueRange{}
                 : range_of_elements(evaluate(*value.constant), first_column, query_.without_infinities);
    if (value.contents) {
      const auto is_size = [](const Dim& dim) {
        return std::ranges::all_of(dim.terms(), [](const auto& term) { return term.second > 0; });
      };
      return std::ranges::all_of(*value.contents, is_size) ? ValueRange{0, unbounded} : ValueRange{};
    }
    if (value.producer == no_node)
      return query_.as_flags && !is_float(value.type.dtype) ? ValueRange{0, 1} : ValueRange{};
    const Node& node = graph_[value.producer];
    if (!node.domain.empty() || node.input() == no_value) return {};
    if (node.op && node.op->kind == OpKind::elementwise) return computed(node, value.type.dtype, first_column);
    if (copies(node)) return (*this)(node.input(), first_column && keeps_first_column(node, value.type));
    return generated(node, first_column);
  }

  /// Whether every element of the result is one of the first operand's.
  static bool copies(const Node& node) {
    if (node.op_type == "Resize") {
      const auto *mode = node.attributes.get_if<std::string>("mode"),
                 *places = node.attributes.get_if<std::string>("coordinate_transformation_mode");
      return (!mode || *mode == "nearest") && (!places || *places != "tf_crop_and_resize");
    }
    const Op* op = find_op(node.op_type);
    return only_moves(op) && op->facts.magnitude == MagnitudeLaw::copy;
  }

  bool keeps_first_column(const Node& node, const Type& result) const {
    const Type& from = graph_[node.input()].type;
    if (node.op_type == "Expand") return true;
    if (!from.has_shape || from.rank() == 0 || result.rank() == 0) return false;
    if (node.op_type == "Slice") {
      const Ints* stated = node.attributes.get_if<Ints>("starts");
      const auto starts = stated                      ? *stated
                          : node.input(1) == no_value ? std::nullopt
                                                      : known_ints(graph_[node.input(1)]);
      return starts && std::ranges::count(*starts, 0) == std::ssize(*starts);
    }
    const Op* op = find_op(node.op_type);
    return op && op->kind == OpKind::reshape && from.dim(-1) == result.dim(-1);
  }

  ValueRange generated(const Node& node, bool first_column) {
    if (node.op_type == "ConstantOfShape") {
      const auto* fill = node.attributes.get_if<Tensor>("value");
      return fill ? range_of_elements(*fill, false, query_.without_infinities) : ValueRange{0, 0};
    }
    if (node.op_type == "Range" && node.inputs.size() == 3 && (*this)(node.input(2), false).low > 0) {
      const ValueRange start = (*this)(node.input(), false);
      return first_column ? start : ValueRange{start.low, unbounded};
    }
    if (node.op_type != "Trilu") return {};
    const auto* upper = node.attributes.get_if<std::int64_t>("upper");
    const bool is_above = (!upper || *upper != 0) && node.input(1) != no_value && (*this)(node.input(1), false).low > 0;
    return first_column && is_above ? ValueRange{0, 0} : hull((*this)(node.input(), first_column), {0, 0});
  }

  ValueRange computed(const Node& node, DataType dtype, bool first_column) {
    // A comparison says what the integers may be, so it is never decided by taking them for flags.
    const bool must_be_sure = query_.as_flags && dtype == DataType::boolean;
    const auto operand = [&](std::size_t slot) {
      return must_be_sure ? range_of(graph_, node.inputs[slot], {.first_column = first_column})
                          : (*this)(node.inputs[slot], first_column);
    };
    if (node.is("Cast")) return converted(operand(0), graph_[node.input()].type.dtype, dtype);
    if (node.is("Not")) return {1 - operand(0).high, 1 - operand(0).low};
    if (node.is("Where"))
      return operand(0).is(1) ? operand(1) : operand(0).is(0) ? operand(2) : hull(operand(1), operand(2));
    if (node.inputs.size() != 2) return {};
    // A layer's result is found unknown at once, and its bias is then never read.
    if (is_unknown(operand(graph_[node.input()].constant ? 1 : 0))) return {};
    ValueRange a = operand(0), b = operand(1);
    if (is_unknown(a) || is_unknown(b)) return {};
    if (node.is("Add")) return rounded({a.low + b.low, a.high + b.high}, dtype);
    if (node.is("Sub")) return rounded({a.low - b.high, a.high - b.low}, dtype);
    if (node.is("Mul")) return rounded(multiplied(a, b), dtype);
    if (node.is("And")) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (node.is("Or")) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (node.is("Equal")) return truth(a.is(b.low) && b.is(a.low), a.low <= b.high && b.low <= a.high);
    if (node.is("Greater") || node.is("GreaterOrEqual")) std::swap(a, b);
    if (node.is("Less") || node.is("Greater")) return truth(a.high < b.low, a.low < b.high);
    if (node.is("LessOrEqual") || node.is("GreaterOrEqual")) return truth(a.high <= b.low, a.low <= b.high);
    return {};
  }

  const Graph& graph_;
  RangeQuery query_;
  std::map<std::pair<ValueId, bool>, ValueRange> found_;
};

}  // namespace

ValueRange range_of(const Graph& graph, ValueId value, RangeQuery query) {
  return RangeFinder(graph, query)(value, query.first_column);
}

}  // namespace equigraph
