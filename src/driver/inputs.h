#pragma once

#include <vector>

#include "equigraph/options.h"
#include "ir/graph.h"
#include "runtime/stage.h"
#include "workload/workload.h"

namespace equigraph {

/// Imports a model with the sample sizes that the user gave, by `input_shapes`, `axes` or real `inputs`. With an
/// `opset`, it is converted to that.
Model load_model(const fs::path& file, const RunOptions& options, std::optional<int> opset = {},
                 bool freezes_weights = false);

/// What `optimize` asks of its workloads.
struct Tuning {
  Seconds budget;     ///< No more are timed than this allows. The others are only checked.
  bool covers_range;  ///< Whether a user who gives no sizes gets a range of them.
  std::function<void(const std::string&)> warn;
  /// Whether the user's are there to measure an error on. Of many, only a few that differ are then timed.
  bool are_samples = false;
};

/// The workloads of the model in `file`, whose graph is `graph`: the user's, or else those that are found for it. Those
/// to time come first, and there is at least one. Throws `InputError` if the user's do not fit the model.
Workloads workloads_for(const fs::path& file, const Graph& graph, const RunOptions& options, Runtime& runtime,
                        const std::optional<Tuning>& tuning = {});

/// The model's external data, and the arrays and the runtime that the options name.
std::vector<fs::path> files_read(const fs::path& model, const RunOptions& options);

/// Reads `NAME:1,3,224,224`, `NAME:1x3x224x224` or `NAME:[1,3,224,224]`. Throws `InputError`.
std::pair<std::string, Ints> parse_input_shape(const std::string& text);
/// Reads a shape into the first of the options' workloads that has none for that input yet. Throws `InputError`.
void add_input_shape(RunOptions& options, const std::string& text);

/// Reads `NAME=SIZE,NAME=LOW..HIGH`. Throws `InputError`.
std::map<std::string, AxisSizes> parse_axes(const std::string& text);

}  // namespace equigraph
