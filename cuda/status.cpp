#include "status.h"

#include <array>
#include <filesystem>
#include <string>

#include "equigraph/error.h"

namespace equigraph::cuda {
namespace {

[[noreturn]] void failed(const std::string& status, const std::source_location& place) {
  throw CallFailed(status + " at " + std::filesystem::path(place.file_name()).filename().string() + ":" +
                   std::to_string(place.line()));
}

}  // namespace

void check(cudaError_t status, std::source_location place) {
  if (status != cudaSuccess) failed(cudaGetErrorString(status), place);
}

void check(cudnnStatus_t status, std::source_location place) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  failed(cudnnGetErrorString(status) + (detail[0] != '\0' ? std::string(" (") + detail.data() + ")" : ""), place);
}

void check(cublasStatus_t status, std::source_location place) {
  if (status != CUBLAS_STATUS_SUCCESS) failed(cublasLtGetStatusName(status), place);
}

void require_alive(const CallFailed& failure) {
  // An error that ruins the context comes back from every later call. Any other is cleared by reading it.
  cudaGetLastError();
  if (const cudaError_t status = cudaDeviceSynchronize(); status != cudaSuccess)
    throw DeviceError(std::string("the GPU is lost: ") + cudaGetErrorString(status) + ", after " + failure.what());
}

}  // namespace equigraph::cuda
