#pragma once

#include <optional>
#include <string>

#include "check/blind_spots.h"
#include "driver/workbench.h"
#include "workload/workload.h"

namespace equigraph {

/// The place where ONNX Runtime runs a model on the CPU with its optimizer off.
inline constexpr const char* reference_place = "reference";
/// The execution provider that the options name.
inline constexpr const char* provider_place = "provider";

/// One model of a comparison, and where it runs: on the reference, or on a target as deployed.
class Runner {
 public:
  /// Throws `InputError` for a place that runs nothing.
  Runner(fs::path file, const std::string& place, const RunOptions& options);

  const fs::path& file() const { return file_; }
  /// Like `'model.onnx' on cuda`.
  std::string describe() const;

  /// The inputs to compare on. `graph` is this model's.
  Workloads workloads(const Graph& graph, const RunOptions& options);
  /// What else a comparison must look at, given these outputs. `model` is this one.
  Coverage coverage(const Model& model, const std::vector<Observation>& observations);
  /// What rounding alone does to those of the model's `outputs` on `feed` that are near zero.
  std::vector<double> rounding_floors(const Graph& graph, const Feed& feed, const Outputs& outputs);

  /// Both throw `RuntimeFailure`.
  Outputs run(const Feed& feed);
  /// Runs another model in the same place.
  Outputs run(const Model& model, const Feed& feed);

 private:
  fs::path file_;
  bool is_reference_;
  int threads_;
  Workbench bench_;
  std::optional<Session> session_;
};

}  // namespace equigraph
