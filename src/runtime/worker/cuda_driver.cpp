#include "runtime/worker/cuda_driver.h"

#include <dlfcn.h>

#include <array>

#include "support/fail.h"

namespace equigraph::cuda_driver {
namespace {

/// Returns a `CUresult`, which is 0 for success.
template <class... Arguments>
int call(const char* name, Arguments... arguments) {
  constexpr int not_found = 500;
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = driver ? dlsym(driver, name) : nullptr;
  return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : not_found;
}

}  // namespace

std::string device_name(int number) {
  std::array<char, 256> name{};
  int device = 0;
  const bool is_named = call("cuInit", 0U) == 0 && call("cuDeviceGet", &device, number) == 0 &&
                        call("cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device) == 0;
  return is_named ? name.data() : "";
}

// It also fails if a capture was left open, or if CUDA never started. A new process does no harm then either.
bool has_lost_device() { return call("cuCtxSynchronize") != 0; }

std::string read(const void* device_memory, std::size_t bytes) {
  std::string copy(bytes, '\0');
  if (const int error = bytes > 0 ? call("cuMemcpyDtoH_v2", copy.data(), device_memory, bytes) : 0; error != 0)
    fail<DeviceError>("an output cannot be copied from the GPU: CUDA error {}", error);
  return copy;
}

}  // namespace equigraph::cuda_driver
