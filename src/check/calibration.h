#pragma once

// What the original does, found once. It is the standard that every result is held to.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "check/move_check.h"
#include "check/outliers.h"
#include "check/probes.h"
#include "workload/workload.h"

namespace equigraph {

/// The ways in which a model is run for its check, in order.
enum class Setup : std::uint8_t {
  reference,       ///< On the CPU provider with the runtime's optimizer off.
  optimizer,       ///< The same with it on.
  outliers,        ///< As the reference, on inputs that hold a NaN or a far outlier.
  half_precision,  ///< With every float16 result rounded, for a model that has any.
  device,          ///< On the target, as it is timed, if that has kernels of its own.
};

/// One set of inputs, and what the original makes of it.
struct Case {
  Workload workload;
  std::size_t number;    ///< Its place among the workloads that were given. Further cases count on from those.
  bool is_edge = false;  ///< It is cut to a size such as 0 or 1.
  Outputs reference{};
  std::vector<double> floors{};  ///< For each output, an error that is always allowed.
  Outputs exact{};               ///< The reference in float32.
  /// In the other setups. One in which the original fails is missing, and is not checked.
  std::map<Setup, Outputs> deployed{};
  bool moves_with_optimizer = false;  ///< As a quantized model does, whose integer kernels run only then.
  std::vector<OutlierProbe> outliers{};

  bool is_in(Setup setup) const;
};

struct CheckOptions {
  Tolerance tolerance{};
  /// How long each kind of further inputs may take: other values, sizes at the edges, and outliers.
  Seconds allowance{1};
  bool fast_math = false;  ///< Inputs are taken to hold no outliers.
};

struct Calibration {
  Model original;  ///< With its functions inlined.
  StagedModel file;
  Tolerance tolerance;
  bool is_random = false, is_quantized = false;
  bool guards_quantizers = false;  ///< Whether a rewrite must keep every bit of what a quantizer reads.
  std::vector<Case> cases{};       ///< The edges come last.
  std::set<Level> loads{};         ///< Those at which the runtime loads the original, whether or not it runs.
  Watch watch{};                   ///< What is compared beside the outputs.
  Extremes extremes{};
  Seconds patience{};  ///< For a run on inputs that may be nonsense to the model.
  /// Whether some of the model is hidden behind NaNs or empty tensors on every case, so that agreement proves nothing.
  bool is_blind = false;
  std::map<std::size_t, std::string> obstacles{};  ///< Why a workload does not run as deployed, by its number.
  std::vector<std::string> warnings{}, notes{};

  /// A random model would need a load for each edge to give the same values there, so it need only run.
  bool has_values(const Case& each) const { return !is_random || !each.is_edge; }
};

/// Runs the original, which is in `file`.
Calibration calibrate(const Model& original, StagedModel file, const Workloads& workloads, const CheckOptions& options,
                      Runtime& runtime, Stage& stage);

}  // namespace equigraph
