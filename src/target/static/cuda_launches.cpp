// How many launches the CUDA provider's kernels take.

#include <algorithm>
#include <map>

#include "ops/op.h"
#include "target/static/cuda_provider.h"
#include "target/static/runtime_optimizer.h"

namespace equigraph {
namespace {

/// Up to so many pointers are passed to a kernel by value. More, or sizes that differ, are uploaded first.
constexpr std::size_t most_pointers_by_value = 32;
constexpr int uploads_of_uneven_parts = 4;

bool are_alike(const RuntimeGraph& graph, const std::vector<ValueId>& values) {
  return std::ranges::all_of(values, [&](ValueId x) { return graph.elements(x) == graph.elements(values[0]); });
}

Traffic split_traffic(const RuntimeGraph& graph, const Operation& split, bool is_older) {
  constexpr std::size_t most_inner_parts = 4;
  const int rank = graph.type(split.input()).rank();
  const std::int64_t axis = split.split_axis.value_or(split.integer("axis", 0));
  const int launches = 1 + split.moved_transposes;
  if (are_alike(graph, split.outputs)) return {launches, split.outputs.size() > most_pointers_by_value ? 1 : 0};
  const bool is_inner = (axis == -1 || axis == rank - 1) &&
                        (is_older ? split.outputs.size() == 3 : split.outputs.size() <= most_inner_parts);
  return {launches, is_inner ? 0 : uploads_of_uneven_parts};
}

/// Matrices that do not lie at even distances are passed to cuBLAS as three lists of pointers.
Traffic product_traffic(const RuntimeGraph& graph, const Operation& operation) {
  const auto matrices = [&](ValueId x) {
    const Ints extents = graph.extents(x);
    return extents.size() > 2 ? product(std::span(extents).first(extents.size() - 2)) : 1;
  };
  // A transpose that went into the product may have moved the batch's axes, so the node's own operands are counted.
  const ValueId a = operation.node->input(), b = operation.node->input(1);
  const int left_rank = graph.type(a).rank(), right_rank = graph.type(b).rank();
  const bool is_flat = right_rank == 2 || std::max(left_rank, right_rank) <= 2;
  const bool is_even =
      left_rank > 2 && right_rank > 2 &&
      (matrices(b) == 1 || (matrices(a) == matrices(b) && matrices(a) == matrices(operation.output())));
  return {1, is_flat || is_even || !graph.type(a).has_shape ? 0 : 3};
}

/// A sum over the rows or over the columns of a matrix has a kernel of its own. Other reductions go to cuDNN.
int reduction_launches(const RuntimeGraph& graph, const Operation& operation) {
  constexpr std::int64_t longest_row_of_one_block = 4096;
  const DataType dtype = graph.type(operation.input()).dtype;
  const auto* axes = operation.node->attributes.get_if<Ints>("axes");
  if (operation.type == "ReduceLogSumExp") return 8;
  if (!is_float(dtype)) return operation.type == "ReduceSum" ? 1 : 4;
  if (!axes || !is_among(operation.type, "ReduceSum ReduceMean ReduceSumSquare ReduceLogSum")) return 2;
  const Ints extents = graph.extents(operation.input());
  std::string pattern;  // Of the runs of axes that are reduced and kept.
  for (std::int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    const char kind = std::ranges::count(*axes, axis) > 0 ? 'r' : 'k';
    if (extents[axis] != 1 && !pattern.ends_with(kind)) pattern += kind;
  }
  if (pattern.size() > 2) return 2;
  const std::int64_t row = graph.elements(operation.input()) / graph.elements(operation.output());
  const bool clears_first = pattern.starts_with('r') || row > longest_row_of_one_block;
  return (clears_first ? 2 : 1) + (operation.type == "ReduceSum" ? 0 : 1);
}

int normalization_launches(const RuntimeGraph& graph, const Operation& operation) {
  const Ints extents = graph.extents(operation.input());
  const bool widens_parameters = graph.type(operation.input(1)).dtype == DataType::f16;
  if (operation.type == "BatchNormalization") return widens_parameters ? 5 : 1;
  return !extents.empty() && extents[0] > 1 ? 6 : widens_parameters ? 3 : 1;
}

bool has_uneven_padding(const Operation& conv) {
  const auto* pads = conv.node->attributes.get_if<Ints>("pads");
  return pads &&
         !std::equal(pads->begin(), pads->begin() + std::ssize(*pads) / 2, pads->begin() + std::ssize(*pads) / 2);
}

int launches_of(const RuntimeGraph& graph, const Operation& operation) {
  static const std::map<std::string_view, int> fixed{{"ArgMax", 3},
                                                     {"ArgMin", 3},
                                                     {"Celu", 3},
                                                     {"Einsum", 4},
                                                     {"GroupNormalization", 14},
                                                     {"Mish", 3},
                                                     {"OneHot", 2},
                                                     {"Scatter", 2},
                                                     {"ScatterElements", 2},
                                                     {"ScatterND", 2},
                                                     {"com.microsoft.EmbedLayerNormalization", 2},
                                                     {"com.microsoft.GroupNorm", 3},
                                                     {"com.microsoft.SkipGroupNorm", 3}};
  const std::string& type = operation.type;
  const ValueId x = operation.input(), y = operation.output();
  if (const auto found = fixed.find(type); found != fixed.end()) return found->second;
  // A view shares its operand's memory, which an output cannot.
  if (is_among(type, "Reshape Flatten Squeeze Unsqueeze Identity")) return graph.is_output(y) ? 1 : 0;
  if (is_among(type, "Conv ConvTranspose Gemm")) return operation.input(2) == no_value ? 1 : 2;
  if (type == "com.microsoft.FusedConv") return has_uneven_padding(operation) ? 2 : 1;
  if (type == "Expand") return graph.elements(x) == graph.elements(y) ? 2 : 1;
  if (is_among(type, "Resize Upsample")) return graph.extents(x) == graph.extents(y) && graph.type(y).has_shape ? 1 : 2;
  if (type.starts_with("Reduce")) return reduction_launches(graph, operation);
  if (is_among(type, "BatchNormalization InstanceNormalization")) return normalization_launches(graph, operation);
  if (is_among(type, "Sum Max Min"))
    return are_alike(graph, operation.inputs) ? 1 : static_cast<int>(operation.inputs.size()) - 1;
  if (is_among(type, "Softmax LogSoftmax")) {
    constexpr int first_opset_with_one_axis = 13;
    const std::int64_t axis = operation.integer("axis", -1);
    const bool is_last = axis == -1 || axis == graph.type(x).rank() - 1;
    return is_last || graph.source().opset() < first_opset_with_one_axis ? 1 : 3;
  }
  if (type == "com.microsoft.BiasSoftmax") {
    constexpr std::int64_t longest_row_of_a_warp = 1024;
    const Ints extents = graph.extents(x);
    return !extents.empty() && extents.back() > longest_row_of_a_warp ? 2 : 1;
  }
  return 1;
}

}  // namespace

Traffic traffic_of(const RuntimeGraph& graph, const Operation& operation, KnownProvider provider) {
  const bool is_older = provider == KnownProvider::older_cuda;
  const std::string& type = operation.type;
  const auto is_empty = [&](ValueId output) { return graph.elements(output) == 0; };
  if (writes_on_host(operation) || is_among(type, "If Loop Scan") || type.starts_with("Sequence") ||
      std::ranges::all_of(operation.outputs, is_empty))
    return {};
  if (type == "Split") return split_traffic(graph, operation, is_older);
  if (type == "Concat") {
    const bool is_long = operation.inputs.size() > most_pointers_by_value;
    if (are_alike(graph, operation.inputs)) return {1, is_long ? 1 : 0};
    return {1, is_long || is_older ? uploads_of_uneven_parts : 0};
  }
  if (type == "GatherND") return {2, is_older ? 1 : 0};
  if (is_among(type, "MatMul com.microsoft.FusedMatMul")) return product_traffic(graph, operation);
  if (is_among(type, "NonZero Compress NonMaxSuppression")) return {4, 1};  // The host must learn the result's size.
  if (is_among(type, "GRU LSTM RNN")) {
    const auto* direction = operation.node->attributes.get_if<std::string>("direction");
    return {direction && *direction != "forward" ? 3 : 1, 1};
  }
  if (const std::optional<int> launches = attention_launches(graph, operation, provider)) return {*launches};
  return {launches_of(graph, operation)};
}

}  // namespace equigraph
