#include "rewrite/conditioning.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ir/precision.h"
#include "ops/op.h"
#include "rewrite/magnitude.h"

namespace equigraph {
namespace {

using Constants = std::set<const Constant*>;

/// The size of an offset whose rounding error nears the default tolerance, for values of size 1.
double offset_limit(DataType dtype) { return dtype == DataType::f64 ? 0x1p23 : is_half(dtype) ? 16 : 1024; }

/// A constant operand of floats.
struct Operand {
  const Constant* constant;
  OperandRole role;
  NodeId node;
  /// For an offset, the value from outside the edit that it is added to, if nothing rounds on the way. Such a sum is
  /// exact where it cancels. Otherwise `no_value`.
  ValueId exact_source = no_value;
};

bool is_scale(const Operand& operand) {
  return operand.role == OperandRole::factor || operand.role == OperandRole::divisor;
}
bool is_sum(const Node& node) { return node.op && node.op->facts.magnitude == MagnitudeLaw::sum; }

std::vector<Operand> operands_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  const std::set<NodeId> inside(nodes.begin(), nodes.end());
  const auto exact_source = [&](ValueId value) {
    while (inside.contains(graph[value].producer) && only_moves(graph[graph[value].producer].op))
      value = graph[graph[value].producer].input();
    return inside.contains(graph[value].producer) ? no_value : value;
  };
  std::vector<Operand> operands;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const ValueId input = node.inputs[slot];
      if (input == no_value || !graph[input].constant || !is_float(graph[input].type.dtype)) continue;
      Operand& operand = operands.emplace_back(Operand{graph[input].constant.get(), operand_role(node, slot), id});
      if (is_sum(node)) operand.exact_source = exact_source(node.inputs[1 - slot]);
      if (node.is("BatchNormalization") && slot == 3) operand.exact_source = exact_source(node.input());
    }
  }
  return operands;
}

class Conditioning {
 public:
  Conditioning(const Graph& graph, const Graph::Changes& changes)
      : graph_(graph),
        changes_(changes),
        before_(operands_of(graph, changes.removed)),
        after_(operands_of(graph, changes.added)) {
    for (const Operand& operand : before_) former_.insert(operand.constant);
    for (const Operand& operand : after_) trace(*operand.constant, operand, false);
  }

  bool keeps_digits() {
    const auto keeps = [&](const Operand& operand) {
      return operand.role != OperandRole::offset || keeps_offset(operand);
    };
    return std::ranges::all_of(before_, keeps);
  }

  bool keeps_range() {
    const auto moves_safely = [&](const Operand& operand) {
      return !is_scale(operand) || !mixed_.contains(operand.constant) || is_in_range(operand);
    };
    const auto is_safe = [&](const Operand& operand) {
      return !computed_.contains(operand.constant) || is_in_range(operand);
    };
    constexpr double headroom = 4;
    const auto is_float16 = [&](NodeId id) { return graph_[graph_[id].output()].type.dtype == DataType::f16; };
    return std::ranges::all_of(before_, moves_safely) && std::ranges::all_of(after_, is_safe) &&
           (std::ranges::none_of(changes_.added, is_float16) ||
            peak(changes_.added) <= headroom * peak(changes_.removed));
  }

 private:
  /// Notes which former constants a new operand holds as they were, and which went into arithmetic.
  void trace(const Constant& constant, const Operand& operand, bool is_mixed) {
    if (former_.contains(&constant)) {
      is_mixed ? void(mixed_.insert(&constant)) : void(copied_.emplace(&constant, operand.exact_source));
      return;
    }
    if (constant.tensor) return;
    if (!only_moves(constant.call.op)) {
      computed_.insert(operand.constant);
      is_mixed = true;
    }
    if (is_mixed && !traced_.insert(&constant).second) return;
    for (const ConstantPtr& each : constant.operands) trace(*each, operand, is_mixed);
  }

  double largest(const Operand& operand) { return magnitudes_(*operand.constant).largest; }

  bool keeps_offset(const Operand& offset) {
    // The original rounds what it adds any other offset to. Moving that one loses little more, unless it is a mask, or
    // there to round away a fraction.
    constexpr double allowance_when_rounded = 16;
    const double limit = offset_limit(offset.constant->type.dtype);
    if (offset.exact_source == no_value)
      return !mixed_.contains(offset.constant) || largest(offset) <= allowance_when_rounded * limit;
    if (copied_.contains({offset.constant, offset.exact_source})) return true;
    const double size = largest(offset);
    if (size > limit) return false;
    const auto is_swallowed = [&](const Operand& next) {
      const bool follows = std::ranges::count(graph_[next.node].inputs, graph_[offset.node].output()) > 0;
      return follows && is_sum(graph_[next.node]) && largest(next) > 0 && largest(next) * limit < size;
    };
    return std::ranges::none_of(before_, is_swallowed) && !offsets_grow(limit);
  }

  /// Whether a computed offset is over the limit, and is not merely a former one of that size.
  bool offsets_grow(double limit) {
    for (const Operand& operand : before_) {
      if (operand.role == OperandRole::offset) limit = std::max(limit, 2 * largest(operand));
    }
    return std::ranges::any_of(after_, [&](const Operand& operand) {
      constexpr double crest = 4;  // Where `largest` is only a bound, it is far too high.
      if (operand.role != OperandRole::offset || !computed_.contains(operand.constant)) return false;
      const Magnitude size = magnitudes_(*operand.constant);
      return (std::isfinite(size.smallest) ? size.largest : std::min(size.largest, crest * size.typical)) > limit;
    });
  }

  /// Types with a wide range keep half of their exponent free for the values that the constant multiplies.
  bool is_in_range(const Operand& operand) {
    const DataType dtype = operand.constant->type.dtype;
    const Precision precision = precision_of(dtype);
    const double high = dtype == DataType::f16 ? precision.largest : std::sqrt(precision.largest),
                 low = dtype == DataType::f16 ? precision.least_normal : std::sqrt(precision.least_normal);
    Magnitude size = magnitudes_(*operand.constant);
    if (!(size.largest <= high) && !std::isfinite(size.smallest)) size = measured(*operand.constant);
    if (!(size.largest <= high)) return false;
    if (operand.role == OperandRole::offset || size.largest == 0) return true;
    return size.largest >= low && (!is_scale(operand) || size.smallest >= precision.least_normal);
  }

  /// The typical size of the largest value among the nodes, if what they read from outside is of size 1.
  double peak(const std::vector<NodeId>& nodes) {
    constexpr Magnitude unit{1, 1};
    std::map<ValueId, Magnitude> sizes;
    double highest = 1;
    for (const NodeId id : graph_.sorted(nodes)) {
      const Node& node = graph_[id];
      if (!node.op) continue;
      std::vector<Magnitude> operands;
      for (const ValueId input : node.inputs) {
        const ConstantPtr& constant = graph_[input].constant;
        operands.push_back(constant ? magnitudes_(*constant) : sizes.try_emplace(input, unit).first->second);
      }
      const bool keeps_size = node.op->facts.magnitude == MagnitudeLaw::bounded;
      Magnitude size = magnitude_after(graph_.call(id), operands).value_or(keeps_size ? operands[0] : unit);
      if (node.is("BatchNormalization")) size = batch_norm_size(node, operands[0]);
      for (const ValueId output : node.outputs) sizes[output] = size;
      highest = std::max(highest, size.typical);
    }
    return highest;
  }

  /// An upper bound, so that a layer that takes the node in is not held to be larger than it.
  Magnitude batch_norm_size(const Node& node, const Magnitude& x) {
    const auto size = [&](int slot) {
      const ConstantPtr& constant = graph_[node.inputs[slot]].constant;
      return constant ? magnitudes_(*constant) : Magnitude{1, 1, 1};
    };
    const double least_variance = std::isfinite(size(4).smallest) ? size(4).smallest : 0;
    const double gain = size(1).largest / std::sqrt(least_variance + node.attributes.real("epsilon"));
    const double typical = (x.typical + size(3).typical) * gain + size(2).typical;
    return {typical, typical};
  }

  const Graph& graph_;
  const Graph::Changes& changes_;
  std::vector<Operand> before_, after_;
  Constants former_, traced_;
  Constants mixed_;                                       ///< Former constants that went into arithmetic.
  Constants computed_;                                    ///< New operands that come from arithmetic.
  std::set<std::pair<const Constant*, ValueId>> copied_;  ///< Former constants in new operands, with `exact_source`.
  Magnitudes magnitudes_;
};

}  // namespace

bool is_well_conditioned(const Graph& graph, const Graph::Changes& changes) {
  Conditioning conditioning(graph, changes);
  return conditioning.keeps_digits() && conditioning.keeps_range();
}

}  // namespace equigraph
