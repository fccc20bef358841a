#include "target/cuda/device.h"

#include <dlfcn.h>

#include <cstdlib>

#include "runtime/locate.h"
#include "support/fail.h"

namespace equigraph::cuda {

std::unique_ptr<Device> open_gpu(int number) {
  if (const char* named = std::getenv("EQUIGRAPH_CUDA_PLUGIN"); named && *named)
    return open_gpu(number, fs::absolute(named));
  // The driver comes first, because the plugin's libraries are large and slow to load.
  if (!dlopen("libcuda.so.1", RTLD_LAZY)) fail<DeviceError>("there is no NVIDIA driver: {}", dlerror());
  return open_gpu(number, companion_file("libequigraph_cuda.so"));
}

std::unique_ptr<Device> open_gpu(int number, const fs::path& file) {
  if (!fs::exists(file)) {
    fail<DeviceError>(
        "there is no CUDA plugin at '{}'; run scripts/build where CMake finds the CUDA Toolkit and cuDNN 9",
        file.string());
  }
  void* plugin = dlopen(file.c_str(), RTLD_NOW);
  void* entry = plugin ? dlsym(plugin, "equigraph_open_gpu") : nullptr;
  if (!entry) {
    fail<DeviceError>(
        "the CUDA plugin does not load: {}; add that library's folder to LD_LIBRARY_PATH, or install the wheel with "
        "its extra [cuda]",
        dlerror());
  }
  return std::unique_ptr<Device>(reinterpret_cast<decltype(&equigraph_open_gpu)>(entry)(number));
}

}  // namespace equigraph::cuda
