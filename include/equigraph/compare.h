#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "equigraph/options.h"

namespace equigraph {

/// Models run on ONNX Runtime's CPU provider with its optimizer off, the reference, unless a `target` is named. A model
/// that is compared with itself runs on the reference and on `target`.
struct CompareOptions : RunOptions {
  std::string against;  ///< Where the first model runs instead: `reference`, `cpu` or `cuda`.
  bool per_node = false;
  std::filesystem::path save_node;  ///< Where to write the node that `per_node` finds, as a model. Implies `per_node`.
};

/// The first tensor, in the second model's execution order, that differs from its counterpart in the first.
struct Divergence {
  struct Input {
    std::string name;
    std::optional<bool> agrees;  ///< Unset if the first model has nothing to compare it with.
    std::string detail;          ///< In words.
  };
  std::string tensor;
  std::string cause;            ///< In words.
  std::string node, op_type;    ///< What computes it in the second model.
  std::string attributes;       ///< Like `axis=1, keepdims=0`.
  std::string former_operator;  ///< The first model's operator and attributes there, if they are others.
  std::vector<Input> inputs;
  /// Whether it is right when the tensors before it are read too, which points at a fusion that the runtime makes.
  bool only_when_fused = false;
  bool saved = false;  ///< Whether the node was written to `save_node`.
};

struct Comparison {
  bool same = true;      ///< Whether every output is within tolerance on every set of inputs.
  std::string cause;     ///< If not, how they differ, in words.
  double max_error = 0;  ///< The largest absolute error of an output.
  int input_sets = 0;    ///< How many were run.
  int tensors = 0;       ///< How many `per_node` compared.
  std::optional<Divergence> divergence;
  /// False if the outputs were NaN or empty on all inputs, so that their agreement proves nothing. `same` is then
  /// false.
  bool checked = true;
};

/// Runs `first` and says whether it computes the same as `second`: another model, an ONNX test-data folder with the
/// expected outputs, or, if empty, itself on another target. Throws `InputError` and `DeviceError`.
Comparison compare(const std::filesystem::path& first, const std::filesystem::path& second,
                   const CompareOptions& options = {});

}  // namespace equigraph
