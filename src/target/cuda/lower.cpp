#include "target/cuda/lower.h"

#include "onnx/import.h"
#include "target/provider/transfers.h"

namespace equigraph::cuda {

Lowered lower_for_cuda(Runtime& runtime, Stage& stage, const fs::path& file) {
  const StagedModel saved = stage.reserve();
  Session session = runtime.open(
      file, {.level = Level::extended,
             .threads = 1,
             .save_optimized = *saved,
             .config = {
                 {"optimization.disable_specified_optimizers", "ConvActivationFusion;GemmActivationFusion"},
                 {"session.disable_prepacking", "1"},
                 {"session.optimized_model_external_initializers_file_name", saved->filename().string() + ".data"},
             }});
  try {
    Lowered lowered{import_onnx(*saved)};
    const Graph& graph = lowered.model.graph;
    for (const NodeId id : graph.sorted()) lowered.transfers += is_transfer(graph[id].op_type);
    lowered.transfers += transfers_at_edges(graph, session.placement().value_or(Placement{}));
    return lowered;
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
