#pragma once

#include <span>

#include "precision/precision_search.h"
#include "search/replayer.h"
#include "select/baseline.h"
#include "select/proposers.h"
#include "target/timing.h"

namespace equigraph {

/// A result that has been written under its temporary name, checked, and timed if it can be.
struct Outcome {
  RewrittenModel rewritten;
  fs::path file{};
  Finding finding{};
  std::optional<Timings> timings{};
  std::vector<Lowering> lowerings{};
  std::vector<PrecisionReport::Input> errors{};  ///< On the user's inputs, if there are lowerings.
  double speedup_over_exact = 1;                 ///< What they gain on the first workload.
};

/// Decides on whole models which clean-ups and moves are written. Everything else only proposes.
class Selector {
 public:
  /// All of them must outlive this.
  struct Parts {
    Replayer& replay;
    Checker& checker;
    Target& target;
    Stage& stage;
    const Baseline& baseline;
    Rejections& rejected;
    Narrator& narrator;
  };
  explicit Selector(const Parts& parts) : parts_(parts) {}

  /// Before the search: takes the clean-ups out of `replay` with which the model fails a quick check. Returns how exact
  /// that shows the moves must be.
  Exactness secure_clean_ups(Instant deadline);

  /// Times each proposal against the best set so far, whose place it takes if it is faster. No timing is expected to
  /// take less than `shortest`.
  Moves race(Moves best, std::span<Proposer> proposers, Seconds shortest, Instant deadline);
  /// How many proposals were timed.
  int trials() const { return trials_; }

  struct Terms {
    Seconds timing;
    Instant deadline;
    /// Whether an estimate has nothing against a graph, for a target that cannot time it.
    std::function<bool(const Graph&)> admits;
    std::function<Micros(const Graph&)> estimate;  ///< Of its time, there.
    /// Write the user's file under a temporary name, which they return. The second is unset if no copy will do.
    std::function<fs::path(const Model&)> write;
    std::function<fs::path()> copy_input;
    PrecisionSearch* precision = nullptr;  ///< If set, its proposals are raced against the exact result.
  };
  /// Writes the model with these moves, checks it, and times it against the original. Until it passes and is fast
  /// enough, it loses rewrites. Throws `DeviceError` if not even the model as it came passes.
  Outcome confirm(const Moves& moves, const Terms& terms);

 private:
  void note_exchange(const Moves& before, const Moves& after, Reason reason);
  /// Takes these clean-ups out, and returns whether there were any.
  bool leave_out(const std::set<std::string>& names, Reason reason);
  bool keep_exact_clean_ups(const std::string& cause);
  bool take_out_clean_ups(const Finding& failure, Instant deadline);
  Outcome passing(RewrittenModel rewritten, const Terms& terms);
  /// The proposals that were each faster than all before them, the exact result first of all.
  std::vector<Outcome> ever_faster_lowered(const Outcome& exact, const Terms& terms);
  bool holds_as_written(Outcome& lowered, const Terms& terms);
  RewrittenModel without_culprits(const RewrittenModel& failed, const Finding& failure, Instant deadline);
  std::optional<Reason> objection(Outcome& outcome, const Terms& terms);
  RewrittenModel step_down(const RewrittenModel& refused, Reason reason);
  Outcome give_up(const Outcome& refused, Reason reason, const Terms& terms);

  Parts parts_;
  bool amplifies_rounding_ = false;
  int trials_ = 0;
};

}  // namespace equigraph
