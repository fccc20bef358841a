#pragma once

// The state of the test double: a virtual clock, device memory, and the failures that a test asks for.
//
// Its times are made up. They come from counts of bytes and operations, and say nothing about any GPU.

#include <cuda_runtime_api.h>

#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>

#include "cuda/library_calls.h"
#include "cuda_double/memory.h"

/// What a `cudaStream_t` points to.
struct CUstream_st {
  std::optional<equigraph::testing::Tasks> capture;
};

namespace equigraph::testing {

using Nanos = std::chrono::nanoseconds;

/// Read from the environment whenever the device is opened. docs/cuda.md lists the variables.
struct Faults {
  std::string refused;  ///< A glob. The libraries refuse the calls whose descriptions match it.
  std::size_t memory = std::size_t{16} << 30;
  std::optional<std::int64_t> lost_after;  ///< A number of launches.
};

struct Machine {
  /// Starts afresh, with a working device. A real one stays lost until the process ends.
  void open();
  bool refuses(const std::function<std::string()>& describe) const;

  /// Takes a call from the host: the stream runs it after what it has, or records it if it is capturing.
  void launch(cudaStream_t stream, Task task);
  void replay(cudaStream_t stream, const Tasks& graph);
  /// Moves the host's clock to when the device reaches `time`.
  void wait_until(Nanos time);

  std::recursive_mutex lock;
  Memory memory;
  Faults faults;
  std::string lost;  ///< Why the device is lost. Empty while it works.
  int captures = 0;  ///< How many streams are capturing.
  Nanos host_time{}, device_time{};
  std::int64_t launches = 0;

 private:
  void run(const std::shared_ptr<const Task>& task);
};

Machine& machine();

/// Runs the body of an entry point, or returns `failure` if the device is lost. A broken rule loses the device, since
/// the plugin passes over any lesser error, and `cudaGetErrorString` then names the rule.
template <class Status, class Body>
Status enter(Status failure, Body body) {
  const std::scoped_lock lock(machine().lock);
  if (!machine().lost.empty()) return failure;
  try {
    return body();
  } catch (const std::logic_error& broken) {
    machine().lost = std::string("in the test double, ") + broken.what();
    return failure;
  }
}

inline std::int64_t size_of(DataType dtype) {
  using enum DataType;
  return dtype == i64 ? 8 : dtype == f32 || dtype == i32 ? 4 : dtype == f16 ? 2 : 1;
}

inline Region elements(const void* start, DataType dtype, std::int64_t count) {
  return {start, count * size_of(dtype), size_of(dtype)};
}

inline cuda::Addresses addresses_of(std::initializer_list<const void*> operands) {
  cuda::Addresses result{};
  for (int slot = 0; const void* operand : operands) result.at[slot++] = const_cast<void*>(operand);
  return result;
}

/// How long the arithmetic of a convolution or a matrix product takes.
Nanos arithmetic_time(double multiplications, DataType dtype, bool on_tensor_cores);

/// Executes a convolution or a matrix product as tensor cores do: the float32 `factors`, which are operands 1 and 2,
/// are first rounded to TF32.
std::function<void()> in_tf32(std::function<void(const cuda::Addresses&)> compute, const cuda::Addresses& operands,
                              const std::array<Region, 2>& factors);

}  // namespace equigraph::testing
