#pragma once

// Outputs that are all NaN or empty agree with any others that are. So do those that come of such values on the way.

#include <string>
#include <vector>

#include "runtime/stage.h"
#include "workload/workload.h"

namespace equigraph {

/// What a check needs, beside its workloads, to see the whole of a model.
struct Coverage {
  Workloads more{};                      ///< With other values, on which the model shows more.
  std::vector<std::string> witnesses{};  ///< The last values before a blind spot that no inputs cleared.
  std::string obstacle{};                ///< If those will not do either, why the model cannot be checked.
};

/// A workload, and what the model gives for it.
struct Observation {
  const Workload* workload;
  const Outputs* outputs;
};

/// It runs nothing unless an output is blind, or an operator may well make or hide a NaN or an empty tensor. Other
/// values are tried for about `allowance`.
Coverage cover_blind_spots(const Model& model, std::vector<Observation> observations, Runtime& runtime, Stage& stage,
                           Seconds allowance);

}  // namespace equigraph
