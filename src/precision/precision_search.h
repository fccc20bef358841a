#pragma once

// The second stage of `--max-error`. It proposes models with lowered layers, and the selector decides.

#include "precision/assembly.h"
#include "precision/error_budget.h"
#include "precision/knapsack.h"
#include "search/move_pricer.h"
#include "support/narrator.h"

namespace equigraph {

/// A form for a layer, as a plan names it.
struct LoweringHint {
  std::string rule, variant;
  std::string layer;
  BodyPath scope;
};

class PrecisionSearch {
 public:
  /// All of them must outlive this.
  struct Parts {
    const Replayer& replay;
    ErrorBudget& budget;
    std::span<const Form> forms;
    Target& target;  ///< It prices the forms.
    Runtime& runtime;
    Stage& stage;
    Narrator& narrator;
  };
  /// It aims to end by `deadline`, but takes `least` if it starts late.
  struct Allowance {
    Instant deadline;
    Seconds least;
  };
  /// The workloads have latencies. With `hints`, nothing else is tried, and all of them are kept if the budget allows.
  PrecisionSearch(const Parts& parts, std::vector<SizedWorkload> workloads,
                  std::optional<std::vector<LoweringHint>> hints, Allowance time)
      : parts_(parts),
        workloads_(std::move(workloads)),
        hints_(std::move(hints)),
        least_time_(time.least),
        deadline_(time.deadline) {}

  /// Models that were measured to be within the budget: our own choice, and then the stock recipes. It is called once,
  /// with the moves of the exact result.
  std::vector<LoweredModel> propose(const std::vector<Move>& moves);
  /// Measures the file that a proposal was written to.
  ErrorBudget::Measurement measure(const Model& model, const fs::path& file);

  /// How many layers could have been lowered.
  int candidates() const { return static_cast<int>(layers_.size()); }
  /// By estimate, the share of the original's time that a multiple of the budget would save. Nothing if the errors of
  /// single layers were not measured.
  std::optional<double> gain_at(double multiple) const;

 private:
  Laboratory laboratory() const;
  Instant after_share(double share) const { return now() + (deadline_ - now()) * share; }
  void price();
  void keep_hinted();
  void fit_recipes();
  void measure_errors();
  LoweredModel assemble(const Selection& selection) const;
  double excess_of(const LoweredModel& lowered);
  std::optional<LoweredModel> own_choice();
  std::vector<Selection> stock_selections() const;

  Parts parts_;
  std::vector<SizedWorkload> workloads_;
  std::optional<std::vector<LoweringHint>> hints_;
  Seconds least_time_;
  Instant deadline_;
  std::optional<Assembler> assembler_;
  std::vector<FloatLayer> layers_;
  Ranges ranges_;
  std::vector<Item> items_;
  std::map<std::pair<int, int>, Recipe> recipes_;  ///< By layer and form.
  Selection chosen_;
  /// The predicted error at which the measured one reaches the budget. Both are squared.
  std::optional<double> allowance_;
};

}  // namespace equigraph
