#include "driver/ladder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "check/repeatable.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// Two loads of one file can differ by this ratio.
constexpr double within_noise = 0.985;
/// A workload may seem this much slower, if the timing cannot tell and another workload surely gains.
constexpr double beside_a_gain = 0.97;

bool is_surely_faster(const Timing& timing) { return timing.speedup.low > 1; }
bool is_surely_slower(const Timing& timing) { return timing.speedup.high < 1 && timing.speedup.median <= within_noise; }

/// By more than rounding explains, unless the model amplifies it.
bool is_far_off(const Finding& failure) {
  constexpr double far_beyond = 100;
  return failure.setup == Setup::reference && failure.difference.excess > far_beyond;
}

}  // namespace

Ladder::Rung Ladder::rung_of(const RewrittenModel& rewritten) {
  if (rewritten.moves.empty()) return rewritten.log.empty() ? Rung::as_it_came : Rung::cleaned;
  return std::ranges::all_of(rewritten.moves, &Move::is_portable) ? Rung::portable : Rung::searched;
}

void Ladder::secure_clean_ups(Instant deadline) {
  constexpr int checks_to_find_a_culprit = 4;
  if (parts_.checker.standard().guards_quantizers && !parts_.checker.sees_quantizers())
    keep_exact_clean_ups("the check cannot see what every quantizer reads");
  for (RewrittenModel cleaned = parts_.replay({}); !cleaned.log.empty(); cleaned = parts_.replay({})) {
    const Instant start = now();
    const Finding finding = parts_.checker.glance(cleaned.model);
    if (finding.agrees()) return;
    const bool is_hurried = now() + checks_to_find_a_culprit * (now() - start) > deadline;
    if (parts_.checker.gives_up(cleaned.model, finding)) continue;
    if (is_hurried && is_far_off(finding) &&
        keep_exact_clean_ups(fmt::format("the cleaned model failed its check ({})", finding.difference.cause))) {
      amplifies_rounding_ = true;
      continue;
    }
    if (!take_out_clean_ups(finding, deadline)) return;
  }
}

bool Ladder::keep_exact_clean_ups(const std::string& cause) {
  std::set<std::string> rounding;
  for (const auto& [name, sites] : count_by_name(parts_.replay({}).log)) {
    if (!parts_.replay.may_change_rounding(name)) continue;
    rounding.insert(name);
    parts_.rejected[{name, Reason::precision}] += sites;
  }
  if (rounding.empty()) return false;
  parts_.narrator.warn(cause + ", so only clean-ups that keep every bit were used");
  parts_.replay = parts_.replay.without(rounding);
  return true;
}

bool Ladder::take_out_clean_ups(const Finding& failure, Instant deadline) {
  const std::set<std::string> culprits =
      failing_clean_ups(parts_.replay, {parts_.checker, failure, deadline, parts_.rejected});
  if (culprits.empty()) return false;
  parts_.narrator.warn(fmt::format("the cleaned model failed its check ({}), so these clean-ups were left out: {}",
                                   failure.difference.cause, fmt::join(culprits, ", ")));
  const auto rounds = [&](const std::string& name) { return parts_.replay.may_change_rounding(name); };
  amplifies_rounding_ |= is_far_off(failure) && std::ranges::count_if(culprits, rounds) > 1;
  parts_.replay = parts_.replay.without(culprits);
  return true;
}

Outcome Ladder::choose(const std::vector<Move>& moves, const Limits& limits) {
  for (RewrittenModel rewritten = parts_.replay(moves);;) {
    const Instant start = now();
    Outcome outcome = passing(std::move(rewritten), limits.deadline - limits.timing);
    const std::optional<Reason> reason = objection(outcome, limits);
    if (!reason) return outcome;
    if (limits.may_give_up && now() + (now() - start) > limits.deadline) return give_up(outcome, *reason);
    rewritten = step_down(outcome.rewritten, *reason);
  }
}

// The written file is what gets checked.
Outcome Ladder::passing(RewrittenModel rewritten, Instant deadline) {
  for (;;) {
    const fs::path file = parts_.output.write(rewritten.model);
    Finding finding = parts_.checker(rewritten.model, file);
    // Even another spelling of the same nodes can steer the runtime's optimizer to a kernel of lower precision.
    if (!finding.agrees() && rung_of(rewritten) == Rung::as_it_came && !rewritten.model.external_data)
      finding = parts_.checker(rewritten.model, parts_.output.copy_input());
    if (finding.agrees()) return {std::move(rewritten), file, std::move(finding)};
    if (!parts_.checker.gives_up(rewritten.model, finding)) rewritten = without_culprits(rewritten, finding, deadline);
  }
}

RewrittenModel Ladder::without_culprits(const RewrittenModel& failed, const Finding& failure, Instant deadline) {
  const std::string& cause = failure.difference.cause;
  if (rung_of(failed) == Rung::as_it_came)
    fail<DeviceError>("the model fails its check even unchanged ({}); this is a bug in Equigraph", cause);
  const Finding cleaned = failed.moves.empty() ? failure : parts_.checker.again(parts_.replay({}).model, failure);
  if (!cleaned.agrees())
    return take_out_clean_ups(cleaned, deadline) ? parts_.replay(failed.moves)
                                                 : RewrittenModel{parts_.replay.original()};
  parts_.narrator.warn(fmt::format("the rewritten model failed its check ({}), so fewer rewrites were kept", cause));
  return parts_.replay(
      passing_moves(parts_.replay, failed.moves, {parts_.checker, failure, deadline, parts_.rejected}));
}

// The figures that are reported come from this timing, whose runs the search and the race did not use.
std::optional<Reason> Ladder::objection(Outcome& outcome, const Limits& limits) {
  const Baseline& baseline = parts_.baseline;
  const Rung rung = rung_of(outcome.rewritten);
  if (rung != Rung::as_it_came && !limits.launches.admits(outcome.rewritten.model.graph)) return Reason::slower;
  if (!baseline.is_timed())  // A plan's tuned moves may suit only the machine that it is from.
    return rung == Rung::searched && parts_.target.measures() ? std::optional(Reason::slower) : std::nullopt;
  const Seconds left = limits.deadline - now();
  const Seconds duration = std::clamp(left, limits.timing / 4, limits.timing);
  // There is always some, since the next rung would take longer to check and to time.
  const Seconds overtime = rung == Rung::searched ? std::clamp(left - duration, duration, 2 * duration) : Seconds{};
  try {
    const StagedModel file = repeatable_file(outcome.rewritten.model, outcome.file, parts_.stage);
    outcome.timings = time_models(parts_.target, {*baseline.file, *file}, baseline.feeds, duration, overtime);
  } catch (const CannotRun& failure) {
    const bool is_last = rung == Rung::as_it_came;
    parts_.narrator.warn(fmt::format(
        "{}: {}",
        is_last ? "the whole model was not timed" : "the target does not run the result, so fewer rewrites were kept",
        failure.what()));
    return is_last ? std::nullopt : std::optional(Reason::runtime);
  }
  if (rung == Rung::as_it_came) return std::nullopt;
  const std::vector<Timing>& timings = outcome.timings->workloads;
  const bool gains = outcome.timings->speedup.low > 1 || std::ranges::any_of(timings, is_surely_faster);
  const auto seems_slower = [&](const Timing& timing) {
    return timing.speedup.median < (gains ? beside_a_gain : within_noise);
  };
  // Tuned moves suit only this machine, so they must show a gain. Portable ones need only not seem slower, and
  // clean-ups stay unless they are surely slower.
  const bool fails = std::ranges::any_of(timings, is_surely_slower) ||
                     (rung <= Rung::portable && std::ranges::any_of(timings, seems_slower)) ||
                     (rung == Rung::searched && !gains);
  return fails ? std::optional(Reason::slower) : std::nullopt;
}

RewrittenModel Ladder::step_down(const RewrittenModel& rewritten, Reason reason) {
  const Rung rung = rung_of(rewritten);
  if (rung == Rung::cleaned) {
    if (reason == Reason::slower)
      parts_.narrator.warn(
          "the cleaned model is slower than the original on this runtime, so the graph is written as it came");
    return {parts_.replay.original()};
  }
  std::vector<Move> kept;
  for (const Move& move : rewritten.moves) {
    if (rung == Rung::searched && move.is_portable()) {
      kept.push_back(move);
    } else {
      ++parts_.rejected[{move.rule()->name, reason}];
    }
  }
  if (reason == Reason::slower) {
    parts_.narrator.say(fmt::format("The whole model did not confirm a gain; trying it without the {} rewrites",
                                    rung == Rung::searched ? "tuned" : "portable"));
  }
  return parts_.replay(kept);
}

// A copy of the input has no error, and needs no timing.
Outcome Ladder::give_up(const Outcome& refused, Reason reason) {
  for (const Move& move : refused.rewritten.moves) ++parts_.rejected[{move.rule()->name, reason}];
  parts_.narrator.warn(
      fmt::format("{}, and no time was left to load and time a result with fewer rewrites, so the model is copied as "
                  "it came; raise --time-budget",
                  reason == Reason::slower ? "the whole model did not confirm a gain" : "the result did not run"));
  Outcome copy{{parts_.replay.original()}, parts_.output.copy_input()};
  for (const auto& [workload, error] : refused.finding.errors) copy.finding.errors[workload] = 0;
  return copy;
}

}  // namespace equigraph
