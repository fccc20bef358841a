#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "runtime/runtime.h"

namespace equigraph {

/// Puts sessions on one execution provider. The runtime has a different call for each kind of provider.
class ProviderSetup {
 public:
  /// `release` is the runtime's minor version. Throws, with the cause, if the runtime has no such provider.
  ProviderSetup(Ort::Env& environment, int release, Provider provider);

  const std::string& full_name() const { return full_name_; }
  /// What a plug-in or NVIDIA's driver says of the device. Other providers say nothing.
  std::string device() const;
  bool is_plug_in() const { return !devices_.empty(); }
  bool runs_on_cuda() const;
  bool replays_runs() const { return provider_.replays_runs(); }
  void append_to(Ort::SessionOptions& options) const;

 private:
  Ort::Env& environment_;
  int release_;
  Provider provider_;
  std::string full_name_;
  std::vector<Ort::ConstEpDevice> devices_;
};

}  // namespace equigraph
