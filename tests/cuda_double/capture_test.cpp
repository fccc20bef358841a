// The double's rules for stream capture. The plugin breaks none of them, so this calls the runtime's functions itself.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "cuda/devices.h"

namespace equigraph::testing {
namespace {

#define DOUBLE(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(dlopen(double_file().c_str(), RTLD_NOW), #function))

/// The error that an action causes during a capture.
std::string while_capturing(const std::function<void(cudaStream_t, void*)>& action) {
  const auto device = cuda::open_gpu(0, double_file());
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  void* memory = nullptr;
  DOUBLE(cudaStreamCreateWithFlags)(&stream, cudaStreamNonBlocking);
  DOUBLE(cudaMalloc)(&memory, 4);
  DOUBLE(cudaStreamBeginCapture)(stream, cudaStreamCaptureModeRelaxed);
  action(stream, memory);
  std::string error = DOUBLE(cudaGetErrorString)(DOUBLE(cudaStreamEndCapture)(stream, &graph));
  DOUBLE(cudaGraphDestroy)(graph);
  DOUBLE(cudaFree)(memory);
  DOUBLE(cudaStreamDestroy)(stream);
  return error;
}

TEST(CudaDoubleCapture, TakesLaunchesAndRefusesWhatWaitsOrAllocates) {
  using ::testing::HasSubstr;
  if (!fs::exists(double_file())) GTEST_SKIP() << "the double is not beside the tests";
  float value = 0;
  EXPECT_EQ(while_capturing([](auto stream, void* memory) {
              DOUBLE(cudaMemsetAsync)
              (memory, 0, 4, stream);
            }),
            "no error");
  EXPECT_THAT(while_capturing([](auto, void* memory) {
                DOUBLE(cudaMemsetAsync)
                (memory, 0, 4, nullptr);
              }),
              HasSubstr("default stream"));
  EXPECT_THAT(while_capturing([](auto stream, void*) {
                DOUBLE(cudaStreamSynchronize)
                (stream);
              }),
              HasSubstr("nothing waits"));
  EXPECT_THAT(while_capturing([](auto, void* memory) {
                DOUBLE(cudaMalloc)
                (&memory, 4);
              }),
              HasSubstr("nothing is allocated"));
  EXPECT_THAT(while_capturing([&](auto stream, void* memory) {
                DOUBLE(cudaMemcpyAsync)(&value, memory, 4, cudaMemcpyDeviceToHost, stream);
              }),
              HasSubstr("not captured"));
}

}  // namespace
}  // namespace equigraph::testing
