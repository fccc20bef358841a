#pragma once

// Holding a whole model to `--max-error`, on the user's inputs.

#include "check/calibration.h"
#include "equigraph/report.h"
#include "precision/laboratory.h"
#include "target/target.h"

namespace equigraph {

/// An error on one input says little of the next. So some inputs are held back from the fitting, and with few of them
/// only a part of the budget is spent.
class ErrorBudget {
 public:
  /// `standard` and `target` must outlive this. Of the workloads, those whose numbers are in `given` are the user's
  /// real inputs, and there is at least one.
  ErrorBudget(double budget, const Workloads& workloads, std::vector<std::size_t> given, const Calibration& standard,
              Target& target, Runtime& runtime);

  double budget() const { return budget_; }
  /// The error that the inputs which are not held back may have.
  double spendable() const;
  /// Says why less than the budget is spent. Empty if all of it is.
  std::string caveat() const;
  /// Those that are not held back.
  std::vector<Feed> fitting_feeds() const;
  /// Whether two runs of the original on one input differ.
  bool is_random() const { return is_random_; }

  struct Measurement {
    std::vector<PrecisionReport::Input> inputs{};
    std::map<std::size_t, double> absolute{};  ///< The largest error, by the number of the workload.
    double excess = 0;                         ///< The largest error over what is allowed. Infinite if the model fails.
  };
  /// Measures a model beside `exact`, at its outputs and in front of what saturates there. One that has
  /// fixed scales must hold on `faint_copies` of the inputs too.
  Measurement of_model(const Model& model, bool has_fixed_scales, const Model& exact, const Laboratory& laboratory,
                       Stage& stage);
  /// The last word: the written file as it is deployed, beside the original. It must also run at the edges of the
  /// sizes.
  Measurement of_file(const Model& model, const fs::path& file, const Laboratory& laboratory, Stage& stage);

 private:
  bool is_held_back(std::size_t input) const;
  std::vector<Feed> all_feeds() const;
  std::vector<Outputs> outputs_of(RepeatableSession& session) const;
  double excess_when_faint(RepeatableSession& session, const Model& exact, const Laboratory& laboratory);
  std::vector<Outputs> original_outputs() const;
  std::vector<Outputs> deployed_outputs_of(const fs::path& file) const;
  Measurement compare(const std::vector<Outputs>& want, const std::vector<Outputs>& got) const;

  double budget_;
  std::vector<std::size_t> numbers_;
  Workloads inputs_;
  const Calibration& standard_;
  Target& target_;
  Runtime& runtime_;
  bool is_random_ = false;
  std::vector<Outputs> exact_;
  std::optional<std::vector<std::pair<Feed, Outputs>>> faint_;  ///< With the exact outputs. Made when first needed.
};

}  // namespace equigraph
