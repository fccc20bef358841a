// Clean-ups of single nodes: those that do nothing, and those that have a plainer spelling.

#include <algorithm>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

Site bypass(NodeId root, ValueId source) {
  return {{root}, [=](Builder& b) { b.replace(b.graph()[root].output(), source); }};
}

bool keeps_order(const Graph& graph, const Node& node) {
  const auto is_unit = [](std::int64_t step) { return step == 1; };
  if (node.is("Transpose")) return std::ranges::is_sorted(node.attributes.ints("perm"));
  if (node.is("Slice")) return std::ranges::all_of(node.attributes.ints("steps"), is_unit);
  if (node.is("Gather")) {
    const auto indices = known_ints(graph[node.inputs[1]]);
    return indices && graph[node.inputs[1]].type.rank() == 1 && *indices == iota(std::ssize(*indices));
  }
  if (node.is("MaxPool") || node.is("AveragePool")) {
    return std::ranges::all_of(node.attributes.ints("kernel_shape"), is_unit) &&
           std::ranges::all_of(node.attributes.ints("strides"), is_unit);
  }
  return node.outputs.size() == 1 && (node.inputs.size() == 1 || !node.op || node.op->kind != OpKind::elementwise) &&
         !node.is("Concat");
}

/// A node that copies or rearranges does nothing if its result has its input's type and order.
void match_no_op(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (node.input() == no_value || node.outputs.empty() || node.output() == no_value) return;
  const Type &from = graph[node.input()].type, &to = graph[node.output()].type;
  const bool is_understood = node.op || node.op_type == "Reshape" || node.op_type == "Expand";
  const bool is_lone_part = node.is("Concat") && node.inputs.size() == 1;
  if (from == to &&
      (node.op_type == "Identity" || is_lone_part || (is_understood && from.is_known() && keeps_order(graph, node)))) {
    sites.push_back(bypass(root, node.input()));
  }
}

void sample_no_op(Sketch& s) {
  const Ints dims = s.between(1, 3, s.between(1, 4));
  const auto rank = std::ssize(dims);
  const std::int64_t axis = s.between(0, rank - 1);
  const ValueId x = s.data(dims);
  const auto one = [](std::int64_t value) { return Ints{value}; };
  switch (s.between(0, 8)) {
    case 0: return s.output(s.op(s.pick({"Identity", "Flatten", "Max"}), {x}));
    case 1: return s.output(s.op("Transpose", {x}, {{"perm", s.permutation(rank)}}));
    case 2: return s.output(s.op("Reshape", {x}, {{"shape", permuted(dims, s.permutation(rank))}}));
    case 3: return s.output(s.op("Expand", {x}, {{"shape", s.between(1, 2, s.between(0, 2))}}));
    case 4: return s.output(s.op("Gather", {x, s.constant(Tensor::ints(s.permutation(dims[axis])))}, {{"axis", axis}}));
    case 5: return s.output(s.op("Pad", {x}, {{"pads", s.between(0, s.between(0, 1), 2 * rank)}}));
    case 6: return s.output(s.op("Concat", std::vector(s.between(1, 2), x), {{"axis", axis}}));
    case 7:
      return s.output(
          s.op(s.pick({"MaxPool", "AveragePool"}), {x},
               {{"kernel_shape", s.between(1, 2, 1)}, {"pads", s.between(0, 1, 2)}, {"strides", s.between(1, 2, 1)}}));
    default:
      return s.output(s.op("Slice", {x},
                           {{"starts", one(s.pick({0, 0, -1, 1}))},
                            {"ends", one(s.pick({9, -9, 2}))},
                            {"axes", one(axis)},
                            {"steps", one(s.pick({1, 1, -1, 2}))}}));
  }
}

void match_neutral_operand(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!node.op) return;
  const double neutral = node.is("Add") || node.is("Sub") ? 0 : 1;
  for (const int side : {1, 0}) {
    const ValueId kept = node.inputs[1 - side];
    const bool may_be_neutral = side == 1 || node.is("Add") || node.is("Mul") || node.is("And");
    if (may_be_neutral && graph[kept].type == graph[node.output()].type &&
        uniform_value(graph[node.inputs[side]]) == neutral) {
      return sites.push_back(bypass(root, kept));
    }
  }
}

void sample_neutral_operand(Sketch& s) {
  const ValueId x = s.data(s.between(1, 2, s.between(0, 4)));
  const ValueId number = s.filled(s.pick({0.0, 1.0, 1.0, 2.0}), x, s.between(1, 2, s.between(0, 2)));
  s.output(s.op(s.pick({"Add", "Sub", "Mul", "Div"}), s.one_in(2) ? std::vector{x, number} : std::vector{number, x}));
}

/// Gemm is its product and its sum, which the other rules know. Those are joined again before the model is written.
void match_gemm(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!node.op || node.attributes.integer("transA") != 0) return;
  for (const ValueId operand : std::span(node.inputs).subspan(1)) {
    if (!graph[operand].constant) return;
  }
  // A weight that is also read as it is, like a tied embedding, would be stored twice.
  const bool is_altered = node.attributes.integer("transB") != 0 || node.attributes.real("alpha") != 1;
  if (is_altered &&
      std::ranges::any_of(graph.readers(node.inputs[1]), [&](NodeId id) { return !graph[id].is("Gemm"); }))
    return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Node& gemm = b.graph()[root];
                     const auto scaled = [&](ValueId operand, std::string_view factor) {
                       const float scale = gemm.attributes.real(factor);
                       return operand == no_value || scale == 1 ? operand : b.mul(operand, b.filled(scale, operand));
                     };
                     const ValueId weight =
                         b.transpose(gemm.inputs[1], gemm.attributes.integer("transB") != 0 ? Ints{1, 0} : Ints{0, 1});
                     b.replace(gemm.output(), b.add(b.op("MatMul", {gemm.input(), scaled(weight, "alpha")}),
                                                    scaled(gemm.input(2), "beta")));
                   }});
}

void sample_gemm(Sketch& s) {
  const Ints sizes = s.between(1, 3, 3);
  const std::int64_t flip_a = s.one_in(4) ? 1 : 0, flip_b = s.between(0, 1);
  const ValueId a = s.data({sizes[flip_a], sizes[1 - flip_a]}), b = s.weight({sizes[1 + flip_b], sizes[2 - flip_b]});
  const ValueId c = s.one_in(4) ? no_value : s.weight(s.pick({Ints{}, Ints{sizes[2]}, Ints{sizes[0], 1}}));
  s.output(
      s.op("Gemm", {a, b, c},
           {{"transA", flip_a}, {"transB", flip_b}, {"alpha", s.pick({1.0F, 0.5F})}, {"beta", s.pick({1.0F, -2.0F})}}));
}

void match_join_gemm(const Graph& graph, NodeId root, Sites& sites) {
  const auto layer = layer_at(graph, root);
  if (!layer || layer->bias == no_value || graph[layer->x].type.rank() != 2) return;
  sites.push_back({layer->nodes, [layer = *layer](Builder& b) {
                     b.replace(layer.output, b.op("Gemm", {layer.x, layer.weight, layer.bias}));
                   }});
}

void sample_join_gemm(Sketch& s) { s.output(sample_dense(s, sample_rows(s, s.between(1, 3)), s.between(1, 3))); }

void match_sum(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  sites.push_back({{root}, [=](Builder& b) {
                     ValueId total = no_value;
                     for (const ValueId term : b.graph()[root].inputs) total = b.add(total, term);
                     b.replace(b.graph()[root].output(), total);
                   }});
}

void sample_sum(Sketch& s) {
  std::vector<ValueId> terms(s.between(1, 5));
  for (ValueId& term : terms) term = s.data(s.between(1, 2, s.between(0, 4)));
  s.output(s.op("Sum", terms));
}

}  // namespace

Rules cleanup_rules() {
  return {
      {"remove-no-op",
       Phase::cleanup,
       Domain::any,
       {"Identity", "Cast", "Reshape", "Flatten", "Transpose", "Expand", "Slice", "Split", "Concat", "Gather", "Pad",
        "Max", "Min", "MaxPool", "AveragePool"},
       match_no_op,
       sample_no_op},
      {"remove-neutral-operand",
       Phase::cleanup,
       Domain::any,
       {"Add", "Sub", "Mul", "Div", "And"},
       match_neutral_operand,
       sample_neutral_operand},
      {"sum-to-add", Phase::cleanup, Domain::any, {"Sum"}, match_sum, sample_sum},
      {"gemm-to-matmul", Phase::cleanup, Domain::reals, {"Gemm"}, match_gemm, sample_gemm},
      {"matmul-to-gemm", Phase::finish, Domain::reals, {"MatMul"}, match_join_gemm, sample_join_gemm},
  };
}

}  // namespace equigraph
