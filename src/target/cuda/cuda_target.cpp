#include "target/cuda/cuda_target.h"

#include <dlfcn.h>

#include "support/fail.h"

namespace equigraph {

std::unique_ptr<Target> make_cuda_target(Runtime& /*runtime*/, Stage& /*stage*/, const RunOptions& /*options*/) {
  if (!dlopen("libcuda.so.1", RTLD_LAZY)) fail<DeviceError>("there is no NVIDIA driver: {}", dlerror());
  throw DeviceError("this build has no CUDA plugin");
}

}  // namespace equigraph
