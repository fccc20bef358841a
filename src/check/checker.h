#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "check/probes.h"
#include "runtime/stage.h"
#include "workload/workload.h"

namespace equigraph {

/// The ways in which a model is run for its check, in order.
enum class Setup : std::uint8_t {
  reference,       ///< On the CPU provider with the runtime's optimizer off.
  optimizer,       ///< The same with it on.
  half_precision,  ///< With every float16 result rounded, for a model that has any.
  device,          ///< On the target, as it is timed, if that has kernels of its own.
};

/// What a check found.
struct Finding {
  Difference difference{};
  /// Where it failed. A search for the culprit need only look there.
  Setup setup = Setup::reference;
  std::size_t workload = 0;
  std::map<std::size_t, double> errors{};  ///< The largest absolute error on each workload that was checked.
  std::vector<std::string> notes{};        ///< How it was judged, where that is not the usual way.

  bool agrees() const { return difference.agrees(); }
};

/// Compares models with an original. docs/accuracy.md says what agrees, and why.
class Checker {
 public:
  /// Runs a model's file on each feed. Throws `RuntimeFailure`.
  using Device = std::function<std::vector<Outputs>(const fs::path& file, const std::vector<Feed>& feeds)>;

  /// Runs the original, which is in `file`. Workloads that are not timed are left out once that has taken `allowance`.
  /// The first four arguments must outlive this.
  Checker(Runtime& runtime, Stage& stage, const Model& original, const Workloads& workloads, StagedModel file,
          Tolerance tolerance, Seconds allowance);

  /// Checks on a device too, on the timed workloads. Throws `RuntimeFailure` if the original does not run there.
  void add_device(Device device, std::string name);

  /// Whether the runtime ran the original, repeatably, on at least one workload.
  bool can_check() const { return !cases_.empty(); }
  /// Why the original does not run as deployed on this workload. Empty if it does.
  std::string obstacle_to_timing(std::size_t workload) const;
  /// Whether a rewrite must keep every bit of what a quantizer reads.
  bool guards_quantizers() const { return watch_.quantizers; }
  /// From now on only the outputs judge such a rewrite.
  void stop_guarding_quantizers() { watch_.quantizers = false; }
  /// What the user should know, since this was last called.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

  /// The whole check of `candidate`, which is in `file`. If nothing can be checked, everything agrees.
  Finding operator()(const Model& candidate, const fs::path& file);
  /// Only the part that `where` failed in.
  Finding again(const Model& candidate, const Finding& where);
  /// The cheapest part: the first workload, on the reference. A quantized model is run with the optimizer on too, since
  /// other kernels run it then.
  Finding glance(const Model& candidate);
  /// Whether `failed` did so by chance, as when a kernel leaves part of its result unset, or as a mere copy of the
  /// original does. If so, that part of the check is given up.
  bool gives_up(const Model& failed, const Finding& where);

 private:
  /// One workload, and what the original makes of it.
  struct Case {
    std::size_t workload;
    Outputs reference;
    std::vector<double> floors;
    std::optional<Outputs> probed{};  ///< With the probes of `watch_`. Made when first needed.
    Outputs exact{};                  ///< The reference in float32.
    /// In the other setups. One in which the original fails is missing, and is not checked.
    std::map<Setup, Outputs> deployed{};
    bool moves_with_optimizer = false;  ///< As a quantized model does, whose integer kernels run only then.
  };
  using Cases = std::vector<Case*>;

  void take_references(Seconds allowance);
  void take_optimized_outputs();
  void take_half_precision_outputs();
  Cases cases_in(Setup setup);
  std::vector<Feed> feeds_of(const Cases& cases) const;
  std::vector<Outputs> run(const fs::path& file, Level level, const std::vector<Feed>& feeds);
  std::vector<Outputs> run_rounded(const Model& model, const Cases& cases);

  /// These add to `finding`.
  void check(Setup setup, const Model& candidate, const fs::path& file, const Cases& cases, Finding& finding);
  void check_on_cpu(Setup setup, const Model& candidate, const fs::path& file, const Cases& cases, Finding& finding);
  void check_against_original(Setup setup, const std::vector<Outputs>& results, const Cases& cases, Finding& finding);
  std::vector<Difference> probe(const Model& candidate, Level level, const Cases& cases);

  Runtime& runtime_;
  Stage& stage_;
  const Model& original_;
  const Workloads& workloads_;
  StagedModel file_;
  Tolerance tolerance_;
  bool is_random_, is_quantized_, has_doubted_optimizer_ = false;
  Watch watch_;
  std::vector<Case> cases_;
  std::map<std::size_t, std::string> obstacles_;
  Device device_;
  std::string device_name_;
  std::vector<std::string> warnings_;
};

}  // namespace equigraph
