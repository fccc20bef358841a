#include "target/static/static_target.h"

#include "support/fail.h"
#include "target/static/charges.h"

namespace equigraph {
namespace {

std::string signature(const Charge& charge) { return fmt::format("{} {}", charge.type, charge.time.count()); }

class StaticTarget : public Target {
 public:
  StaticTarget(std::string name, std::vector<KnownProvider> providers)
      : identity_{std::move(name)}, providers_(std::move(providers)) {}

  const TargetIdentity& identity() const override { return identity_; }
  std::vector<KnownProvider> estimated_providers() const override { return providers_; }

  std::vector<Kernel> lower(const Model& model) override {
    std::vector<Kernel> kernels;
    for (const Charge& charge : charges_of(model.graph, providers_[0]))
      kernels.push_back({signature(charge), charge.type});
    return kernels;
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    KernelTimes times;
    for (const Model* model : models) {
      for (const Charge& charge : charges_of(model->graph, providers_[0])) times[signature(charge)] = charge.time;
    }
    return times;
  }

  std::unique_ptr<Executable> load(const fs::path& /*model*/, const Feed& /*feed*/) override {
    fail<InputError>("the {} target runs nothing; use --target cpu or --target cuda", identity_.name);
  }

 private:
  TargetIdentity identity_;
  std::vector<KnownProvider> providers_;
};

}  // namespace

std::unique_ptr<Target> make_static_target() {
  return std::make_unique<StaticTarget>("static", std::vector{KnownProvider::cuda, KnownProvider::cpu});
}

std::unique_ptr<Target> make_static_cuda_target(const std::string& release) {
  return std::make_unique<StaticTarget>("static-cuda", std::vector{cuda_provider_of(release)});
}

}  // namespace equigraph
