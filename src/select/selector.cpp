#include "select/selector.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "check/repeatable.h"
#include "select/culprits.h"
#include "support/fail.h"

namespace equigraph {
namespace {

bool is_untouched(const RewrittenModel& rewritten) { return rewritten.moves.empty() && rewritten.log.empty(); }

/// Tuned moves suit only this machine, so they must show a gain. Portable ones need only not seem slower, and clean-ups
/// stay unless they are surely slower.
Speed least_speed_for(const RewrittenModel& rewritten) {
  if (rewritten.moves.empty()) return is_untouched(rewritten) ? Speed::slower : Speed::seems_slower;
  return std::ranges::all_of(rewritten.moves, &Move::is_portable) ? Speed::same : Speed::faster;
}

/// By more than rounding explains, unless the model amplifies it.
bool is_far_off(const Finding& failure) {
  constexpr double far_beyond = 100;
  return failure.setup == Setup::reference && failure.difference.excess > far_beyond;
}

// Rounding can change any value of a whole model by any amount, and through the values its shapes. Only a model that
// the plain runtime refuses at ordinary sizes shows a rule to be wrong.
Reason reason_for(const Finding& failure) {
  if (failure.difference.fault == Fault::spread) return Reason::outliers;
  if (failure.is_at_edge && failure.difference.fault != Fault::values) return Reason::runtime;
  if (failure.difference.fault != Fault::refused) return Reason::precision;
  return failure.setup == Setup::reference ? Reason::mismatch : Reason::runtime;
}

Passes passes_where(const Finding& failure, Checker& checker) {
  return [&](const Model& model) { return checker.again(model, failure).agrees(); };
}

}  // namespace

void Selector::note_exchange(const Moves& before, const Moves& after, Reason reason) {
  for (const Move& move : before) ++parts_.rejected[{move.rule()->name, reason}];
  for (const Move& move : after) --parts_.rejected[{move.rule()->name, reason}];
  std::erase_if(parts_.rejected, [](const auto& entry) { return entry.second <= 0; });
}

Exactness Selector::secure_clean_ups(Instant deadline) {
  constexpr int checks_to_find_a_culprit = 4;
  const bool guards_quantizers = parts_.checker.standard().guards_quantizers;
  if (guards_quantizers && !parts_.checker.sees_quantizers())
    keep_exact_clean_ups("the check cannot see what every quantizer reads");
  for (RewrittenModel cleaned = parts_.replay({}); !cleaned.log.empty(); cleaned = parts_.replay({})) {
    const Instant start = now();
    const Finding finding = parts_.checker.glance(cleaned.model);
    if (finding.agrees()) break;
    const bool is_hurried = now() + checks_to_find_a_culprit * (now() - start) > deadline;
    if (parts_.checker.gives_up(cleaned.model, finding, false)) continue;
    if (is_hurried && is_far_off(finding) &&
        keep_exact_clean_ups(fmt::format("the cleaned model failed its check ({})", finding.difference.cause))) {
      amplifies_rounding_ = true;
    } else if (!take_out_clean_ups(finding, deadline)) {
      break;
    }
  }
  return amplifies_rounding_ ? Exactness::everywhere
         : guards_quantizers ? Exactness::before_quantizers
                             : Exactness::nowhere;
}

bool Selector::leave_out(const std::set<std::string>& names, Reason reason) {
  if (names.empty()) return false;
  std::map<std::string, int> sites = count_by_name(parts_.replay({}).log);
  for (const std::string& name : names) parts_.rejected[{name, reason}] += sites[name];
  parts_.replay = parts_.replay.without(names);
  return true;
}

bool Selector::keep_exact_clean_ups(const std::string& cause) {
  std::set<std::string> rounding;
  for (const auto& [name, sites] : count_by_name(parts_.replay({}).log)) {
    if (parts_.replay.may_change_rounding(name)) rounding.insert(name);
  }
  if (!rounding.empty()) parts_.narrator.warn(cause + ", so only clean-ups that keep every bit were used");
  return leave_out(rounding, Reason::precision);
}

bool Selector::take_out_clean_ups(const Finding& failure, Instant deadline) {
  const std::set<std::string> culprits =
      failing_clean_ups(parts_.replay, passes_where(failure, parts_.checker), deadline);
  if (!leave_out(culprits, reason_for(failure))) return false;
  parts_.narrator.warn(fmt::format("the cleaned model failed its check ({}), so these clean-ups were left out: {}",
                                   failure.difference.cause, fmt::join(culprits, ", ")));
  const auto rounds = [&](const std::string& name) { return parts_.replay.may_change_rounding(name); };
  amplifies_rounding_ |= is_far_off(failure) && std::ranges::count_if(culprits, rounds) > 1;
  return true;
}

Moves Selector::race(Moves best, std::span<Proposer> proposers, Seconds shortest, Instant deadline) {
  constexpr Seconds usual_timing{1};
  StagedModel best_file;  // While it stays, so does a slow target's load of it.
  for (auto propose = proposers.begin(); propose != proposers.end() && now() + shortest < deadline;) {
    const std::optional<Moves> proposal = (*propose)(best);
    if (!proposal) ++propose;
    if (!proposal || std::ranges::equal(*proposal, best, {}, &Move::steps, &Move::steps)) continue;
    const Instant start = now();
    RewrittenModel other = parts_.replay(*proposal);
    const StagedModel file = parts_.stage.write(other.model);
    if (!best_file) best_file = parts_.stage.write(parts_.replay(best).model);
    const Seconds left = std::max(deadline - now(), Seconds{}), duration = std::min(left, usual_timing);
    Speed speed = Speed::slower;
    try {
      speed = time_models(parts_.target, {*best_file, *file}, parts_.baseline.feeds, duration,
                          std::min(left - duration, 2 * duration))
                  .speed;
    } catch (const CannotRun&) {
      continue;
    }
    shortest = std::min<Seconds>(now() - start, trials_++ == 0 ? Seconds::max() : shortest);
    if (speed != Speed::faster) continue;
    note_exchange(best, other.moves, Reason::slower);
    best = std::move(other.moves);
    best_file = file;
  }
  return best;
}

Outcome Selector::confirm(const Moves& moves, const Terms& terms) {
  Instant start = now();
  Outcome outcome = passing(parts_.replay(moves), terms);
  std::vector<Outcome> lowered = terms.precision ? ever_faster_lowered(outcome, terms) : std::vector<Outcome>{};
  for (Outcome& each : lowered | std::views::reverse) {
    if (holds_as_written(each, terms)) return std::move(each);
  }
  start = lowered.empty() ? start : now();
  if (!lowered.empty()) outcome = passing(std::move(outcome.rewritten), terms);
  for (;;) {
    const std::optional<Reason> reason = objection(outcome, terms);
    if (!reason) return outcome;
    if (parts_.target.loads_slowly() && terms.copy_input && now() + (now() - start) > terms.deadline)
      return give_up(outcome, *reason, terms);
    start = now();
    outcome = passing(step_down(outcome.rewritten, *reason), terms);
  }
}

// A slow model is raced on its first workload alone. The forms were priced on the others too, and the last timing sees
// them all.
std::vector<Outcome> Selector::ever_faster_lowered(const Outcome& exact, const Terms& terms) {
  constexpr double runs_in_a_timing = 100;
  std::vector<LoweredModel> proposals = terms.precision->propose(exact.rewritten.moves);
  if (proposals.empty()) return {};
  parts_.narrator.begin("racing the precisions");
  const Baseline& baseline = parts_.baseline;
  const bool is_quick =
      runs_in_a_timing * std::reduce(baseline.latencies.begin(), baseline.latencies.end()) < terms.timing;
  StagedModel best_file = repeatable_file(exact.rewritten.model, exact.file, parts_.stage);
  std::vector<Outcome> winners;
  const auto speedup_if_faster = [&](const Model& model) -> std::optional<double> {
    if (!parts_.target.measures()) {
      const double ratio = terms.estimate((winners.empty() ? exact : winners.back()).rewritten.model.graph) /
                           terms.estimate(model.graph);
      return ratio > 1 ? std::optional(ratio) : std::nullopt;
    }
    const StagedModel file = parts_.stage.write(model);
    const Timings timings = time_models(parts_.target, {*best_file, *file},
                                        std::span(baseline.feeds).first(is_quick ? baseline.feeds.size() : 1),
                                        terms.timing / 4, terms.timing / 2);
    if (timings.speed != Speed::faster) return std::nullopt;
    best_file = file;
    return timings.workloads[0].speedup.median;
  };
  for (LoweredModel& proposal : proposals) try {
      const std::optional<double> speedup = speedup_if_faster(proposal.rewritten.model);
      if (!speedup) continue;
      winners.push_back({.rewritten = std::move(proposal.rewritten),
                         .finding = exact.finding,
                         .lowerings = std::move(proposal.lowerings),
                         .speedup_over_exact = *speedup * (winners.empty() ? 1 : winners.back().speedup_over_exact)});
    } catch (const CannotRun&) {
      continue;
    }
  return winners;
}

bool Selector::holds_as_written(Outcome& lowered, const Terms& terms) {
  parts_.narrator.begin("checking and timing the lowered result", now() + 2 * terms.timing);
  lowered.file = terms.write(lowered.rewritten.model);
  ErrorBudget::Measurement found = terms.precision->measure(lowered.rewritten.model, lowered.file);
  const bool holds = found.excess <= 1;
  if (!holds || objection(lowered, terms)) {
    parts_.narrator.warn(fmt::format(
        "a model with lowered layers {}, and was not kept",
        holds ? "did not confirm a gain" : "did not keep to --max-error, or refused inputs that the original takes"));
    return false;
  }
  lowered.errors = std::move(found.inputs);
  lowered.finding.errors = std::move(found.absolute);
  return true;
}

// The written file is what gets checked.
Outcome Selector::passing(RewrittenModel rewritten, const Terms& terms) {
  for (;;) {
    const fs::path file = terms.write(rewritten.model);
    Finding finding = parts_.checker(rewritten.model, file);
    // Even another spelling of the same nodes can steer the runtime's optimizer to other kernels.
    if (is_untouched(rewritten) && terms.copy_input && (!finding.agrees() || !terms.admits(rewritten.model.graph)))
      finding = parts_.checker(rewritten.model, terms.copy_input());
    if (finding.agrees()) return {std::move(rewritten), file, std::move(finding)};
    if (!parts_.checker.gives_up(rewritten.model, finding, is_untouched(rewritten)))
      rewritten = without_culprits(rewritten, finding, terms.deadline - terms.timing);
  }
}

RewrittenModel Selector::without_culprits(const RewrittenModel& failed, const Finding& failure, Instant deadline) {
  const std::string& cause = failure.difference.cause;
  if (is_untouched(failed))
    fail<DeviceError>("the model fails its check even unchanged ({}); this is a bug in Equigraph", cause);
  // A cleaned model shows the runtime more of its shapes, which may then reuse a buffer for an axis of the same name.
  if (failure.is_at_edge && failure.difference.fault == Fault::refused && failed.model.shares_axis_names) {
    Model apart = failed.model;
    apart.shares_axis_names = false;
    if (parts_.checker.again(apart, failure).agrees()) {
      parts_.replay = parts_.replay.without({axis_sharing_step});
      return parts_.replay(failed.moves);
    }
  }
  const Finding cleaned = failed.moves.empty() ? failure : parts_.checker.again(parts_.replay({}).model, failure);
  if (!cleaned.agrees())
    return take_out_clean_ups(cleaned, deadline) ? parts_.replay(failed.moves)
                                                 : RewrittenModel{parts_.replay.original()};
  parts_.narrator.warn(fmt::format("the rewritten model failed its check ({}), so fewer rewrites were kept", cause));
  const Moves rest =
      passing_moves(parts_.replay, failed.moves, failure.difference, passes_where(failure, parts_.checker), deadline);
  note_exchange(failed.moves, rest, reason_for(failure));
  return parts_.replay(rest);
}

// The figures that are reported come from this timing, whose runs the search and the race did not use.
std::optional<Reason> Selector::objection(Outcome& outcome, const Terms& terms) {
  const Baseline& baseline = parts_.baseline;
  const bool is_lowered = !outcome.lowerings.empty();
  if (is_lowered && !parts_.target.measures()) return std::nullopt;
  const Speed least = is_lowered ? Speed::faster : least_speed_for(outcome.rewritten);
  if (!is_untouched(outcome.rewritten) && !terms.admits(outcome.rewritten.model.graph)) return Reason::slower;
  if (!baseline.is_timed())  // A plan's tuned moves may suit only the machine that it is from.
    return least == Speed::faster && parts_.target.measures() ? std::optional(Reason::slower) : std::nullopt;
  const Seconds left = terms.deadline - now();
  const Seconds duration = std::clamp(left, terms.timing / 4, terms.timing);
  // There is always some, since a result with fewer moves would take longer to check and to time.
  const Seconds overtime = least == Speed::faster ? std::clamp(left - duration, duration, 2 * duration) : Seconds{};
  try {
    const StagedModel file = repeatable_file(outcome.rewritten.model, outcome.file, parts_.stage);
    outcome.timings = time_models(parts_.target, {*baseline.file, *file}, baseline.feeds, duration, overtime);
  } catch (const CannotRun& failure) {
    const bool is_last = is_untouched(outcome.rewritten);
    parts_.narrator.warn(fmt::format(
        "{}: {}",
        is_last ? "the whole model was not timed" : "the target does not run the result, so fewer rewrites were kept",
        failure.what()));
    return is_last ? std::nullopt : std::optional(Reason::runtime);
  }
  return outcome.timings->speed < least ? std::optional(Reason::slower) : std::nullopt;
}

RewrittenModel Selector::step_down(const RewrittenModel& refused, Reason reason) {
  if (refused.moves.empty()) {
    if (reason == Reason::slower)
      parts_.narrator.warn(
          parts_.target.measures()
              ? "the cleaned model is slower than the original on this runtime, so the graph is written as it came"
              : "the cleaned model takes more launches than the original, so the graph is written as it came");
    return {parts_.replay.original()};
  }
  const Moves rest = fallback(refused.moves);
  note_exchange(refused.moves, rest, reason);
  if (reason == Reason::slower) {
    parts_.narrator.say(fmt::format("The whole model did not confirm a gain; trying it without the {} rewrites",
                                    least_speed_for(refused) == Speed::faster ? "tuned" : "portable"));
  }
  return parts_.replay(rest);
}

// A copy of the input has no error, and needs no timing.
Outcome Selector::give_up(const Outcome& refused, Reason reason, const Terms& terms) {
  note_exchange(refused.rewritten.moves, {}, reason);
  parts_.narrator.warn(
      fmt::format("{}, and no time was left to load and time a result with fewer rewrites, so the model is copied as "
                  "it came; raise --time-budget",
                  reason == Reason::slower ? "the whole model did not confirm a gain" : "the result did not run"));
  Outcome copy{{parts_.replay.original()}, terms.copy_input()};
  for (const auto& [workload, error] : refused.finding.errors) copy.finding.errors[workload] = 0;
  return copy;
}

}  // namespace equigraph
