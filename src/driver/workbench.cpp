#include "driver/workbench.h"

#include "support/fail.h"
#include "target/cpu/cpu_target.h"
#include "target/cuda/cuda_target.h"
#include "target/provider/provider_target.h"
#include "target/static/static_target.h"

namespace equigraph {
namespace {

/// The first that works of our CUDA plugin, the runtime's CUDA provider and the CPU.
std::unique_ptr<Target> best_target(Runtime& runtime, Stage& stage, RunOptions options, std::int64_t model_bytes) {
  std::string obstacles;
  const auto attempt = [&](auto make) -> std::unique_ptr<Target> {
    try {
      return make();
    } catch (const WorkerKilled&) {
      throw;
    } catch (const DeviceError& error) {
      obstacles += (obstacles.empty() ? "" : "; and ") + std::string(error.what());
      return nullptr;
    }
  };
  if (auto target = attempt([&] { return make_cuda_target(runtime, stage, options); })) {
    tell(options, fmt::format("Target: cuda, on {}", target->identity().device));
    return target;
  }
  options.provider = "cuda";
  if (runtime.has_provider(options.provider)) {
    if (auto target = attempt([&] { return make_provider_target(runtime, stage, options); })) {
      tell(options, fmt::format("Target: the CUDA provider, on {} ({})", target->identity().device, obstacles));
      return target;
    }
  }
  tell(options, fmt::format("Target: cpu ({})", obstacles));
  return make_cpu_target(runtime, stage, options.threads, model_bytes);
}

}  // namespace

Workbench::Workbench(const RunOptions& options, std::int64_t model_bytes) : runtime(options.ort_library, model_bytes) {
  if (options.threads < 0 || options.device < 0)
    throw InputError("the thread count and the device number cannot be negative");
  if (!(options.rtol.value_or(0) >= 0 && options.atol.value_or(0) >= 0))
    throw InputError("a tolerance cannot be negative");
  if (options.provider.empty() && (!options.provider_options.empty() || !options.provider_library.empty()))
    throw InputError("--provider-option and --provider-library need --provider, to say which provider they are for");
  aim_at(options, model_bytes);
}

void Workbench::aim_at(const RunOptions& options, std::int64_t model_bytes) {
  target.reset();
  if (!options.provider.empty()) {
    if (options.target == "static" || options.target == "static-cuda")
      fail<InputError>("the {} target runs nothing, and so takes no --provider", options.target);
    target = make_provider_target(runtime, stage, options);
  } else if (options.target == "static") {
    target = make_static_target();
  } else if (options.target == "static-cuda") {
    target = make_static_cuda_target(runtime.version());
  } else if (options.target == "cpu") {
    target = make_cpu_target(runtime, stage, options.threads, model_bytes);
  } else if (options.target == "cuda") {
    target = make_cuda_target(runtime, stage, options);
  } else if (options.target == "auto") {
    target = best_target(runtime, stage, options, model_bytes);
  } else {
    fail<InputError>("there is no target '{}'; choose auto, cuda, cpu, static or static-cuda", options.target);
  }
}

}  // namespace equigraph
