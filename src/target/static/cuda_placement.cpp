// Which nodes the CUDA provider takes.

#include <algorithm>
#include <climits>
#include <unordered_map>
#include <unordered_set>

#include "target/static/cuda_provider.h"
#include "target/static/runtime_optimizer.h"

namespace equigraph {
namespace {

/// Kernels for some element types of the data, in a range of opsets.
struct KernelFamily {
  std::string_view operators;
  /// A letter a type: `f`, `h`, `d` and `b` for float32, float16, float64 and bfloat16, `i` and `l` for int32 and
  /// int64, `c` and `C` for int8 and uint8, and `?` for bool. `*` stands for every type but strings.
  std::string_view types;
  int first_opset = 1, last_opset = INT_MAX;
};

constexpr KernelFamily kernel_families[] = {
    {"Cast Compress Concat ConcatFromSequence ConstantOfShape Expand Flatten Gather GatherElements Identity If Loop "
     "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Reshape ReverseSequence Scan Scatter "
     "ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert "
     "SequenceLength Shape Size Slice Split Squeeze TensorScatter Transpose Trilu Unsqueeze Abs Neg Sign Shrink "
     "BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor And Or Xor Not NonMaxSuppression OneHot",
     "*"},
    {"Add Sub Mul Div Greater GreaterOrEqual Less LessOrEqual Mod Tile TopK Where ReduceSum ReduceMax ReduceMin",
     "fhdil"},
    {"ArgMax ArgMin AveragePool BatchNormalization Ceil Conv ConvTranspose Cos DeformConv DepthToSpace Einsum Erf Exp "
     "Floor GRU Gelu Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish IsInf IsNaN LRN LSTM "
     "LayerNormalization LeakyRelu Log LogSoftmax LpNormalization MatMul Max Min PRelu Pad Pow RMSNormalization RNN "
     "Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSumSquare Relu Resize "
     "RoiAlign Round Sigmoid SimplifiedLayerNormalization Sin Softmax Softplus Softsign SpaceToDepth Sqrt Sum Tanh "
     "Upsample GatherND QuantizeLinear com.microsoft.BiasGelu com.microsoft.BiasSoftmax com.microsoft.FastGelu "
     "com.microsoft.FusedMatMul com.microsoft.Gelu com.microsoft.QuickGelu",
     "fhd"},
    {"Dropout Elu InstanceNormalization MaxPool Selu ThresholdedRelu", "fhd", 1, 21},
    {"Attention RotaryEmbedding com.microsoft.Attention com.microsoft.BiasAdd com.microsoft.BiasSplitGelu "
     "com.microsoft.DecoderMaskedMultiHeadAttention com.microsoft.GatedRelativePositionBias com.microsoft.GroupNorm "
     "com.microsoft.MatMulBnb4 com.microsoft.MatMulNBits com.microsoft.MoE com.microsoft.MultiHeadAttention "
     "com.microsoft.NhwcConv com.microsoft.RelativePositionBias com.microsoft.RotaryEmbedding "
     "com.microsoft.SwiGLU com.microsoft.SkipGroupNorm com.microsoft.SkipLayerNormalization "
     "com.microsoft.SkipSimplifiedLayerNormalization",
     "fh"},
    {"Add Sub Mul Div Attention RotaryEmbedding ArgMax ArgMin Erf Exp GatherND Gelu Gemm IsNaN LayerNormalization "
     "MatMul Max Min Pad Pow RMSNormalization ReduceMean ReduceSum Relu Sigmoid SimplifiedLayerNormalization Softmax "
     "Sqrt Sum Tanh Tile Where com.microsoft.Attention com.microsoft.BiasGelu com.microsoft.FastGelu "
     "com.microsoft.FusedMatMul com.microsoft.Gelu com.microsoft.MatMulNBits com.microsoft.MultiHeadAttention "
     "com.microsoft.QuickGelu com.microsoft.RotaryEmbedding com.microsoft.SkipLayerNormalization "
     "com.microsoft.SkipSimplifiedLayerNormalization",
     "b", 13},
    {"AveragePool Conv Cos HardSigmoid HardSwish Sin Softplus Softsign", "b", 22},
    // A function, which the runtime expands into operators that it has.
    {"Celu GroupNormalization MeanVarianceNormalization Mish Swish", "fhd"},
    {"CastLike com.microsoft.EmbedLayerNormalization com.microsoft.GatherBlockQuantized", "*"},
    {"com.microsoft.GroupQueryAttention", "hb"},
    {"Clip GridSample com.microsoft.FusedConv", "f"},
    {"Clip", "hdlcC", 12},
    {"Max Min Pow", "il", 12},
    {"Add Sub Mul Div", "cC", 14},
    {"CumSum EyeLike Range", "fdil"},
    {"CumSum", "h", 14},
    {"Equal", "?il"},
    {"Equal", "fhd", 11},
    {"GatherND", "?l"},
    {"Pad", "?", 13},
    {"NonZero", "?Cfhil"},
    {"ReduceL1 ReduceL2 ReduceMean ReduceProd Resize Upsample", "i"},
    {"DequantizeLinear ReduceMax ReduceMin", "cC"},
    {"MaxPool", "cC", 12, 21},
    {"Resize Upsample Where", "C"},
    {"MatMulInteger", "c"},
};

char letter_of(DataType dtype) {
  switch (dtype) {
    case DataType::f32: return 'f';
    case DataType::f16: return 'h';
    case DataType::f64: return 'd';
    case DataType::bf16: return 'b';
    case DataType::i32: return 'i';
    case DataType::i64: return 'l';
    case DataType::i8: return 'c';
    case DataType::u8: return 'C';
    case DataType::boolean: return '?';
    default: return '-';
  }
}

const std::vector<const KernelFamily*>& families_of(const std::string& type) {
  static const auto by_operator = [] {
    std::unordered_map<std::string_view, std::vector<const KernelFamily*>> index{{"", {}}};
    for (const KernelFamily& family : kernel_families) {
      for (std::size_t at = 0, end = 0; end != std::string_view::npos; at = end + 1) {
        end = family.operators.find(' ', at);
        index[family.operators.substr(at, end - at)].push_back(&family);
      }
    }
    return index;
  }();
  const auto found = by_operator.find(type);
  return found == by_operator.end() ? by_operator.at("") : found->second;
}

/// Whether the runtime prefers the CPU for an operation that reads the result of arithmetic on shapes.
bool follows_shapes_to_cpu(const RuntimeGraph& graph, const Operation& operation,
                           const std::unordered_set<ValueId>& on_host) {
  constexpr std::int64_t small_constant = 100;
  for (std::size_t slot = 0; slot < operation.inputs.size(); ++slot) {
    const ValueId input = operation.inputs[slot];
    if (input == no_value) continue;
    const DataType dtype = graph.type(input).dtype;
    if (dtype == DataType::f16 || dtype == DataType::bf16) return false;
    if (graph.is_constant(input) ? graph.elements(input) <= small_constant : graph.source()[input].producer == no_node)
      continue;
    if (!on_host.contains(input) || reads_on_host(operation, slot)) return false;
  }
  return true;
}

}  // namespace

bool has_cuda_kernel(const RuntimeGraph& graph, const Operation& operation) {
  const DataType dtype = graph.type(operation.input(operation.type == "Where" ? 1 : 0)).dtype;
  const int opset = graph.source().opset();
  return std::ranges::any_of(families_of(operation.type), [&](const KernelFamily* family) {
    const bool takes_type = family->types == "*" || dtype == DataType::unknown  //
                                ? dtype != DataType::string
                                : family->types.find(letter_of(dtype)) != std::string_view::npos;
    return takes_type && family->first_opset <= opset && opset <= family->last_opset;
  });
}

bool reads_on_host(const Operation& operation, std::size_t slot) {
  const std::string& type = operation.type;
  if (operation.is_on_cpu || is_among(type, "ConstantOfShape Range")) return true;
  if (type.starts_with("Reduce") ||
      is_among(type, "CumSum Dropout Expand Pad Reshape Resize Slice Split Squeeze Tile TopK Trilu Unsqueeze Upsample"))
    return slot > 0;
  return (type == "If" && slot == 0) || (type == "Loop" && slot < 2) || (type == "OneHot" && slot == 1) ||
         (type == "NonMaxSuppression" && slot > 1) || (is_among(type, "GRU LSTM RNN") && slot == 4) ||
         (type == "com.microsoft.GroupQueryAttention" && slot == 6);
}

bool writes_on_host(const Operation& operation) {
  return operation.is_on_cpu || is_among(operation.type, "Shape Size SequenceLength");
}

void place_as_cuda_provider(RuntimeGraph& graph) {
  std::unordered_set<ValueId> on_host;
  graph.for_each([&](Operation& operation) {
    const bool reads_shapes = std::ranges::any_of(operation.inputs, [&](ValueId x) { return on_host.contains(x); });
    operation.is_on_cpu =
        !has_cuda_kernel(graph, operation) || (reads_shapes && follows_shapes_to_cpu(graph, operation, on_host));
    if (operation.is_on_cpu ? reads_shapes : writes_on_host(operation))
      on_host.insert(operation.outputs.begin(), operation.outputs.end());
    on_host.erase(no_value);
  });
}

}  // namespace equigraph
