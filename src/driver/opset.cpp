#include "driver/opset.h"

#include <utility>

#include "driver/inputs.h"
#include "ops/builder.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// Why the runtime cannot load a model, or nothing if it can.
std::string obstacle(Runtime& runtime, const fs::path& file) try {
  runtime.open(file, {.threads = 1});
  return "";
} catch (const RuntimeFailure& failure) {
  return failure.what();
}

/// Whether the runtime loads a model without nodes, whose versions are those of `envelope`, or else of `opset`.
bool loads_versions(int opset, const std::string& envelope, Workbench& workbench) {
  Model probe{Graph(opset), envelope};
  Builder b(probe.graph);
  b.output(b.input("x", {DataType::f32, {1}}));
  return obstacle(workbench.runtime, *workbench.stage.write(probe)).empty();
}

void require_supported(int opset, Workbench& workbench) {
  if (!loads_versions(opset, "", workbench)) {
    fail<InputError>("ONNX Runtime {} cannot load opset {}; ask for an older one, or name a newer --ort-library",
                     workbench.runtime.version(), opset);
  }
}

Model converted(const fs::path& file, RunOptions options, int opset) {
  options.progress = nullptr;  // The first reading has said it all.
  return load_model(file, options, opset);
}

}  // namespace

std::string too_old_for(const Model& model, Workbench& workbench) {
  if (loads_versions(model.graph.opset(), model.envelope, workbench)) return "";
  return fmt::format(
      "ONNX Runtime {} is too old for this file's IR version or opsets; name a newer libonnxruntime.so with "
      "--ort-library",
      workbench.runtime.version());
}

Reference settle_opset(Model& model, const fs::path& file, const OptimizeOptions& options, Workbench& workbench) {
  // The runtime has kernels from opset 7 on, and for some operators and types from 13 on.
  constexpr int first_supported = 7, well_supported = 13;
  const int own = model.graph.opset();
  Reference original{std::make_shared<const fs::path>(file), options.opset.value_or(own) != own};
  if (original.is_converted) {
    original.unconverted =
        std::make_shared<const Model>(std::exchange(model, converted(file, options, *options.opset)));
    require_supported(*options.opset, workbench);
  }
  if (own >= well_supported || obstacle(workbench.runtime, file).empty()) return original;
  for (const int opset : options.opset ? std::vector{*options.opset} : std::vector{first_supported, well_supported}) {
    if (opset <= own) continue;
    try {
      Model newer = options.opset ? model : converted(file, options, opset);
      StagedModel staged = workbench.stage.write(newer);
      if (!obstacle(workbench.runtime, *staged).empty()) continue;
      model = std::move(newer);
      return {std::move(staged), true,
              fmt::format("ONNX Runtime cannot load the model in its opset {}, so it was converted to opset {}; the "
                          "result is checked and timed against that conversion",
                          own, opset)};
    } catch (const InputError&) {
      break;  // The model is still written, unchecked.
    }
  }
  return original;
}

}  // namespace equigraph
