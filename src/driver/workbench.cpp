#include "driver/workbench.h"

#include "support/fail.h"
#include "target/cpu/cpu_target.h"
#include "target/cuda/cuda_target.h"
#include "target/provider/provider_target.h"
#include "target/static/static_target.h"

namespace equigraph {

Workbench::Workbench(const RunOptions& options, std::int64_t model_bytes) : runtime(options.ort_library, model_bytes) {
  if (options.threads < 0 || options.device < 0)
    throw InputError("the thread count and the device number cannot be negative");
  if (!(options.rtol.value_or(0) >= 0 && options.atol.value_or(0) >= 0))
    throw InputError("a tolerance cannot be negative");
  if (options.provider.empty() && (!options.provider_options.empty() || !options.provider_library.empty()))
    throw InputError("--provider-option and --provider-library need --provider, to say which provider they are for");
  if (!options.provider.empty()) {
    if (options.target == "static") throw InputError("the static target runs nothing, and so takes no --provider");
    target = make_provider_target(runtime, stage, options);
  } else if (options.target == "static") {
    target = make_static_target();
  } else if (options.target == "cpu") {
    target = make_cpu_target(runtime, stage, options.threads, model_bytes);
  } else if (options.target == "cuda") {
    target = make_cuda_target(runtime, stage, options);
  } else if (options.target == "auto") {
    try {
      target = make_cuda_target(runtime, stage, options);
      tell(options, fmt::format("Target: cuda, on {}", target->identity().device));
    } catch (const WorkerKilled&) {
      throw;
    } catch (const DeviceError& error) {
      target = make_cpu_target(runtime, stage, options.threads, model_bytes);
      tell(options, fmt::format("Target: cpu ({})", error.what()));
    }
  } else {
    fail<InputError>("there is no target '{}'; choose auto, cuda, cpu or static", options.target);
  }
}

}  // namespace equigraph
