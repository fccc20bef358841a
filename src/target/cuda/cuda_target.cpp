#include "target/cuda/cuda_target.h"

#include "support/fail.h"
#include "target/cuda/audit.h"
#include "target/cuda/image.h"
#include "target/cuda/kernel_timer.h"
#include "target/cuda/lower.h"
#include "target/provider/provider_target.h"

namespace equigraph {
namespace cuda {
namespace {

/// Raised whenever a change to the lowerings or the kernels makes cached times wrong.
constexpr int kernel_revision = 3;

/// A model on our own executor. It is timed as it is deployed, and answers in the mode for checks.
class PlannedModel : public Executable {
 public:
  PlannedModel(Device& device, Plan plan, Feed feed, Mode mode)
      : device_(device), plan_(std::move(plan)), feed_(std::move(feed)), deployed_(device, plan_, feed_, mode) {}

  Outputs run() override { return LoadedPlan(device_, plan_, feed_, {}).run(); }
  Outputs run_as_deployed() override { return deployed_.run(); }
  Micros time(int runs) override { return deployed_.latency(runs); }

 private:
  Device& device_;
  Plan plan_;
  Feed feed_;
  LoadedPlan deployed_;
};

/// ONNX Runtime's CUDA provider, or null, with a line to the user that says why.
std::unique_ptr<Target> cuda_provider(Runtime& runtime, Stage& stage, RunOptions options) {
  std::string obstacle = "this ONNX Runtime is built without it; name that of onnxruntime-gpu with --ort-library";
  if (runtime.has_provider("cuda")) try {
      options.provider = "cuda";
      return make_provider_target(runtime, stage, options);
    } catch (const WorkerKilled&) {
      throw;
    } catch (const DeviceError& error) {
      obstacle = error.what();
    }
  if (options.progress)
    options.progress("Whole models run on Equigraph's executor, and not on the CUDA provider: " + obstacle);
  return nullptr;
}

class CudaTarget : public Target {
 public:
  CudaTarget(Runtime& runtime, Stage& stage, const RunOptions& options, std::unique_ptr<Device> device)
      : runtime_(runtime),
        stage_(stage),
        options_(options),
        device_(std::move(device)),
        provider_(cuda_provider(runtime, stage, options)) {
    identity_ = {
        "cuda", device_->name(),
        fmt::format("{}, ONNX Runtime {}, Equigraph kernels {}", device_->libraries(), runtime.version(),
                    kernel_revision),
        fmt::format("TF32 {}, {}", options.tf32 ? "on" : "off", options.cuda_graph ? "CUDA graph" : "eager launches"),
        provider_ ? provider_->identity().executor : "Equigraph's CUDA executor"};
  }

  const TargetIdentity& identity() const override { return identity_; }

  std::vector<Kernel> lower(const Model& model) override {
    std::vector<Kernel> kernels;
    for (Step& step : plan(model).steps) kernels.push_back(std::move(step.kernel));
    return kernels;
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& wanted) override {
    std::set<std::string> left = wanted;
    KernelTimer timer(*device_, mode());
    for (auto model = models.begin(); model != models.end() && !left.empty(); ++model) {
      const Plan planned = plan(**model);
      for (const Step& step : planned.steps) {
        if (left.erase(step.kernel.signature) > 0 && step.obstacle.empty()) timer.add(planned, step);
      }
    }
    return std::move(timer).finish();
  }

  std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) override {
    if (provider_) return provider_->load(model, feed);
    Plan planned = make_plan(lower_for_cuda(runtime_, stage_, model).graph, import_for(model, feed).graph);
    return std::make_unique<PlannedModel>(*device_, std::move(planned), feed, mode());
  }

  bool has_own_kernels() const override { return true; }
  bool keeps_layout_between_convolutions() const override { return false; }

  std::vector<std::string> admit(const fs::path& model, const Feed& feed) override {
    return audit(*device_, runtime_, stage_, model, feed, {options_.rtol, options_.atol});
  }

 private:
  Mode mode() const { return {.tuned = true, .tf32 = options_.tf32, .cuda_graph = options_.cuda_graph}; }

  Plan plan(const Model& model) {
    return make_plan(lower_for_cuda(runtime_, stage_, *stage_.write(model, Weights::placeholder)).graph, model.graph);
  }

  Runtime& runtime_;
  Stage& stage_;
  RunOptions options_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Target> provider_;  ///< Null where it does not load.
  TargetIdentity identity_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Target> make_cuda_target(Runtime& runtime, Stage& stage, const RunOptions& options) {
  return make_cuda_target(runtime, stage, options, cuda::open_gpu(options.device));
}

std::unique_ptr<Target> make_cuda_target(Runtime& runtime, Stage& stage, const RunOptions& options,
                                         std::unique_ptr<cuda::Device> device) {
  return std::make_unique<cuda::CudaTarget>(runtime, stage, options, std::move(device));
}

}  // namespace equigraph
