#include "runtime/worker/provider_setup.h"

#include <fmt/ranges.h>

#include "runtime/provider_name.h"
#include "runtime/worker/cuda_driver.h"
#include "support/fail.h"

namespace equigraph {
namespace {

constexpr int first_with_plug_ins = 22;

std::string device_id_of(const Provider& provider) {
  return provider.options.contains("device_id") ? provider.options.at("device_id") : "0";
}

}  // namespace

ProviderSetup::ProviderSetup(Ort::Env& environment, int release, Provider provider)
    : environment_(environment), release_(release), provider_(std::move(provider)) {
  const std::string wanted = short_provider_name(provider_.name);
  std::vector<std::string> known = Ort::GetAvailableProviders();
  if (!provider_.library.empty()) {
    if (release_ < first_with_plug_ins) fail<DeviceError>("plug-ins need version 1.{} or later", first_with_plug_ins);
    environment_.RegisterExecutionProviderLibrary(wanted.c_str(), provider_.library);
    for (const Ort::ConstEpDevice& device : environment_.GetEpDevices()) {
      if (devices_.empty() && short_provider_name(device.EpName()) == wanted) devices_.push_back(device);
    }
    if (devices_.empty()) fail<DeviceError>("'{}' offers no device for it", provider_.library.string());
    known = {devices_[0].EpName()};
  }
  const auto found = std::ranges::find(known, wanted, short_provider_name);
  if (found == known.end()) {
    std::ranges::transform(known, known.begin(), short_provider_name);
    fail<DeviceError>("this build has only {}", fmt::join(known, ", "));
  }
  full_name_ = *found;
}

std::string ProviderSetup::device() const {
  // The provider itself names an option that is not a number.
  if (runs_on_cuda()) return cuda_driver::device_name(std::strtol(device_id_of(provider_).c_str(), nullptr, 10));
  if (devices_.empty()) return "";
  const Ort::ConstHardwareDevice hardware = devices_[0].Device();
  const char* description = hardware.Metadata().GetValue("Description");
  return description ? description : fmt::format("{} device {:#x}", hardware.Vendor(), hardware.DeviceId());
}

bool ProviderSetup::runs_on_cuda() const {
  const std::string name = short_provider_name(full_name_);
  return name == "cuda" || name == "tensorrt";
}

void ProviderSetup::append_to(Ort::SessionOptions& options) const {
  using Entries = std::unordered_map<std::string, std::string>;
  const Entries entries(provider_.options.begin(), provider_.options.end());
  const auto append_cuda = [&](const Entries& own) {
    Ort::CUDAProviderOptions cuda;
    cuda.Update(own);
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  };
  const std::string name = short_provider_name(full_name_);
  if (is_plug_in()) {
    options.AppendExecutionProvider_V2(environment_, devices_, entries);
  } else if (name == "cuda") {
    append_cuda(entries);
  } else if (name == "tensorrt") {
    Ort::TensorRTProviderOptions tensorrt;
    tensorrt.Update(entries);
    options.AppendExecutionProvider_TensorRT_V2(*tensorrt);
    // What TensorRT cannot build stays on the GPU, as the runtime's makers advise.
    append_cuda({{"device_id", device_id_of(provider_)}});
  } else if (name != "cpu") {
    // Before plug-ins, this call took a name without its ending.
    options.AppendExecutionProvider(release_ < first_with_plug_ins ? full_name_.substr(0, name.size()) : full_name_,
                                    entries);
  }
}

}  // namespace equigraph
