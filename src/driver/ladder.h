#pragma once

// Which result is written. The ladder's rungs are: all the search's moves, its portable moves alone, the cleaned
// model, and the model as it came. The highest that runs, agrees with the original and is not slower is taken.

#include "driver/baseline.h"
#include "driver/launch_limit.h"
#include "driver/output.h"
#include "select/culprits.h"
#include "target/timing.h"

namespace equigraph {

/// A result that has been written under its temporary name, checked, and timed if it can be.
struct Outcome {
  RewrittenModel rewritten;
  fs::path file{};
  Finding finding{};
  std::optional<Timings> timings{};
};

class Ladder {
 public:
  /// All of them must outlive this.
  struct Parts {
    Replayer& replay;
    Checker& checker;
    Target& target;
    Stage& stage;
    const Baseline& baseline;
    PendingOutput& output;
    Rejections& rejected;
    Narrator& narrator;
  };
  explicit Ladder(const Parts& parts) : parts_(parts) {}

  /// Before the search: takes the clean-ups out of `replay` with which the model fails a quick check.
  void secure_clean_ups(Instant deadline);
  /// Whether clean-ups that only change the rounding had to go, which says that the model amplifies it.
  bool amplifies_rounding() const { return amplifies_rounding_; }

  struct Limits {
    Seconds timing;
    Instant deadline;
    const LaunchLimit& launches;
    bool may_give_up = false;  ///< A copy of the input is written if the next rung would end after the deadline.
  };
  /// Steps down from these moves. Throws `DeviceError` if not even the model as it came passes.
  Outcome choose(const std::vector<Move>& moves, const Limits& limits);

 private:
  enum class Rung : std::uint8_t { searched, portable, cleaned, as_it_came };
  static Rung rung_of(const RewrittenModel& rewritten);

  Outcome passing(RewrittenModel rewritten, Instant deadline);
  RewrittenModel without_culprits(const RewrittenModel& failed, const Finding& failure, Instant deadline);
  /// Takes out every clean-up that may change the rounding, and returns whether there was one.
  bool keep_exact_clean_ups(const std::string& cause);
  bool take_out_clean_ups(const Finding& failure, Instant deadline);
  std::optional<Reason> objection(Outcome& outcome, const Limits& limits);
  RewrittenModel step_down(const RewrittenModel& rewritten, Reason reason);
  Outcome give_up(const Outcome& refused, Reason reason);

  Parts parts_;
  bool amplifies_rounding_ = false;
};

}  // namespace equigraph
