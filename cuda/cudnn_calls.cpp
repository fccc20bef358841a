// Convolution, pooling and normalization by channel, through cuDNN.

#include <algorithm>
#include <span>

#include "context.h"

namespace equigraph::cuda {
namespace {

using Sizes = std::vector<int>;

// cuDNN takes its scaling factors as floats, for float16 data too.
constexpr float one = 1, zero = 0;

cudnnDataType_t data_type(DataType dtype) { return dtype == DataType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT; }

/// `sizes`, followed by one field of each spatial axis.
template <class Window>
Sizes spatial(const Window& window, Index Slide::* field, Sizes sizes = {}) {
  for (const Slide& axis : std::span(window.axes).first(window.rank)) sizes.push_back(axis.*field);
  return sizes;
}

Owned<cudnnTensorDescriptor_t> describe(DataType dtype, const Sizes& dims) {
  Sizes strides(dims.size(), 1);
  for (std::size_t axis = dims.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
  auto tensor = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensorNdDescriptor(tensor.get(), data_type(dtype), static_cast<int>(dims.size()), dims.data(),
                                   strides.data()));
  return tensor;
}

Owned<cudnnTensorDescriptor_t> describe(const Planes& planes) {
  return describe(planes.dtype, {planes.batch, planes.channels, planes.pixels, 1});
}

class ConvolutionCall {
 public:
  ConvolutionCall(const Convolution& work, const Binding& binding)
      : work_(work),
        binding_(binding),
        x_(describe(work.dtype, spatial(work, &Slide::input, {work.batch, work.channels}))),
        y_(describe(work.dtype, spatial(work, &Slide::output, {work.batch, work.filters}))),
        filter_(create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)) {
    check(
        cudnnSetFilterNdDescriptor(filter_.get(), data_type(work.dtype), CUDNN_TENSOR_NCHW, work.rank + 2,
                                   spatial(work, &Slide::kernel, {work.filters, work.channels / work.groups}).data()));
  }

  /// The algorithms that the heuristic ranks best, and the two that take nearly every shape.
  std::vector<ConvolutionAlgorithm> candidates() const {
    constexpr std::size_t most_ranked = 3;
    // On float32, every math type but FMA allows TF32. The heuristic may answer with another than it was asked for.
    const bool is_half = work_.dtype == DataType::f16, needs_fma = !is_half && !binding_.tf32;
    const cudnnMathType_t plain = needs_fma ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
    int count = 0;
    check(cudnnGetConvolutionForwardAlgorithmMaxCount(handle(), &count));
    std::vector<cudnnConvolutionFwdAlgoPerf_t> ranked(count);
    check(cudnnGetConvolutionForwardAlgorithm_v7(handle(), x_.get(), filter_.get(),
                                                 window(is_half ? CUDNN_TENSOR_OP_MATH : plain).get(), y_.get(), count,
                                                 &count, ranked.data()));
    std::vector<ConvolutionAlgorithm> algorithms;
    const auto add = [&](ConvolutionAlgorithm algorithm) {
      if (std::ranges::count(algorithms, algorithm) == 0 && fits(algorithm)) algorithms.push_back(algorithm);
    };
    for (const auto& entry : std::span(ranked).first(count)) {
      if (entry.status == CUDNN_STATUS_SUCCESS && algorithms.size() < most_ranked)
        add({entry.algo, needs_fma ? plain : entry.mathType});
    }
    add({CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, plain});
    add({CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, plain});
    return algorithms;
  }

  Enqueue with(ConvolutionAlgorithm algorithm) const {
    return [*this, method = algorithm.method, descriptor = window(algorithm.math)] {
      const auto& at = binding_.addresses.at;
      check(cudnnConvolutionForward(handle(), &one, x_.get(), at[1], filter_.get(), at[2], descriptor.get(), method,
                                    binding_.context.workspace.get(), Context::workspace_bytes, &zero, y_.get(),
                                    at[0]));
    };
  }

 private:
  cudnnHandle_t handle() const { return binding_.context.cudnn.get(); }

  Owned<cudnnConvolutionDescriptor_t> window(cudnnMathType_t math) const {
    auto result = create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    check(cudnnSetConvolutionNdDescriptor(
        result.get(), work_.rank, spatial(work_, &Slide::pad).data(), spatial(work_, &Slide::stride).data(),
        spatial(work_, &Slide::dilation).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(result.get(), work_.groups));
    check(cudnnSetConvolutionMathType(result.get(), math));
    return result;
  }

  /// Whether the algorithm takes this convolution, within our workspace.
  bool fits(ConvolutionAlgorithm algorithm) const {
    std::size_t bytes = 0;
    return cudnnGetConvolutionForwardWorkspaceSize(handle(), x_.get(), filter_.get(), window(algorithm.math).get(),
                                                   y_.get(), algorithm.method, &bytes) == CUDNN_STATUS_SUCCESS &&
           bytes <= Context::workspace_bytes;
  }

  Convolution work_;
  Binding binding_;
  Owned<cudnnTensorDescriptor_t> x_, y_;
  Owned<cudnnFilterDescriptor_t> filter_;
};

}  // namespace

Enqueue prepare(const Convolution& work, const Binding& binding) {
  return tuned(ConvolutionCall(work, binding), work, binding, binding.context.convolutions);
}

Enqueue prepare(const Pool& work, const Binding& binding) {
  const cudnnPoolingMode_t mode = work.kind == PoolKind::max    ? CUDNN_POOLING_MAX
                                  : work.kind == PoolKind::mean ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                                                : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  const auto window = create(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
  check(cudnnSetPoolingNdDescriptor(window.get(), mode, CUDNN_PROPAGATE_NAN, work.rank,
                                    spatial(work, &Slide::kernel).data(), spatial(work, &Slide::pad).data(),
                                    spatial(work, &Slide::stride).data()));
  const auto x = describe(work.dtype, spatial(work, &Slide::input, {work.batch, work.channels}));
  const auto y = describe(work.dtype, spatial(work, &Slide::output, {work.batch, work.channels}));
  return [=] {
    const auto& at = binding.addresses.at;
    check(cudnnPoolingForward(binding.context.cudnn.get(), window.get(), &one, x.get(), at[1], &zero, y.get(), at[0]));
  };
}

Enqueue prepare(const AddBias& work, const Binding& binding) {
  const auto y = describe(work.planes), bias = describe(work.planes.dtype, {1, work.planes.channels, 1, 1});
  return [=] {
    const auto& at = binding.addresses.at;
    check(cudnnAddTensor(binding.context.cudnn.get(), &one, bias.get(), at[1], &one, y.get(), at[0]));
  };
}

Enqueue prepare(const BatchNorm& work, const Binding& binding) {
  const auto data = describe(work.planes), parameters = describe(DataType::f32, {1, work.planes.channels, 1, 1});
  return [=] {
    const auto& at = binding.addresses.at;
    check(cudnnBatchNormalizationForwardInference(binding.context.cudnn.get(), CUDNN_BATCHNORM_SPATIAL, &one, &zero,
                                                  data.get(), at[1], data.get(), at[0], parameters.get(), at[2], at[3],
                                                  at[4], at[5], work.epsilon));
  };
}

Enqueue prepare(const ResponseNorm& work, const Binding& binding) {
  const auto data = describe(work.planes);
  const auto norm = create(cudnnCreateLRNDescriptor, cudnnDestroyLRNDescriptor);
  check(cudnnSetLRNDescriptor(norm.get(), work.size, work.alpha, work.beta, work.bias));
  return [=] {
    const auto& at = binding.addresses.at;
    check(cudnnLRNCrossChannelForward(binding.context.cudnn.get(), norm.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1, &one,
                                      data.get(), at[1], &zero, data.get(), at[0]));
  };
}

}  // namespace equigraph::cuda
