#pragma once

#include <map>

#include "status.h"
#include "target/cuda/launch.h"
#include "timing.h"

namespace equigraph::cuda {

/// Not every method runs with every type of math.
struct ConvolutionAlgorithm {
  cudnnConvolutionFwdAlgo_t method;
  cudnnMathType_t math;
  friend bool operator==(const ConvolutionAlgorithm&, const ConvolutionAlgorithm&) = default;
};

/// What all programs on a GPU share. They run one at a time, on one stream, so one workspace serves them all.
struct Context {
  static constexpr std::size_t workspace_bytes = std::size_t{256} << 20;

  Owned<cudaStream_t> stream;
  Owned<void*> workspace;
  Owned<cudnnHandle_t> cudnn;
  Owned<cublasLtHandle_t> cublas;
  /// What tuning chose, by the call and whether TF32 was allowed.
  std::map<std::pair<Convolution, bool>, ConvolutionAlgorithm> convolutions;
  std::map<std::pair<Product, bool>, cublasLtMatmulAlgo_t> products;
};

/// One launch, about to be prepared. Tuning runs it, so its inputs must hold data.
struct Binding {
  Context& context;
  Addresses addresses;
  bool tf32;
};

/// A library call with the fastest of its `candidates()`, which are timed unless `chosen` already has the answer.
template <class Call, class Record, class Algorithm>
Enqueue tuned(const Call& call, const Record& work, const Binding& binding,
              std::map<std::pair<Record, bool>, Algorithm>& chosen) {
  const std::pair key{work, binding.tf32};
  if (!chosen.contains(key)) {
    const std::vector<Algorithm> algorithms = call.candidates();
    std::vector<Enqueue> candidates;
    for (const Algorithm& algorithm : algorithms) candidates.push_back(call.with(algorithm));
    chosen.emplace(key, algorithms[fastest(binding.context.stream.get(), candidates)]);
  }
  return call.with(chosen.at(key));
}

// Each makes the descriptors that a record needs, and picks its algorithm.
Enqueue prepare(const Convolution& work, const Binding& binding);
Enqueue prepare(const Pool& work, const Binding& binding);
Enqueue prepare(const AddBias& work, const Binding& binding);
Enqueue prepare(const BatchNorm& work, const Binding& binding);
Enqueue prepare(const ResponseNorm& work, const Binding& binding);
Enqueue prepare(const Product& work, const Binding& binding);

}  // namespace equigraph::cuda
