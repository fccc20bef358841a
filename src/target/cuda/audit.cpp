#include "target/cuda/audit.h"

#include <algorithm>

#include "ops/builder.h"
#include "support/fail.h"
#include "target/cuda/image.h"
#include "target/cuda/lower.h"

namespace equigraph::cuda {
namespace {

const Tensor& named(const Outputs& outputs, const std::string& name) {
  return outputs.at(std::ranges::find(outputs, name, &Output::name) - outputs.begin()).parts.at(0);
}

Tensor as(DataType dtype, const Tensor& tensor) {
  return is_float(dtype) && is_float(tensor.dtype()) ? Tensor::of(dtype, tensor.dims(), tensor.values<double>())
                                                     : tensor;
}

bool has_float16(const Plan& plan) {
  return std::ranges::any_of(plan.buffers, [](const Buffer& buffer) { return buffer.type.dtype == DataType::f16; });
}

/// What the runtime computes for the lowered graph: its outputs, followed by every step's results.
struct Trace {
  Outputs values;
  /// The same, where each node reads `values` as the device would hold them: the runtime widens float16.
  Outputs from_rounded;
};

Trace trace(Runtime& runtime, Stage& stage, Model lowered, const Plan& plan, const Feed& feed) {
  Graph& graph = lowered.graph;
  std::vector<NamedOperand> results;
  for (const Step& step : plan.steps) results.insert(results.end(), step.results.begin(), step.results.end());
  for (const auto& [name, operand] : results) {
    if (std::ranges::count(graph.outputs(), name, &Port::name) == 0) graph.add_output({name, graph.find(name).value()});
  }
  const Outputs values = runtime.open(*stage.write(lowered)).run(feed);
  if (!has_float16(plan)) return {values, values};
  for (const auto& [name, operand] : results) {
    const Tensor& exact = named(values, name);
    const ValueId rounded = Builder(graph).constant(as(exact.dtype(), as(operand.dtype, exact)));
    for (const Use use : std::vector(graph[graph.find(name).value()].uses)) {
      if (use.node != no_node) graph.redirect(use, rounded);
    }
  }
  return {values, runtime.open(*stage.write(lowered)).run(feed)};
}

/// Makes each step's results outputs, and makes later steps read the runtime's values in their place, so that no step
/// is blamed for the rounding of those before it.
Plan step_by_step(Plan plan, const Outputs& traced) {
  std::map<std::int64_t, std::int64_t> stand_ins;
  plan.outputs.clear();
  for (Step& step : plan.steps) {
    for (Launch& launch : step.launches) {
      for (std::int64_t& buffer : launch.operands) buffer = stand_ins.contains(buffer) ? stand_ins[buffer] : buffer;
    }
    for (const auto& [name, operand] : step.results) {
      const Tensor theirs = as(operand.dtype, named(traced, name));
      plan.outputs.push_back({name, operand});
      if (theirs.type() != operand.type()) continue;
      stand_ins[operand.buffer] = std::ssize(plan.buffers);
      plan.buffers.push_back({theirs.type(), Constant::stored(theirs)});
    }
  }
  return plan;
}

void require_each_step_to_agree(Device& device, const Plan& plan, const Feed& feed, const Trace& traced) {
  const Outputs got = LoadedPlan(device, step_by_step(plan, traced.values), feed, {}).run();
  const DataType precision = has_float16(plan) ? DataType::f16 : DataType::f32;
  for (const Step& step : plan.steps) {
    for (const auto& [name, operand] : step.results) {
      const Difference found =
          difference(as(precision, named(traced.from_rounded, name)), as(precision, named(got, name)));
      if (found.agrees()) continue;
      fail<DeviceError>("the GPU and ONNX Runtime's CPU provider first differ at '{}', with {}. The node is {}",
                        step.kernel.value.empty() ? name : step.kernel.value, found.cause, step.kernel.signature);
    }
  }
}

/// Finds the node that kept a plan from running. There is none if it is the whole that does not fit in memory.
std::string explain(Device& device, const Plan& plan, const CannotRun& failure) {
  for (const Step& step : plan.steps) {
    try {
      device.load(isolate(plan, step), {});
    } catch (const CannotRun& refusal) {
      return fmt::format("{} has no CUDA kernel: {}", step.kernel.signature, refusal.what());
    }
  }
  return fmt::format("the whole model was not checked: {}", failure.what());
}

}  // namespace

std::vector<std::string> audit(Device& device, Runtime& runtime, Stage& stage, const fs::path& file, const Feed& feed,
                               const Tolerance& tolerance) {
  const Model lowered = lower_for_cuda(runtime, stage, file).model;
  const Plan plan = make_plan(lowered.graph, import_for(file, feed).graph);
  if (std::vector<std::string> obstacles = plan.obstacles(); !obstacles.empty()) return obstacles;
  Outputs got;
  try {
    got = LoadedPlan(device, plan, feed, {}).run();
  } catch (const CannotRun& failure) {
    return {explain(device, plan, failure)};
  }
  const Difference found = difference(runtime.open(file).run(feed), got, tolerance);
  if (found.agrees()) return {};

  Trace traced;
  try {
    traced = trace(runtime, stage, lowered, plan, feed);
  } catch (const RuntimeFailure& failure) {
    const std::string what = fmt::format(
        "the GPU and ONNX Runtime's CPU provider differ ({}), and the runtime cannot show at which node: {}",
        found.cause, failure.what());
    if (has_float16(plan)) return {"perhaps by float16 rounding alone, " + what};
    throw DeviceError(what);
  }
  require_each_step_to_agree(device, plan, feed, traced);
  // The CPU provider computes most of a float16 model in float32, and so rounds less often.
  if (has_float16(plan)) return {"every node agrees with the CPU, but float16 rounding adds up: " + found.cause};
  traced.values.resize(got.size());
  if (difference(traced.values, got, tolerance).agrees())
    return {"ONNX Runtime's own optimizer changes the original's answer: " + found.cause};
  fail<DeviceError>(
      "the GPU and ONNX Runtime's CPU provider agree on each node, and differ on the whole model ({}); if the model "
      "magnifies rounding errors, loosen --rtol and --atol",
      found.cause);
}

}  // namespace equigraph::cuda
