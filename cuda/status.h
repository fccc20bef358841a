#pragma once

// Checked calls into CUDA's libraries, and owners for what they create.

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <source_location>
#include <stdexcept>

namespace equigraph::cuda {

/// A call failed. Whether the device survived is not yet known: see `require_alive`.
class CallFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// These throw `CallFailed` with the status's name and the place of the call.
void check(cudaError_t status, std::source_location place = std::source_location::current());
void check(cudnnStatus_t status, std::source_location place = std::source_location::current());
void check(cublasStatus_t status, std::source_location place = std::source_location::current());

/// Clears what a failed call left behind, and throws `DeviceError` if the device is lost. No capture may be under way.
void require_alive(const CallFailed& failure);

/// A handle that is destroyed with its last copy. The status of destroying is the only one that goes unread: there is
/// nothing to do about it, and a lost device fails the next call too.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Calls `make(&handle, arguments...)`.
template <class Handle, class Status, class... Parameters, class... Arguments>
Owned<Handle> create(Status (*make)(Handle*, Parameters...), Status (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  check(make(&handle, arguments...));
  return {handle, destroy};
}

}  // namespace equigraph::cuda
