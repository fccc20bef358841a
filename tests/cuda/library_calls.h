#pragma once

// What the calls into cuDNN and cuBLASLt compute, as plain loops that follow the libraries' documented conventions.

#include <stdexcept>
#include <string>

#include "target/cuda/launch.h"

namespace equigraph::testing {

/// Throws `std::logic_error` unless a rule of CUDA or of its libraries holds.
inline void insist(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(std::string("a call breaks a rule: ") + rule);
}

void execute(const cuda::Convolution& conv, const cuda::Addresses& x);
void execute(const cuda::Pool& pool, const cuda::Addresses& x);
void execute(const cuda::AddBias& add, const cuda::Addresses& x);
void execute(const cuda::BatchNorm& norm, const cuda::Addresses& x);
void execute(const cuda::TensorReduce& reduce, const cuda::Addresses& x);
void execute(const cuda::ResponseNorm& norm, const cuda::Addresses& x);
void execute(const cuda::Product& product, const cuda::Addresses& x);

}  // namespace equigraph::testing
