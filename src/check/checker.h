#pragma once

#include <functional>
#include <utility>

#include "check/calibration.h"

namespace equigraph {

/// What a check found.
struct Finding {
  Difference difference{};
  /// Where it failed. A search for the culprit need only look there.
  Setup setup = Setup::reference;
  std::size_t workload = 0;
  bool is_at_edge = false;
  std::map<std::size_t, double> errors{};  ///< The largest absolute error on each workload that was checked.
  std::vector<std::string> notes{};        ///< How it was judged, where that is not the usual way.

  bool agrees() const { return difference.agrees(); }
};

/// Compares models with an original. docs/accuracy.md says what agrees, and why.
class Checker {
 public:
  /// Runs a model's file on each feed. Throws `RuntimeFailure`.
  using Device = std::function<std::vector<Outputs>(const fs::path& file, const std::vector<Feed>& feeds)>;

  /// `runtime` and `stage` must outlive this.
  Checker(Runtime& runtime, Stage& stage, Calibration calibration)
      : runtime_(runtime), stage_(stage), standard_(std::move(calibration)) {}

  /// Checks on a device too, on the timed workloads, unless the original is itself far off there. Throws
  /// `RuntimeFailure` if it does not run there.
  void add_device(Device device, std::string name);

  const Calibration& standard() const { return standard_; }
  /// Whether the original ran repeatably on some inputs that show all of it. If not, agreement proves nothing.
  bool can_check() const { return !standard_.cases.empty() && !standard_.is_blind; }
  /// Whether the check would notice a change in the last bits that a guarded quantizer reads.
  bool sees_quantizers();
  /// Whether the original is so far off on the device that no result can be checked there.
  bool is_device_wrong() const { return !device_ && !device_name_.empty(); }
  /// Why the original does not run as deployed on this workload. Empty if it does.
  std::string obstacle_to_timing(std::size_t workload) const;
  /// What the user should know, since this was last called.
  std::vector<std::string> take_warnings() { return std::exchange(standard_.warnings, {}); }

  /// The whole check of `candidate`, which is in `file`. Where the original only loads, so must it.
  Finding operator()(const Model& candidate, const fs::path& file);
  /// Only the part that `where` failed in.
  Finding again(const Model& candidate, const Finding& where);
  /// The cheapest part: the first case, on the reference. A quantized model is run with the optimizer on too, since
  /// other kernels run it then.
  Finding glance(const Model& candidate);
  /// Whether outliers are seen to stay where they do in the original.
  bool contains_outliers(const Model& candidate);
  /// Whether `failed` did so by chance, as when a kernel leaves part of its result unset, or as a mere copy of the
  /// original does. If so, that case is struck from the standard, which no calibration of bounded length could know.
  /// A rewritten model that fails now and then, where the original never does, has failed.
  bool gives_up(const Model& failed, const Finding& where, bool is_untouched);

 private:
  using Cases = std::vector<const Case*>;

  Cases cases_in(Setup setup) const;
  RepeatableSession open(StagedModel file, Level level);
  Finding check_part(const Model& candidate, Setup setup, const Cases& cases);

  /// These add to `finding`. `whole` is the candidate with its functions inlined.
  void check(Setup setup, const Model& whole, const StagedModel& file, const Cases& cases, Finding& finding);
  void check_on_cpu(Setup setup, const Model& whole, const StagedModel& file, const Cases& all, Finding& finding);
  void check_outliers(const StagedModel& file, const Cases& cases, Finding& finding);
  void check_against_original(Setup setup, const std::vector<Outputs>& results, const Cases& cases, Finding& finding);
  /// The original's outputs with probes. Null where it fails with them, or the case is null.
  std::vector<const Outputs*> probed_original(const Watch& watch, const Cases& cases);
  /// Replaces each case's difference by that of the watched values and the outputs, if the original shows them there.
  void probe(const Model& whole, Level level, bool follows, const Cases& cases, std::vector<Difference>& found);

  Runtime& runtime_;
  Stage& stage_;
  Calibration standard_;
  /// The original's outputs with probes, by case and by whether the choices are among them. Made when first needed.
  std::map<std::pair<std::size_t, bool>, std::optional<Outputs>> probed_;
  bool has_doubted_optimizer_ = false;
  Device device_;
  std::string device_name_;
};

}  // namespace equigraph
