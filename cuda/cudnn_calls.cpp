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
      : binding_(binding),
        x_(describe(work.dtype, spatial(work, &Slide::input, {work.batch, work.channels}))),
        y_(describe(work.dtype, spatial(work, &Slide::output, {work.batch, work.filters}))),
        filter_(create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)),
        window_(create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)) {
    check(
        cudnnSetFilterNdDescriptor(filter_.get(), data_type(work.dtype), CUDNN_TENSOR_NCHW, work.rank + 2,
                                   spatial(work, &Slide::kernel, {work.filters, work.channels / work.groups}).data()));
    check(cudnnSetConvolutionNdDescriptor(window_.get(), work.rank, spatial(work, &Slide::pad).data(),
                                          spatial(work, &Slide::stride).data(), spatial(work, &Slide::dilation).data(),
                                          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(window_.get(), work.groups));
    // The default allows TF32 on float32 data.
    const cudnnMathType_t single = binding.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
    check(cudnnSetConvolutionMathType(window_.get(), work.dtype == DataType::f16 ? CUDNN_TENSOR_OP_MATH : single));
  }

  /// The algorithms that the heuristic ranks best, and the two that take nearly every shape.
  std::vector<cudnnConvolutionFwdAlgo_t> candidates() const {
    constexpr std::size_t most_ranked = 3;
    int count = 0;
    check(cudnnGetConvolutionForwardAlgorithmMaxCount(handle(), &count));
    std::vector<cudnnConvolutionFwdAlgoPerf_t> ranked(count);
    check(cudnnGetConvolutionForwardAlgorithm_v7(handle(), x_.get(), filter_.get(), window_.get(), y_.get(), count,
                                                 &count, ranked.data()));
    std::vector<cudnnConvolutionFwdAlgo_t> algorithms;
    const auto add = [&](cudnnConvolutionFwdAlgo_t algorithm) {
      if (std::ranges::count(algorithms, algorithm) == 0 && fits(algorithm)) algorithms.push_back(algorithm);
    };
    for (const auto& entry : std::span(ranked).first(count)) {
      if (entry.status == CUDNN_STATUS_SUCCESS && algorithms.size() < most_ranked) add(entry.algo);
    }
    add(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
    add(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
    return algorithms;
  }

  Enqueue with(cudnnConvolutionFwdAlgo_t algorithm) const {
    return [*this, algorithm] {
      const auto& at = binding_.addresses.at;
      check(cudnnConvolutionForward(handle(), &one, x_.get(), at[1], filter_.get(), at[2], window_.get(), algorithm,
                                    binding_.context.workspace.get(), Context::workspace_bytes, &zero, y_.get(),
                                    at[0]));
    };
  }

 private:
  cudnnHandle_t handle() const { return binding_.context.cudnn.get(); }

  /// Whether the algorithm takes this convolution, within our workspace.
  bool fits(cudnnConvolutionFwdAlgo_t algorithm) const {
    std::size_t bytes = 0;
    return cudnnGetConvolutionForwardWorkspaceSize(handle(), x_.get(), filter_.get(), window_.get(), y_.get(),
                                                   algorithm, &bytes) == CUDNN_STATUS_SUCCESS &&
           bytes <= Context::workspace_bytes;
  }

  Binding binding_;
  Owned<cudnnTensorDescriptor_t> x_, y_;
  Owned<cudnnFilterDescriptor_t> filter_;
  Owned<cudnnConvolutionDescriptor_t> window_;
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
