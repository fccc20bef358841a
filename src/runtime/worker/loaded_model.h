#pragma once

#include "runtime/worker/provider_setup.h"

namespace equigraph {

/// A session, with the feeds that were bound to it.
class LoadedModel {
 public:
  /// `provider` is null for the CPU provider as the runtime sets it up. `release` is the runtime's minor version.
  LoadedModel(Ort::Env& environment, int release, const ProviderSetup* provider, const std::string& file,
              Ort::SessionOptions& options);

  void bind(int slot, std::vector<std::string> names, const std::vector<Tensor>& tensors);
  Outputs run(int slot);
  Micros time(int slot, int runs);
  std::optional<Placement> placement() const;
  /// Returns the file that the profile is in.
  std::string end_profiling();

 private:
  struct BoundFeed {
    std::vector<std::string> names;
    std::vector<Ort::Value> values;
    std::optional<Ort::IoBinding> on_device;  ///< Made when the feed is first timed on a provider.
  };

  std::vector<Ort::Value> run_on_host(const BoundFeed& feed);
  std::vector<Ort::Value> replay(int slot);
  Micros time_on_device(int slot, int runs);
  void bind_outputs(Ort::IoBinding& binding) const;
  void wait_for(Ort::IoBinding& binding) const;

  Ort::Env& environment_;
  int release_;
  const ProviderSetup* provider_;
  Ort::Session session_{nullptr};
  std::vector<std::string> output_names_;
  std::map<int, BoundFeed> feeds_;
};

}  // namespace equigraph
