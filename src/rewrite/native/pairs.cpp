// Two nodes in a row, as one.

#include <algorithm>
#include <cmath>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

/// The known node that computes the root's first operand for the root alone, or null.
const Node* private_source(const Graph& graph, NodeId root) {
  const ValueId x = graph[root].input();
  const NodeId id = x == no_value ? no_node : graph[x].producer;
  return id != no_node && graph[id].op && graph.sole_reader(x) == root ? &graph[id] : nullptr;
}

/// The site that puts one node on `x` in the place of the root and of the node that computes `middle`.
Site as_one(const Graph& graph, NodeId root, ValueId middle, const std::string& op, ValueId x,
            const Attributes& attributes) {
  return {{root, graph[middle].producer},
          [=](Builder& b) { b.replace(b.graph()[root].output(), b.op(op, {x}, attributes)); }};
}

void match_slices(const Graph& graph, NodeId root, Sites& sites) {
  const Node &outer = graph[root], *inner = private_source(graph, root);
  if (!outer.op || !inner || !inner->is("Slice")) return;
  Ints axes = inner->attributes.ints("axes"), starts = inner->attributes.ints("starts"),
       ends = inner->attributes.ints("ends"), steps = inner->attributes.ints("steps");
  for (std::size_t i = 0; i < outer.attributes.ints("axes").size(); ++i) {
    const auto own = [&](std::string_view name) { return outer.attributes.ints(name)[i]; };
    const std::size_t at = std::ranges::find(axes, own("axes")) - axes.begin();
    if (at == axes.size()) {
      axes.push_back(own("axes"));
      starts.push_back(own("starts"));
      ends.push_back(own("ends"));
      steps.push_back(own("steps"));
      continue;
    }
    // On a static axis the bounds are clamped, and count from the front.
    const Dim &extent = graph[inner->input()].type.dim(axes[at]), &count = graph[outer.output()].type.dim(axes[at]);
    if (!extent.is_static() || count == 0 || steps[at] < 0 || own("steps") < 0) return;
    starts[at] += own("starts") * steps[at];
    steps[at] = count == 1 ? 1 : steps[at] * own("steps");
    ends[at] = starts[at] + (count.size() - 1) * steps[at] + 1;
  }
  sites.push_back(as_one(graph, root, outer.input(), "Slice", inner->input(),
                         {{"axes", axes}, {"starts", starts}, {"ends", ends}, {"steps", steps}}));
}

void sample_slices(Sketch& s) {
  ValueId x = s.data(s.between(2, 6, s.between(1, 3)));
  for (int count = 0; count < 2; ++count) {
    const std::int64_t step = s.pick({1, 1, 2, 3, -1});
    x = s.op("Slice", {x},
             {{"axes", s.between(0, s.type(x).rank() - 1, 1)},
              {"starts", Ints{step > 0 ? s.pick({0, 1, 2, -3}) : -1}},
              {"ends", Ints{step > 0 ? s.pick({9, 9, 3, -1}) : 0}},
              {"steps", Ints{step}}});
  }
  s.output(x);
}

/// A node that keeps `x` between two numbers.
struct Clamp {
  ValueId x;
  double low = -INFINITY, high = INFINITY;
};

std::optional<Clamp> clamp_of(const Graph& graph, NodeId id) {
  if (id == no_node || !graph[id].op || !is_float(graph[graph[id].output()].type.dtype)) return std::nullopt;
  const Node& node = graph[id];
  Clamp clamp{node.input()};
  if (node.is("Relu")) {
    clamp.low = 0;
  } else if (node.is("Clip")) {
    if (node.attributes.contains("min")) clamp.low = node.attributes.real("min");
    if (node.attributes.contains("max")) clamp.high = node.attributes.real("max");
  } else {
    const auto operands = node.is("Max") || node.is("Min") ? with_constant(graph, node) : std::nullopt;
    const auto bound = operands ? uniform_value(graph[operands->constant]) : std::nullopt;
    if (!operands || !bound || graph[operands->data].type != graph[node.output()].type) return std::nullopt;
    clamp.x = operands->data;
    (node.is("Max") ? clamp.low : clamp.high) = *bound;
  }
  return clamp.low <= clamp.high ? std::optional(clamp) : std::nullopt;
}

/// Relu, Clip, and Max or Min with a number. Both bounds must be finite, since a Clip takes infinities to the largest
/// float where it has none.
void match_clamps(const Graph& graph, NodeId root, Sites& sites) {
  const auto outer = clamp_of(graph, root);
  const auto inner = outer ? clamp_of(graph, graph[outer->x].producer) : std::nullopt;
  if (!outer || !inner || graph.sole_reader(outer->x) != root) return;
  const double low = std::clamp(inner->low, outer->low, outer->high),
               high = std::clamp(inner->high, outer->low, outer->high);
  if (!std::isfinite(low) || !std::isfinite(high) || graph[inner->x].type.dtype == DataType::f64) return;
  sites.push_back(as_one(graph, root, outer->x, "Clip", inner->x,
                         {{"min", static_cast<float>(low)}, {"max", static_cast<float>(high)}}));
}

void sample_clamps(Sketch& s) {
  ValueId x = sample_rows(s, s.between(1, 3));
  const auto bound = [&] { return static_cast<float>(s.between(-2, 3)); };
  for (int count = 0; count < 2; ++count) {
    switch (s.between(0, 3)) {
      case 0: x = s.op("Relu", {x}); break;
      case 1: x = s.op("Clip", {x}, {{"min", bound()}, {"max", bound()}}); break;
      default: x = s.op(s.pick({"Max", "Min"}), {x, s.one_in(5) ? s.weight({2, 1}) : s.filled(bound(), x)});
    }
  }
  s.output(x);
}

/// The binary digits that a type holds, beside its sign.
int digits_of(DataType dtype) {
  if (is_float(dtype)) return 1 - std::ilogb(precision_of(dtype).epsilon);
  return dtype == DataType::boolean ? 1 : bit_width(dtype) - (name_of(dtype).starts_with('u') ? 0 : 1);
}

/// Whether every value of the type `from` is one of `to`.
bool holds_all(DataType to, DataType from) {
  if (to == from) return true;
  if (is_float(from)) return is_float(to) && bit_width(to) > bit_width(from);
  const auto is_signed = [](DataType dtype) { return is_float(dtype) || name_of(dtype).starts_with('i'); };
  return digits_of(to) >= digits_of(from) && (is_signed(to) || !is_signed(from));
}

void match_casts(const Graph& graph, NodeId root, Sites& sites) {
  const Node* inner = graph[root].op ? graph.producer(graph[root].input(), "Cast") : nullptr;
  if (!inner) return;
  const DataType from = graph[inner->input()].type.dtype, middle = graph[inner->output()].type.dtype,
                 to = graph[graph[root].output()].type.dtype;
  // An integer that does not fit wraps, and a float that does not has no defined result.
  const bool changes_overflow = !is_float(from) && is_float(middle) && !is_float(to) && !holds_all(to, from);
  if (holds_all(middle, from) && !changes_overflow)
    sites.push_back(as_one(graph, root, inner->output(), "Cast", inner->input(), graph[root].attributes));
}

void sample_casts(Sketch& s) {
  using enum DataType;
  ValueId x = sample_rows(s, s.between(1, 3));
  const DataType own = s.type(x).dtype;
  for (const DataType to : {s.pick({f64, f64, f32, f16, i32, i8}), s.pick({own, own, f32, f64, i32})})
    x = s.op("Cast", {x}, {{"to", static_cast<std::int64_t>(to)}});
  s.output(x);
}

/// A reshape that only puts back the reduced axes, or drops them.
void match_reduction_and_reshape(const Graph& graph, NodeId root, Sites& sites) {
  const Node* reduction = is_reshape(graph, root) ? private_source(graph, root) : nullptr;
  if (!reduction || !reduction->attributes.contains("keepdims") || !reduction->op_type.starts_with("Reduce")) return;
  const Attributes flipped =
      reduction->attributes.with("keepdims", reduction->attributes.integer("keepdims") == 0 ? 1 : 0);
  const Call call = make_call(*reduction->op, {graph[reduction->input()].type}, flipped, {graph.opset()});
  if (call.results[0] == graph[graph[root].output()].type)
    sites.push_back(as_one(graph, root, reduction->output(), reduction->op_type, reduction->input(), flipped));
}

void sample_reduction_and_reshape(Sketch& s) {
  const ValueId x = s.data(s.between(1, 3, s.between(1, 4)));
  const auto axes = [&] { return s.between(0, s.type(x).rank() - 1, 1); };
  const Ints reduced = axes();
  const bool keeps = s.one_in(2);
  const ValueId y =
      s.op(s.pick({"ReduceSum", "ReduceMax", "ReduceMean"}), {x}, {{"axes", reduced}, {"keepdims", keeps ? 1 : 0}});
  s.output(s.op(keeps ? "Squeeze" : "Unsqueeze", {y}, {{"axes", s.one_in(4) ? axes() : reduced}}));
}

void match_padded_pool(const Graph& graph, NodeId root, Sites& sites) {
  const Node &pool = graph[root], *pad = private_source(graph, root);
  if (!pool.op || !pad || pool.attributes.integer("ceil_mode") != 0) return;
  const bool skips_own_pads =
      pool.attributes.integer("count_include_pad") == 0 && std::ranges::max(pool.attributes.ints("pads")) > 0;
  const auto pads = skips_own_pads ? std::nullopt : pads_with(*pad, pool);
  if (!pads) return;
  sites.push_back(as_one(graph, root, pool.input(), "AveragePool", pad->input(),
                         pool.attributes.with("pads", *pads).with("count_include_pad", 1)));
}

void sample_padded_pool(Sketch& s) {
  const ValueId x = sample_image(s, s.between(1, 2));
  const std::size_t rank = s.shape(x).size();
  Ints pads = s.between(0, 1, 2 * rank);
  if (!s.one_in(5)) pads[0] = pads[1] = pads[rank] = pads[rank + 1] = 0;
  s.output(s.op("AveragePool", {s.op("Pad", {x}, {{"pads", pads}, {"value", s.pick({0.0F, 0.0F, 0.0F, 1.0F})}})},
                {{"kernel_shape", s.between(2, 3, rank - 2)},
                 {"strides", s.between(1, 2, rank - 2)},
                 {"pads", s.between(0, s.between(0, 1), 2 * rank - 4)},
                 {"count_include_pad", s.between(0, 1)}}));
}

/// An Expand all of whose readers would broadcast its operand by themselves.
void match_expand(const Graph& graph, NodeId root, Sites& sites) {
  const Node& expand = graph[root];
  if (expand.input() == no_value || expand.outputs.size() != 1 || expand.output() == no_value) return;
  const ValueId small = expand.input(), large = expand.output();
  const auto broadcasts = [&](Use use) {
    if (use.node == no_node || !graph[use.node].op || graph[use.node].op->kind != OpKind::elementwise) return false;
    Shape shape;
    for (const ValueId input : graph[use.node].inputs)
      shape = broadcast_shapes(shape, graph[input == large ? small : input].type.shape);
    return shape == graph[graph[use.node].output()].type.shape;
  };
  if (!graph[small].type.is_known() || graph[large].uses.empty() || !std::ranges::all_of(graph[large].uses, broadcasts))
    return;
  const std::vector<NodeId> readers = graph.sorted(graph.readers(large));
  sites.push_back({rooted(root, readers), [=](Builder& b) {
                     for (const NodeId id : readers) {
                       std::vector<ValueId> inputs = b.graph()[id].inputs;
                       std::ranges::replace(inputs, large, small);
                       b.replace_everywhere(b.graph()[id].output(), b.like(b.graph()[id], inputs));
                     }
                   }});
}

void sample_expand(Sketch& s) {
  const Ints dims = s.between(1, 3, s.between(1, 4));
  const auto narrowed = [&](int odds) {
    Ints own(dims.begin() + (s.one_in(odds) ? 1 : 0), dims.end());
    for (std::int64_t& extent : own) extent = s.one_in(odds) ? 1 : extent;
    return own;
  };
  const ValueId large = s.op("Expand", {s.data(narrowed(2))}, {{"shape", dims}});
  ValueId y = s.data(narrowed(6));
  for (std::int64_t count = s.between(1, 2); count > 0; --count)
    y = s.op(s.pick({"Add", "Sub", "Mul"}), s.one_in(2) ? std::vector{large, y} : std::vector{y, large});
  s.output(y);
}

}  // namespace

Rules pair_rules() {
  return {
      {"merge-slices", Phase::late, Domain::any, {"Slice"}, match_slices, sample_slices},
      {"merge-clamps", Phase::late, Domain::any, {"Relu", "Clip", "Max", "Min"}, match_clamps, sample_clamps},
      {"merge-casts", Phase::late, Domain::any, {"Cast"}, match_casts, sample_casts},
      {"fold-reshape-into-reduction",
       Phase::late,
       Domain::any,
       {"Reshape", "Flatten", "Squeeze", "Unsqueeze"},
       match_reduction_and_reshape,
       sample_reduction_and_reshape},
      {"fold-pad-into-pool", Phase::late, Domain::any, {"AveragePool"}, match_padded_pool, sample_padded_pool},
      {"remove-expand", Phase::late, Domain::any, {"Expand"}, match_expand, sample_expand},
  };
}

}  // namespace equigraph
