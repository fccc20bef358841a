#include "target/cuda/cuda_target.h"

#include "support/fail.h"
#include "target/cuda/audit.h"
#include "target/cuda/image.h"
#include "target/cuda/kernel_timer.h"
#include "target/cuda/lower.h"
#include "target/provider/provider_target.h"
#include "target/provider/transfers.h"

namespace equigraph {
namespace cuda {
namespace {

/// Raised whenever a change to the lowerings or the kernels makes cached times wrong.
constexpr int kernel_revision = 4;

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

/// With a CUDA graph the provider refuses any copy to the host, even one that only the cut of a window brings about.
Provider provider_to_lower_on(RunOptions options) {
  options.provider = "cuda";
  options.cuda_graph = false;
  return provider_for(options);
}

class CudaTarget : public Target {
 public:
  CudaTarget(Runtime& runtime, Stage& stage, const RunOptions& options, std::unique_ptr<Device> device)
      : runtime_(runtime),
        stage_(stage),
        options_(options),
        device_(std::move(device)),
        provider_(cuda_provider(runtime, stage, options)) {
    if (provider_) on_provider_ = runtime.on(provider_to_lower_on(options));
    identity_ = {
        "cuda", device_->name(),
        fmt::format("{}, ONNX Runtime {}, Equigraph kernels {}", device_->libraries(), runtime.version(),
                    kernel_revision),
        fmt::format("TF32 {}, {}", options.tf32 ? "on" : "off", options.cuda_graph ? "CUDA graph" : "eager launches"),
        provider_ ? provider_->identity().executor : "Equigraph's CUDA executor"};
    if (provider_) identity_.lowering = "on the CUDA provider";
  }

  const TargetIdentity& identity() const override { return identity_; }

  std::vector<Kernel> lower(const Model& model) override {
    const Lowered lowered = lower_window(model);
    std::vector<Kernel> kernels(lowered.transfers, transfer_kernel);
    for (Step& step : make_plan(lowered.model.graph, model.graph).steps) kernels.push_back(std::move(step.kernel));
    return kernels;
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& wanted) override {
    if (!loss_.empty()) throw CannotRun(loss_);
    std::set<std::string> left = wanted;
    KernelTimes times;
    if (left.erase(transfer_kernel.signature) > 0) times = provider_->time({}, {transfer_kernel.signature});
    std::vector<Plan> plans;
    std::vector<std::pair<std::size_t, std::size_t>> steps;
    for (auto model = models.begin(); model != models.end() && !left.empty(); ++model) {
      const Plan& plan = plans.emplace_back(make_plan(lower_window(**model).model.graph, (*model)->graph));
      for (std::size_t i = 0; i < plan.steps.size(); ++i) {
        if (left.erase(plan.steps[i].kernel.signature) > 0 && plan.steps[i].obstacle.empty())
          steps.emplace_back(plans.size() - 1, i);
      }
    }
    try {
      KernelTimer timer(*device_, mode());
      for (const auto& [plan, step] : steps) timer.add(plans[plan], plans[plan].steps[step]);
      times.merge(std::move(timer).finish());
    } catch (const DeviceError& loss) {
      if (!provider_) throw;
      go_on_without_executor(loss);
    }
    return times;
  }

  std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) override {
    if (provider_) return provider_->load(model, feed);
    Plan planned = make_plan(lower_for_cuda(runtime_, stage_, model).model.graph, import_for(model, feed).graph);
    return std::make_unique<PlannedModel>(*device_, std::move(planned), feed, mode());
  }

  std::vector<std::unique_ptr<Executable>> load_for_each(const fs::path& model, std::span<const Feed> feeds) override {
    return provider_ ? provider_->load_for_each(model, feeds) : Target::load_for_each(model, feeds);
  }

  std::vector<KnownProvider> estimated_providers() const override { return {cuda_provider_of(runtime_.version())}; }
  bool has_own_kernels() const override { return true; }
  bool keeps_layout_between_convolutions() const override { return false; }
  bool loads_slowly() const override { return provider_ && provider_->loads_slowly(); }
  bool prices_windows() const override { return loss_.empty(); }

  // The audit needs a graph that the CPU provider can run too.
  std::vector<std::string> admit(const fs::path& model, const Feed& feed) override {
    std::vector<std::string> notes = audit(*device_, runtime_, stage_, model, feed, {options_.rtol, options_.atol});
    if (!on_provider_) return notes;
    const Plan plan =
        make_plan(lower_for_cuda(*on_provider_, stage_, model).model.graph, import_for(model, feed).graph);
    for (std::string& obstacle : plan.obstacles()) {
      if (std::ranges::count(notes, obstacle) == 0) notes.push_back(std::move(obstacle));
    }
    return notes;
  }

 private:
  Mode mode() const { return {.tuned = true, .tf32 = options_.tf32, .cuda_graph = options_.cuda_graph}; }

  Lowered lower_window(const Model& model) {
    return lower_for_cuda(on_provider_ ? *on_provider_ : runtime_, stage_, *stage_.write(model, Weights::placeholder));
  }

  /// This process never gets the GPU back. The provider has a process of its own, in which the job can be finished.
  [[noreturn]] void go_on_without_executor(const DeviceError& loss) {
    loss_ = fmt::format("on Equigraph's executor {}", loss.what());
    if (options_.progress) {
      options_.progress(
          fmt::format("warning: {}; the search goes on by estimate and on whole models, while --provider cuda would "
                      "price every move",
                      loss_));
    }
    throw CannotRun(loss_);
  }

  Runtime& runtime_;
  Stage& stage_;
  RunOptions options_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Target> provider_;    ///< Null where it does not load.
  std::optional<Runtime> on_provider_;  ///< Set with `provider_`. It only lowers, and so runs no kernel.
  std::string loss_;                    ///< How our executor lost the GPU, if it has.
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
