// The first level of ONNX Runtime's optimizer.

#include <algorithm>

#include "ops/facts.h"
#include "ops/op.h"
#include "target/static/runtime_optimizer.h"

namespace equigraph {
namespace {

bool has_fixed_shape(const Type& type) { return type.has_shape && is_static(type.shape); }

/// Whether its results follow from its inputs alone, and it may be computed once or ahead of time.
bool is_repeatable(const Operation& operation) {
  return is_deterministic(*operation.node) && operation.type != "DequantizeLinear" && operation.node->captures.empty();
}

/// The operand that the operation returns unchanged, if the runtime sees that.
ValueId unchanged_operand(const RuntimeGraph& graph, const Operation& operation) {
  constexpr int first_opset_that_keeps_expand = 13;
  const ValueId x = operation.input();
  const auto fits = [&](ValueId operand) { return graph.type(operand) == graph.type(operation.output()); };
  if (is_among(operation.type, "Identity Dropout") && operation.outputs.size() == 1) return x;
  if (operation.type == "Cast" && graph.type(x).dtype == graph.type(operation.output()).dtype) return x;
  if (operation.type == "Transpose" && std::ranges::is_sorted(operation.perm)) return x;
  if (operation.type == "Expand" && graph.source().opset() < first_opset_that_keeps_expand &&
      (operation.inputs.size() == 1 || graph.is_constant(operation.input(1))) && fits(x))
    return x;
  if (!is_among(operation.type, "Add Sub Mul Div")) return no_value;
  const double neutral = is_among(operation.type, "Add Sub") ? 0 : 1;
  if (graph.number(operation.input(1)) == neutral && fits(x)) return x;
  const bool is_mirrored = is_among(operation.type, "Add Mul") && graph.number(x) == neutral;
  return is_mirrored && fits(operation.input(1)) ? operation.input(1) : no_value;
}

void drop_no_op(RuntimeGraph& graph, Operation& operation) {
  const ValueId x = unchanged_operand(graph, operation);
  if (x == no_value) return;
  // An output keeps its name, so only a producer that can take the name over spares the copy.
  if (graph.is_output(operation.output()) && (!is_among(operation.type, "Identity Transpose") || !graph.producer(x) ||
                                              graph.escapes(x) || graph.readers(x).size() > 1))
    return;
  graph.redirect(operation.output(), x);
  graph.remove_if_unread(operation);
}

void fold_constants(RuntimeGraph& graph, Operation& operation) {
  const auto is_fixed = [&](ValueId input) { return input == no_value || graph.is_constant(input); };
  // It computes them with the CPU's kernels, which only move and convert 16-bit floats.
  const DataType dtype = graph.type(operation.input()).dtype;
  const bool has_kernel =
      operation.type == "Cast" || only_moves(find_op(operation.type)) || !is_float(dtype) || bit_width(dtype) != 16;
  if (operation.type == "Shape"
          ? has_fixed_shape(graph.type(operation.input()))
          : std::ranges::all_of(operation.inputs, is_fixed) && has_kernel && is_repeatable(operation))
    graph.fold(operation);
}

void share_common_subexpression(RuntimeGraph& graph, Operation& operation) {
  const auto computed = std::ranges::find_if(operation.inputs, [&](ValueId x) { return !graph.is_constant(x); });
  if (computed == operation.inputs.end()) return;
  const auto is_same = [&](ValueId a, ValueId b) {
    if (a == b || a == no_value || b == no_value) return a == b;
    const ConstantPtr &first = graph.source()[a].constant, &second = graph.source()[b].constant;
    return graph.is_constant(a) && graph.is_constant(b) && first && second && first->hash == second->hash;
  };
  for (const Operation* twin : graph.readers(*computed)) {
    if (twin->type != operation.type || twin->position >= operation.position ||
        twin->outputs.size() != operation.outputs.size() ||
        !std::ranges::equal(twin->inputs, operation.inputs, is_same) || twin->perm != operation.perm ||
        twin->node->attributes != operation.node->attributes)
      continue;
    const auto is_returned = [&](ValueId output) { return graph.is_output(output); };
    if (!is_repeatable(operation) || std::ranges::any_of(operation.outputs, is_returned)) return;
    for (std::size_t i = 0; i < operation.outputs.size(); ++i) graph.redirect(operation.outputs[i], twin->outputs[i]);
    graph.remove_if_unread(operation);
    return;
  }
}

/// (1 / x) * y, a Relu before a Clip, a Not before a Where, and a Cast that is only asked for its shape.
void merge_pairs(RuntimeGraph& graph, Operation& operation) {
  std::vector<ValueId> inputs = operation.inputs;
  if (operation.type == "Mul") {
    for (const std::size_t side : {0, 1}) {
      const Operation* inverse = graph.inner(inputs[side], "Div");
      if (!inverse || graph.number(inverse->input()) != 1) continue;
      graph.fuse(operation, "Div", {inputs[1 - side], inverse->input(1)});
      return;
    }
  }
  const Operation* before = operation.type == "Clip"    ? graph.inner(operation.input(), "Relu")
                            : operation.type == "Where" ? graph.producer(operation.input(), "Not")
                            : operation.type == "Shape" ? graph.producer(operation.input(), "Cast")
                                                        : nullptr;
  const auto is_alike = [&](const Operation* reader) { return reader->type == operation.type; };
  if (!before || graph.escapes(operation.input()) || !std::ranges::all_of(graph.readers(operation.input()), is_alike))
    return;
  inputs[0] = before->input();
  if (operation.type == "Where") std::swap(inputs[1], inputs[2]);
  graph.fuse(operation, operation.type, inputs);
}

/// A scale, a shift or a batch normalization of each channel goes into the convolution before it.
void fold_into_conv(RuntimeGraph& graph, Operation& operation) {
  Operation* conv = graph.inner(operation.input(), "Conv");
  if (!conv || !is_among(operation.type, "Add Mul BatchNormalization") || operation.outputs.size() > 1) return;
  const auto has_fixed_parameters = [&](const Operation& each) {
    return std::all_of(each.inputs.begin() + 1, each.inputs.end(), [&](ValueId x) { return graph.is_constant(x); });
  };
  if (!has_fixed_parameters(*conv) || !has_fixed_parameters(operation)) return;
  const ValueId parameter = operation.input(1);
  if (operation.type != "BatchNormalization") {
    const Ints weight = graph.extents(conv->input(1)), extents = graph.extents(parameter);
    const std::size_t rank = extents.size();
    const bool is_per_channel = weight.size() > 2 && (rank == weight.size() || rank + 1 == weight.size()) &&
                                extents[rank + 1 - weight.size()] == weight[0] && product(extents) == weight[0];
    if (!is_per_channel && (operation.type != "Mul" || rank > 0)) return;
  }
  const ValueId bias = conv->input(2) == no_value && operation.type != "Mul" ? parameter : conv->input(2);
  std::vector inputs{conv->input(), conv->input(1)};
  if (bias != no_value) inputs.push_back(bias);
  operation.node = conv->node;
  operation.arithmetic = 0;
  graph.fuse(operation, "Conv", inputs);
}

void fold_padding(RuntimeGraph& graph, Operation& operation) {
  const Operation* pad = graph.inner(operation.input(), "Pad");
  if (!pad || !pad->node->op || !is_among(operation.type, "Conv MaxPool AveragePool")) return;
  const Attributes& attributes = pad->node->attributes;
  const Ints& pads = attributes.ints("pads");
  const auto* value = attributes.get_if<float>("value");
  const std::size_t rank = pads.size() / 2;
  if (attributes.text("mode") != "constant" || (value && *value != 0) || rank < 3 || std::ranges::min(pads) < 0 ||
      pads[0] + pads[1] + pads[rank] + pads[rank + 1] > 0)
    return;
  std::vector<ValueId> inputs = operation.inputs;
  inputs[0] = pad->input();
  graph.fuse(operation, operation.type, inputs);
}

/// It saves no launch, and it takes the bias away from the fusions that would have saved one.
void join_gemm(RuntimeGraph& graph, Operation& operation) {
  if (operation.type != "Add" || !is_float(graph.type(operation.output()).dtype)) return;
  for (const std::size_t side : {0, 1}) {
    const Operation* product = graph.inner(operation.input(side), "MatMul");
    if (!product || graph.type(product->input(1)).rank() != 2) continue;
    const ValueId bias = operation.input(1 - side);
    const Type &x = graph.type(product->input()), &added = graph.type(bias);
    const bool is_row = added.rank() == 1 && added.dim(0) == graph.type(product->input(1)).dim(1);
    if (x.rank() == 2 ? !is_row && added.rank() != 2 : !is_row || !has_fixed_shape(x)) continue;
    operation.node = product->node;
    graph.fuse(operation, "Gemm", {product->input(), product->input(1), bias});
    return;
  }
}

void transpose_within_gemm(RuntimeGraph& graph, Operation& operation) {
  if (operation.type != "Gemm") return;
  std::vector<ValueId> inputs = operation.inputs;
  for (ValueId& operand : std::span(inputs).first(2)) {
    const Operation* transpose = graph.inner(operand, "Transpose");
    if (transpose && transpose->perm.size() == 2) operand = transpose->input();
  }
  if (inputs != operation.inputs) graph.fuse(operation, "Gemm", inputs);
}

/// A transpose of the last two axes needs no Reshapes around it that only join and part the others.
void unwrap_transpose(RuntimeGraph& graph, Operation& operation) {
  const Operation* transpose = operation.type == "Reshape" ? graph.inner(operation.input(), "Transpose") : nullptr;
  const Operation* first = transpose ? graph.inner(transpose->input(), "Reshape") : nullptr;
  if (!first || transpose->perm != Ints{0, 2, 1}) return;
  const Type& x = graph.type(first->input());
  if (x.rank() < 2 || !has_fixed_shape(x) || !graph.type(transpose->input()).has_shape) return;
  Ints perm = iota(x.rank());
  std::swap(perm[x.rank() - 2], perm.back());
  if (graph.type(operation.output()).shape != permuted(x.shape, perm) ||
      graph.type(transpose->input()).dim(2) != x.dim(-1) || graph.type(transpose->input()).dim(1) != x.dim(-2))
    return;
  operation.perm = perm;
  graph.fuse(operation, "Transpose", {first->input()});
}

/// Whether the runtime moves a transpose from the operation's operands to its result.
bool lets_transposes_pass(const Operation& operation) {
  return is_among(
      operation.type,
      "Abs Add And Cast Ceil Clip Concat Cos Div Elu Equal Erf Exp Floor Gelu Greater HardSigmoid HardSwish "
      "IsInf IsNaN LeakyRelu Less Log LogSoftmax Max Min Mul Neg Not Or Pad Pow PRelu Reciprocal Relu "
      "Round Selu Sigmoid Sign Sin Slice Softmax Softplus Softsign Sqrt Split Squeeze Sub Sum Tanh Where");
}

/// Each use of a transposed value, by an operation that could read it as it was.
using TransposedUses = std::vector<std::pair<Operation*, ValueId>>;

/// The transpose that would give `value` if those that all of it comes from were moved down to it. Adds their uses.
std::optional<Ints> movable_transpose(const RuntimeGraph& graph, ValueId value, Operation& reader,
                                      TransposedUses& uses) {
  Operation* source = graph.producer(value);
  if (source && source->type == "Transpose") {
    uses.emplace_back(&reader, value);
    return source->perm;
  }
  const auto is_mine = [&](const Operation* each) { return each == &reader; };
  if (!source || !lets_transposes_pass(*source) || graph.escapes(value) ||
      !std::ranges::all_of(graph.readers(value), is_mine))
    return std::nullopt;
  std::optional<Ints> perm;
  for (const ValueId input : source->inputs) {
    if (input == no_value || graph.is_constant(input) || graph.type(input).rank() == 0) continue;
    if (graph.type(input).rank() < graph.type(value).rank()) return std::nullopt;
    if (perm && input == source->input()) continue;
    const std::optional<Ints> each = movable_transpose(graph, input, *source, uses);
    if (!each || (perm && perm != each)) return std::nullopt;
    perm = each;
  }
  Ints squeezed;
  if (source->node->is("Squeeze")) squeezed = source->node->attributes.ints("axes");
  if (source->split_axis && graph.type(value).rank() < graph.type(source->input()).rank())
    squeezed = {*source->split_axis};
  if (!perm || std::ssize(*perm) != graph.type(source->input()).rank()) return perm;
  for (auto axis = squeezed.rbegin(); axis != squeezed.rend(); ++axis) {
    const std::int64_t gone = perm->at(*axis);
    std::erase(*perm, gone);
    for (std::int64_t& each : *perm) each -= each > gone ? 1 : 0;
  }
  return perm;
}

/// The operations between two transposes keep their extents here, of which only the order would change.
void merge_transposes(RuntimeGraph& graph, Operation& operation) {
  if (operation.type != "Transpose") return;
  TransposedUses found;
  const std::optional<Ints> first = movable_transpose(graph, operation.input(), operation, found);
  if (!first || first->size() != operation.perm.size()) return;
  operation.perm = permuted(*first, operation.perm);
  for (const auto& [reader, transposed] : found) {
    std::vector<ValueId> inputs = reader->inputs;
    if (std::ranges::count(inputs, transposed) == 0) continue;
    std::ranges::replace(inputs, transposed, graph.producer(transposed)->input());
    if (reader->type == "Split") reader->moved_transposes = static_cast<int>(reader->outputs.size()) - 1;
    graph.fuse(*reader, reader->type, inputs);
  }
  drop_no_op(graph, operation);
}

bool leads_to_transpose(const RuntimeGraph& graph, const Operation& operation, int steps) {
  const auto leads_on = [&](const Operation* reader) {
    return reader->type == "Transpose" || (steps > 1 && (lets_transposes_pass(*reader) || reader->type == "Reshape") &&
                                           leads_to_transpose(graph, *reader, steps - 1));
  };
  return std::ranges::any_of(operation.outputs,
                             [&](ValueId y) { return std::ranges::any_of(graph.readers(y), leads_on); });
}

/// The runtime hopes to meet another transpose behind a Reshape too, and then stops there, with one for each part.
void move_through_split(RuntimeGraph& graph, Operation& operation) {
  constexpr int farthest = 4;
  if (operation.type == "Split" && graph.inner(operation.input(), "Transpose") &&
      leads_to_transpose(graph, operation, farthest))
    operation.moved_transposes = static_cast<int>(operation.outputs.size()) - 1;
}

}  // namespace

bool is_among(std::string_view type, std::string_view types) {
  for (std::size_t at = types.find(type); at != types.npos; at = types.find(type, at + 1)) {
    const std::size_t end = at + type.size();
    if ((at == 0 || types[at - 1] == ' ') && (end == types.size() || types[end] == ' ')) return true;
  }
  return false;
}

void move_transposes(RuntimeGraph& graph) {
  graph.for_each([&](Operation& operation) { merge_transposes(graph, operation); });
  graph.for_each([&](Operation& operation) { move_through_split(graph, operation); });
}

void simplify_as_runtime(RuntimeGraph& graph, KnownProvider provider) {
  graph.for_each([&](Operation& operation) {
    // What we know of shapes can leave a node unread that the runtime runs, but only on the CPU.
    if (is_pure(*operation.node)) graph.remove_if_unread(operation);
    for (const auto step : {drop_no_op, fold_constants, share_common_subexpression}) {
      if (operation.is_alive) step(graph, operation);
    }
  });
  if (provider != KnownProvider::older_cuda)
    graph.for_each([&](Operation& operation) { unwrap_transpose(graph, operation); });
  for (const auto step : {merge_pairs, fold_padding, fold_into_conv, join_gemm, merge_transposes, move_through_split,
                          transpose_within_gemm})
    graph.for_each([&](Operation& operation) { step(graph, operation); });
}

}  // namespace equigraph
