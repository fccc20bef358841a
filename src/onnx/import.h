#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/files.h"

namespace equigraph {

struct ImportOptions {
  /// Sample sizes for inputs with dynamic axes. The default is 1 on the first axis and 128 on the others.
  std::map<std::string, Ints> input_shapes{};
  /// Leaves every node foreign, with the inputs and attributes that the file gives it. Types are still inferred.
  bool keep_spelling = false;
  /// A newer opset to convert the model to.
  std::optional<int> opset{};
  /// Sample sizes by the names that the file gives to axes. `input_shapes` wins over them.
  Sizes axes{};
  /// Makes constants of the inputs that have a default, and takes them off the list of inputs.
  bool freeze_weights = false;
  /// Inlines the local functions, if a layer lies in one or next to a call.
  bool inline_functions = false;
};

/// Reads a model, sorts its nodes, and infers types from its inputs. Every node of the file is in the result, but for
/// Constant, which becomes a stored constant. Throws `InputError`.
Model import_onnx(const fs::path& file, const ImportOptions& options = {});

/// The same for a model in ONNX's textual syntax.
Model import_onnx_text(const std::string& text, const ImportOptions& options = {});

/// What the file calls each axis of an input. A static axis, and one with no name or a placeholder, has an empty one.
std::vector<std::string> declared_axis_names(const Graph& graph, const Port& input);

/// What a file holds, without interpreting it.
struct FileSummary {
  std::map<std::string, int> operators;  ///< How many nodes of each type the main graph has.
  std::vector<fs::path> data_files;      ///< Where its external weights are.
  std::int64_t bytes = 0;                ///< With those files.
};
FileSummary summarize_onnx(const fs::path& file);

/// Reads one serialized tensor, as in ONNX's test-data folders.
Tensor import_tensor(const fs::path& file);

}  // namespace equigraph
