// The functions of cuDNN that need a GPU. Those that fill in and read descriptors work without one, and stay the real
// library's. Each result here is computed from the descriptors alone.

#include <cudnn.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "cuda_double/machine.h"

using namespace equigraph;
using namespace equigraph::testing;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

using Extents = std::vector<int>;
using Spatial = std::array<int, 3>;

constexpr cudnnStatus_t lost = CUDNN_STATUS_EXECUTION_FAILED;

void accepted(cudnnStatus_t status) { insist(status == CUDNN_STATUS_SUCCESS, "cuDNN accepts the descriptors"); }

/// A dense tensor or filter.
struct Described {
  explicit Described(cudnnTensorDescriptor_t descriptor) {
    Extents strides(CUDNN_DIM_MAX);
    read([&](auto* type, int* rank) {
      return cudnnGetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, type, rank, dims.data(), strides.data());
    });
    for (std::size_t axis = 0; axis < dims.size(); ++axis)
      insist(strides[axis] == count(axis + 1), "tensors are dense");
  }

  explicit Described(cudnnFilterDescriptor_t descriptor) {
    cudnnTensorFormat_t format{};
    read([&](auto* type, int* rank) {
      return cudnnGetFilterNdDescriptor(descriptor, CUDNN_DIM_MAX, type, &format, rank, dims.data());
    });
    insist(format == CUDNN_TENSOR_NCHW, "filters are in NCHW");
  }

  void read(const auto& getter) {
    cudnnDataType_t type{};
    int rank = 0;
    accepted(getter(&type, &rank));
    insist(rank >= 4, "a descriptor has at least four axes");
    insist(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF, "elements are float32 or float16");
    dims.resize(rank);
    dtype = type == CUDNN_DATA_HALF ? DataType::f16 : DataType::f32;
  }

  std::int64_t count(std::size_t first_axis = 0) const {
    return std::accumulate(dims.begin() + first_axis, dims.end(), std::int64_t{1}, std::multiplies());
  }
  Region at(const void* start) const {
    insist(start != nullptr, "a tensor has an address");
    return elements(start, dtype, count());
  }
  cuda::Planes planes() const { return {dtype, dims[0], dims[1], static_cast<cuda::Index>(count(2))}; }
  bool is_per_channel_of(const Described& data) const { return dims[1] == data.dims[1] && count() == dims[1]; }
  std::string text() const {
    std::string result;
    for (const int extent : dims) result += (result.empty() ? "" : "x") + std::to_string(extent);
    return result;
  }
  friend bool operator==(const Described&, const Described&) = default;

  DataType dtype = DataType::unknown;
  Extents dims = Extents(CUDNN_DIM_MAX);
};

void require_scaling(const void* alpha, const void* beta, float wanted_beta = 0) {
  insist(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == wanted_beta,
         "the scaling factors are floats that leave the result as it is");
}

void require_workspace(const void* start, std::size_t bytes) {
  if (bytes > 0) machine().memory.check(Region{start, static_cast<std::int64_t>(bytes), 16});
}

/// `name` and the input describe the call to a test that asks for a refusal.
template <class Record>
cudnnStatus_t launch(cudnnHandle_t handle, const char* name, const Described& input, const Record& work,
                     const cuda::Addresses& operands, Task task) {
  if (machine().refuses([&] { return name + (" input=" + input.text()); })) return CUDNN_STATUS_NOT_SUPPORTED;
  task.compute = [=] { execute(work, operands); };
  machine().launch(handle->stream, std::move(task));
  return CUDNN_STATUS_SUCCESS;
}

/// How the double treats one of cuDNN's algorithms. It implements neither Winograd's nor the Fourier transform.
struct Algorithm {
  int number;
  int copies_of_input;  ///< What it needs of the workspace.
  bool has_tensor_cores;
};
// The heuristic ranks them in this order, which starts with one that seldom fits, and is not the order of their speed.
constexpr std::array forward_algorithms{Algorithm{CUDNN_CONVOLUTION_FWD_ALGO_GEMM, 1000, false},
                                        Algorithm{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0, false},
                                        Algorithm{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 1, true}};
constexpr std::array backward_algorithms{Algorithm{CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, 0, false},
                                         Algorithm{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, 1, true}};

/// `x` and `y` are the input and output of the forward convolution.
class ConvolutionCall {
 public:
  ConvolutionCall(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t filter, cudnnConvolutionDescriptor_t window,
                  cudnnTensorDescriptor_t y, bool transposed)
      : x_(x), filter_(filter), y_(y), work_{x_.dtype, x_.dims[0], x_.dims[1], y_.dims[1], 0, 0, {}, transposed} {
    Spatial pads{}, strides{}, dilations{};
    cudnnConvolutionMode_t mode{};
    cudnnDataType_t sums{};
    accepted(cudnnGetConvolutionNdDescriptor(window, pads.size(), &work_.rank, pads.data(), strides.data(),
                                             dilations.data(), &mode, &sums));
    accepted(cudnnGetConvolutionGroupCount(window, &work_.groups));
    accepted(cudnnGetConvolutionMathType(window, &math_));
    insist(mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT, "it is a cross-correlation, summed in float32");
    insist(x_.dtype == filter_.dtype && x_.dtype == y_.dtype, "the tensors have one type");
    Extents result(work_.rank + 2);
    accepted(cudnnGetConvolutionNdForwardOutputDim(window, x, filter, work_.rank + 2, result.data()));
    insist(result == y_.dims && filter_.dims[1] * work_.groups == work_.channels && work_.filters % work_.groups == 0,
           "the shapes of a convolution fit");
    for (int i = 0; i < work_.rank; ++i)
      work_.axes[i] = {x_.dims[i + 2], y_.dims[i + 2], filter_.dims[i + 2], strides[i], dilations[i], pads[i]};
  }

  template <class Entry>
  cudnnStatus_t rank(int most, int* count, Entry* entries) const {
    *count = std::min<int>(most, algorithms().size());
    for (int i = 0; i < *count; ++i) {
      entries[i] = {.algo = static_cast<decltype(Entry::algo)>(algorithms()[i].number),
                    .status = is_refused() ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS,
                    .memory = workspace_of(algorithms()[i]),
                    .mathType = algorithms()[i].has_tensor_cores ? math_ : CUDNN_DEFAULT_MATH};
    }
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t run(cudnnHandle_t handle, int number, std::size_t workspace, const cuda::Addresses& operands) const {
    const auto algorithm = std::ranges::find(algorithms(), number, &Algorithm::number);
    if (algorithm == algorithms().end() || is_refused()) return CUDNN_STATUS_NOT_SUPPORTED;
    if (workspace < workspace_of(*algorithm)) return CUDNN_STATUS_BAD_PARAM;
    // Float32 uses tensor cores unless that is forbidden. A depthwise convolution has no product for them.
    const bool on_tensor_cores =
        algorithm->has_tensor_cores && math_ != CUDNN_FMA_MATH && (work_.groups == 1 || filter_.dims[1] > 1);
    const std::array factors{(work_.transposed ? y_ : x_).at(operands.at[1]), filter_.at(operands.at[2])};
    const auto compute = [work = work_](const cuda::Addresses& x) { execute(work, x); };
    machine().launch(
        handle->stream,
        {.reads = {factors[0], factors[1]},
         .writes = {(work_.transposed ? x_ : y_).at(operands.at[0])},
         .compute = on_tensor_cores && x_.dtype == DataType::f32 ? in_tf32(compute, operands, factors)
                                                                 : [=] { compute(operands); },
         .duration = arithmetic_time(static_cast<double>(y_.count() * filter_.count(1)), x_.dtype, on_tensor_cores)});
    return CUDNN_STATUS_SUCCESS;
  }

 private:
  std::span<const Algorithm> algorithms() const {
    return work_.transposed ? std::span<const Algorithm>(backward_algorithms) : forward_algorithms;
  }
  std::size_t workspace_of(const Algorithm& algorithm) const {
    return algorithm.copies_of_input * x_.count() * size_of(x_.dtype);
  }
  bool is_refused() const {
    return machine().refuses([&] { return "convolution input=" + x_.text() + " filter=" + filter_.text(); });
  }

  Described x_, filter_, y_;
  cuda::Convolution work_;
  cudnnMathType_t math_{};
};

/// `operands` are in the order of `BatchNorm::Slot`.
cudnnStatus_t normalize(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const Described& x, const Described& y,
                        const Described& parameters, double epsilon, const cuda::Addresses& operands) {
  insist(mode == CUDNN_BATCHNORM_SPATIAL && x == y && x.dims.size() <= 5 && epsilon >= CUDNN_BN_MIN_EPSILON,
         "a batch normalization is by channel, and keeps its input's shape");
  insist(parameters.is_per_channel_of(x) && parameters.dtype == DataType::f32, "its parameters are float32");
  using enum cuda::BatchNorm::Slot;
  Task task{.reads = {x.at(operands.at[input])}, .writes = {y.at(operands.at[result])}};
  for (int slot = scale; slot <= (operands.at[mean] ? variance : bias); ++slot)
    task.reads.push_back(parameters.at(operands.at[slot]));
  return launch(handle, "normalization", x, cuda::BatchNorm{x.planes(), static_cast<float>(epsilon)}, operands, task);
}

std::size_t reduction_workspace(const Described& y) { return y.count() * sizeof(float); }

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return enter(lost, [&] { return *handle = new cudnnContext, CUDNN_STATUS_SUCCESS; });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t filter,
                                                     cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t y,
                                                     int most, int* count, cudnnConvolutionFwdAlgoPerf_t* entries) {
  return enter(lost, [&] { return ConvolutionCall(x, filter, window, y, false).rank(most, count, entries); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t filter,
                                                          cudnnTensorDescriptor_t y,
                                                          cudnnConvolutionDescriptor_t window,
                                                          cudnnTensorDescriptor_t x, int most, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* entries) {
  return enter(lost, [&] { return ConvolutionCall(x, filter, window, y, true).rank(most, count, entries); });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
                                      const void* input, cudnnFilterDescriptor_t filter, const void* weights,
                                      cudnnConvolutionDescriptor_t window, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, std::size_t bytes, const void* beta, cudnnTensorDescriptor_t y,
                                      void* result) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    require_workspace(workspace, bytes);
    return ConvolutionCall(x, filter, window, y, false)
        .run(handle, algorithm, bytes, addresses_of({result, input, weights}));
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t filter,
                                           const void* weights, cudnnTensorDescriptor_t y, const void* input,
                                           cudnnConvolutionDescriptor_t window, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, std::size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x, void* result) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    require_workspace(workspace, bytes);
    return ConvolutionCall(x, filter, window, y, true)
        .run(handle, algorithm, bytes, addresses_of({result, input, weights}));
  });
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t window, const void* alpha,
                                  cudnnTensorDescriptor_t from, const void* input, const void* beta,
                                  cudnnTensorDescriptor_t to, void* result) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    const Described x(from), y(to);
    cuda::Pool work{{}, x.dtype, x.dims[0], x.dims[1], 0, {}};
    Spatial kernel{}, pads{}, strides{};
    cudnnPoolingMode_t mode{};
    cudnnNanPropagation_t nans{};
    accepted(cudnnGetPoolingNdDescriptor(window, kernel.size(), &mode, &nans, &work.rank, kernel.data(), pads.data(),
                                         strides.data()));
    Extents dims(work.rank + 2);
    accepted(cudnnGetPoolingNdForwardOutputDim(window, from, work.rank + 2, dims.data()));
    insist(dims == y.dims && x.dtype == y.dtype && nans == CUDNN_PROPAGATE_NAN, "a pool's result fits, and keeps NaNs");
    work.kind = mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING   ? cuda::PoolKind::mean
                : mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? cuda::PoolKind::mean_with_padding
                                                                      : cuda::PoolKind::max;
    for (int i = 0; i < work.rank; ++i)
      work.axes[i] = {x.dims[i + 2], y.dims[i + 2], kernel[i], strides[i], 1, pads[i]};
    return launch(handle, "pool", x, work, addresses_of({result, input}), {{x.at(input)}, {y.at(result)}});
  });
}

cudnnStatus_t cudnnAddTensor(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t from, const void* input,
                             const void* beta, cudnnTensorDescriptor_t to, void* result) {
  return enter(lost, [&] {
    require_scaling(alpha, beta, 1);
    const Described bias(from), y(to);
    insist(bias.is_per_channel_of(y) && bias.dtype == y.dtype && bias.dims.size() == y.dims.size(),
           "a bias has a value for each channel");
    return launch(handle, "bias", y, cuda::AddBias{y.planes()}, addresses_of({result, input}),
                  {.reads = {bias.at(input)}, .updates = {y.at(result)}});
  });
}

cudnnStatus_t cudnnBatchNormalizationForwardInference(cudnnHandle_t handle, cudnnBatchNormMode_t mode,
                                                      const void* alpha, const void* beta, cudnnTensorDescriptor_t x,
                                                      const void* input, cudnnTensorDescriptor_t y, void* result,
                                                      cudnnTensorDescriptor_t parameters, const void* scale,
                                                      const void* bias, const void* mean, const void* variance,
                                                      double epsilon) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    insist(mean && variance, "inference is given its statistics");
    return normalize(handle, mode, Described(x), Described(y), Described(parameters), epsilon,
                     addresses_of({result, input, scale, bias, mean, variance}));
  });
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha,
                                                     const void* beta, cudnnTensorDescriptor_t x, const void* input,
                                                     cudnnTensorDescriptor_t y, void* result,
                                                     cudnnTensorDescriptor_t parameters, const void* scale,
                                                     const void* bias, double /*momentum*/, void* running_mean,
                                                     void* running_variance, double epsilon, void* saved_mean,
                                                     void* saved_variance) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    insist(!running_mean && !running_variance && !saved_mean && !saved_variance, "no statistics are asked for");
    return normalize(handle, mode, Described(x), Described(y), Described(parameters), epsilon,
                     addresses_of({result, input, scale, bias}));
  });
}

cudnnStatus_t cudnnGetReductionWorkspaceSize(cudnnHandle_t /*handle*/, cudnnReduceTensorDescriptor_t /*reduction*/,
                                             cudnnTensorDescriptor_t /*from*/, cudnnTensorDescriptor_t to,
                                             std::size_t* bytes) {
  return enter(lost, [&] { return *bytes = reduction_workspace(Described(to)), CUDNN_STATUS_SUCCESS; });
}

cudnnStatus_t cudnnReduceTensor(cudnnHandle_t handle, cudnnReduceTensorDescriptor_t reduction, void* /*indices*/,
                                std::size_t /*index_bytes*/, void* workspace, std::size_t bytes, const void* alpha,
                                cudnnTensorDescriptor_t from, const void* input, const void* beta,
                                cudnnTensorDescriptor_t to, void* result) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    require_workspace(workspace, bytes);
    const Described x(from), y(to);
    cudnnReduceTensorOp_t fold{};
    cudnnDataType_t sums{};
    cudnnNanPropagation_t nans{};
    cudnnReduceTensorIndices_t indices{};
    cudnnIndicesType_t index_type{};
    accepted(cudnnGetReduceTensorDescriptor(reduction, &fold, &sums, &nans, &indices, &index_type));
    insist(sums == CUDNN_DATA_FLOAT && nans == CUDNN_PROPAGATE_NAN && indices == CUDNN_REDUCE_TENSOR_NO_INDICES,
           "a reduction is in float32, keeps NaNs and yields no indices");
    insist(x.dtype == y.dtype && x.dims.size() == y.dims.size() && bytes >= reduction_workspace(y),
           "a reduction's result and workspace fit");
    const std::map<cudnnReduceTensorOp_t, cuda::Fold> folds{{CUDNN_REDUCE_TENSOR_ADD, cuda::Fold::sum},
                                                            {CUDNN_REDUCE_TENSOR_AVG, cuda::Fold::mean},
                                                            {CUDNN_REDUCE_TENSOR_MAX, cuda::Fold::max},
                                                            {CUDNN_REDUCE_TENSOR_MIN, cuda::Fold::min}};
    return launch(handle, "reduction", x, cuda::TensorReduce{folds.at(fold), x.dtype, x.dims, y.dims},
                  addresses_of({result, input}), {{x.at(input)}, {y.at(result)}});
  });
}

cudnnStatus_t cudnnLRNCrossChannelForward(cudnnHandle_t handle, cudnnLRNDescriptor_t norm, cudnnLRNMode_t /*mode*/,
                                          const void* alpha, cudnnTensorDescriptor_t from, const void* input,
                                          const void* beta, cudnnTensorDescriptor_t to, void* result) {
  return enter(lost, [&] {
    require_scaling(alpha, beta);
    const Described x(from), y(to);
    insist(x == y, "a normalization keeps its input's shape");
    unsigned size = 0;
    double factor = 0, power = 0, offset = 0;
    accepted(cudnnGetLRNDescriptor(norm, &size, &factor, &power, &offset));
    const cuda::ResponseNorm work{x.planes(), static_cast<cuda::Index>(size), static_cast<float>(factor),
                                  static_cast<float>(power), static_cast<float>(offset)};
    return launch(handle, "normalization", x, work, addresses_of({result, input}), {{x.at(input)}, {y.at(result)}});
  });
}
