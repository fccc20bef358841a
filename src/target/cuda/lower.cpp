#include "target/cuda/lower.h"

#include "onnx/import.h"

namespace equigraph::cuda {

Model lower_for_cuda(Runtime& runtime, Stage& stage, const fs::path& file) {
  const StagedModel saved = stage.reserve();
  runtime.open(file,
               {.level = Level::extended,
                .threads = 1,
                .save_optimized = *saved,
                .config = {
                    {"optimization.disable_specified_optimizers", "ConvActivationFusion;GemmActivationFusion"},
                    {"session.disable_prepacking", "1"},
                    {"session.optimized_model_external_initializers_file_name", saved->filename().string() + ".data"},
                }});
  try {
    return import_onnx(*saved);
  } catch (const InputError& error) {
    throw CannotRun(std::string("ONNX Runtime saved a graph that cannot be read: ") + error.what());
  }
}

Model import_for(const fs::path& file, const Feed& feed) {
  ImportOptions options;
  for (const auto& [name, tensor] : feed) options.input_shapes[name] = tensor.dims();
  return import_onnx(file, options);
}

}  // namespace equigraph::cuda
