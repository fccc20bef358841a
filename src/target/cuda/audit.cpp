#include "target/cuda/audit.h"

#include "support/fail.h"
#include "target/cuda/image.h"
#include "target/cuda/lower.h"

namespace equigraph::cuda {
namespace {

/// Runs the lowered graph on both sides with every step's results as outputs, and throws at the first that differs.
void find_first_difference(Device& device, Runtime& runtime, Stage& stage, Model lowered, Plan plan, const Feed& feed) {
  std::vector<const Step*> steps;
  plan.outputs.clear();
  for (const Step& step : plan.steps) {
    for (const NamedOperand& result : step.results) {
      steps.push_back(&step);
      plan.outputs.push_back(result);
      const auto& ports = lowered.graph.outputs();
      if (std::ranges::find(ports, result.name, &Port::name) == ports.end())
        lowered.graph.add_output({result.name, *lowered.graph.find(result.name)});
    }
  }
  const Outputs want = runtime.open(*stage.write(lowered)).run(feed), got = LoadedPlan(device, plan, feed, {}).run();
  for (std::size_t i = 0; i < got.size(); ++i) {
    const Tensor& ours = got[i].parts[0];
    Tensor theirs = std::ranges::find(want, got[i].name, &Output::name)->parts.at(0);
    if (ours.dtype() == DataType::f16) theirs = Tensor::of(DataType::f16, theirs.dims(), theirs.values<float>());
    if (const Difference found = difference(theirs, ours); !found.agrees()) {
      const Kernel& kernel = steps[i]->kernel;
      fail<DeviceError>("the GPU and ONNX Runtime's CPU provider first differ at '{}', with {}. The node is {}",
                        kernel.value.empty() ? got[i].name : kernel.value, found.cause, kernel.signature);
    }
  }
}

}  // namespace

std::vector<std::string> audit(Device& device, Runtime& runtime, Stage& stage, const fs::path& file, const Feed& feed) {
  Model lowered = lower_for_cuda(runtime, stage, file);
  Plan plan = make_plan(lowered.graph, import_for(file, feed).graph);
  if (std::vector<std::string> obstacles = plan.obstacles(); !obstacles.empty()) return obstacles;
  const Difference found = difference(runtime.open(file).run(feed), LoadedPlan(device, plan, feed, {}).run());
  if (found.agrees()) return {};
  find_first_difference(device, runtime, stage, std::move(lowered), std::move(plan), feed);
  return {"ONNX Runtime's own optimizer changes the original's answer: " + found.cause};
}

}  // namespace equigraph::cuda
