#include "check/checker.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/precision.h"

namespace equigraph {
namespace {

void note(Finding& finding, const std::string& text) {
  if (std::ranges::count(finding.notes, text) == 0) finding.notes.push_back(text);
}

/// `where` is null for a model that does not load.
void record(Finding& finding, Setup setup, const Case* where, Difference found) {
  if (!finding.agrees()) return;
  const bool is_at_edge = where && where->is_edge;
  if (where && !is_at_edge) finding.errors[where->number] = std::max(finding.errors[where->number], found.error);
  if (found.agrees()) return;
  if (is_at_edge) found.cause = fmt::format("with {}, {}", where->workload.name, found.cause);
  if (setup == Setup::optimizer) found.cause += ", but only with ONNX Runtime's own optimizer on";
  finding.difference = std::move(found);
  finding.setup = setup;
  finding.workload = where ? where->number : 0;
  finding.is_at_edge = is_at_edge;
}

std::vector<Feed> feeds_of(const std::vector<const Case*>& cases) {
  std::vector<Feed> feeds;
  for (const Case* each : cases) feeds.push_back(each->workload.feed);
  return feeds;
}

}  // namespace

void Checker::add_device(Device device, std::string name) {
  Cases timed = cases_in(Setup::reference);
  std::erase_if(timed, [](const Case* each) { return !each->workload.is_timed; });
  if (timed.empty()) return;
  std::vector<Outputs> results = device(*standard_.file, feeds_of(timed));
  device_name_ = std::move(name);
  for (std::size_t i = 0; i < timed.size(); ++i) {
    const Case& each = *timed[i];
    const Outputs exact = widened(each.exact.empty() ? each.reference : each.exact);
    results[i] = widened(std::move(results[i]));
    if (!is_beyond_rounding(exact, results[i], standard_.tolerance, each.floors)) continue;
    standard_.warnings.push_back(
        fmt::format("the original itself is far off on {} ({}), so the result was checked only on the CPU provider",
                    device_name_, difference(exact, results[i], standard_.tolerance, each.floors).cause));
    standard_.notes.push_back(fmt::format(
        "The largest error is the CPU provider's. Nothing was checked on {}, where the original is far off.",
        device_name_));
    return;
  }
  auto result = results.begin();
  for (Case& each : standard_.cases) {
    if (each.workload.is_timed) each.deployed[Setup::device] = std::move(*result++);
  }
  device_ = std::move(device);
}

bool Checker::sees_quantizers() {
  Cases cases = cases_in(Setup::reference);
  std::erase_if(cases, std::mem_fn(&Case::is_edge));
  return can_check() && shows_every_quantizer(standard_.original.graph, probed_original(standard_.watch, cases));
}

std::string Checker::obstacle_to_timing(std::size_t workload) const {
  const auto found = standard_.obstacles.find(workload);
  return found == standard_.obstacles.end() ? "" : found->second;
}

Finding Checker::operator()(const Model& candidate, const fs::path& file) {
  const Model whole = inlined(candidate, stage_);
  const StagedModel repeatable = standard_.is_random ? stage_.write(whole) : std::make_shared<const fs::path>(file);
  Finding finding{.notes = standard_.notes};
  for (const Setup setup : {Setup::reference, Setup::optimizer, Setup::outliers, Setup::half_precision, Setup::device})
    check(setup, whole, repeatable, cases_in(setup), finding);
  if (!can_check()) finding.errors.clear();
  if (standard_.is_random && can_check()) note(finding, "Random operators drew the same noise in both models.");
  return finding;
}

Finding Checker::again(const Model& candidate, const Finding& where) {
  Cases cases = cases_in(where.setup);
  // The later setups sum their errors over all workloads, and a refusal may come of the runs before it.
  if (where.setup <= Setup::outliers && (where.difference.fault != Fault::refused || where.is_at_edge))
    std::erase_if(cases, [&](const Case* each) { return each->number != where.workload; });
  return check_part(candidate, where.setup, cases);
}

Finding Checker::glance(const Model& candidate) {
  const std::size_t first = standard_.cases.empty() ? 0 : standard_.cases[0].number;
  Finding finding = again(candidate, {.workload = first});
  if (!finding.agrees() || !standard_.is_quantized) return finding;
  return again(candidate, {.setup = Setup::optimizer, .workload = first});
}

bool Checker::contains_outliers(const Model& candidate) {
  const Cases cases = cases_in(Setup::outliers);
  return can_check() && (cases.empty() || check_part(candidate, Setup::outliers, cases).agrees());
}

bool Checker::gives_up(const Model& failed, const Finding& where, bool is_untouched) {
  // What unset memory holds is often the same for a few loads.
  constexpr int most_loads = 8;
  constexpr Seconds longest{1};
  if (where.setup > Setup::optimizer || where.difference.fault == Fault::refused) return false;
  const Instant end = now() + longest;
  std::vector<Case>& cases = standard_.cases;
  const auto doubted = std::ranges::find(cases, where.workload, &Case::number);
  // Where the runtime's optimizer changes the original's answers, the order of its nodes may decide how.
  const StagedModel original = doubted->moves_with_optimizer ? stage_.write(standard_.original) : standard_.file;
  bool is_chance = false;
  for (int load = 0; load < most_loads && now() < end && !is_chance; ++load) {
    Finding own;
    check(where.setup, standard_.original, original, {&*doubted}, own);
    is_chance = !own.agrees() || (is_untouched && now() < end && again(failed, where).agrees());
  }
  if (!is_chance) return false;
  where.setup == Setup::reference ? void(cases.erase(doubted)) : void(doubted->deployed.erase(where.setup));
  if (where.is_at_edge) return true;
  if (where.setup == Setup::optimizer && !std::exchange(has_doubted_optimizer_, true)) {
    standard_.warnings.emplace_back(
        "with ONNX Runtime's optimizer on, a mere copy of the original gives other outputs on some inputs, so there "
        "the result was checked with it off");
  }
  if (std::ranges::all_of(cases, &Case::is_edge)) {
    cases.clear();
    standard_.warnings.emplace_back(
        "the outputs were not checked, because the original's outputs differ from one load to the next");
  }
  return true;
}

Checker::Cases Checker::cases_in(Setup setup) const {
  Cases cases;
  for (const Case& each : standard_.cases) {
    if (each.is_in(setup)) cases.push_back(&each);
  }
  return cases;
}

RepeatableSession Checker::open(StagedModel file, Level level) {
  return {runtime_, std::move(file), level, standard_.is_random};
}

Finding Checker::check_part(const Model& candidate, Setup setup, const Cases& cases) {
  const Model whole = inlined(candidate, stage_);
  Finding finding;
  check(setup, whole, stage_.write(standard_.is_random ? whole : candidate), cases, finding);
  return finding;
}

void Checker::check(Setup setup, const Model& whole, const StagedModel& file, const Cases& cases,
                    Finding& finding) try {
  if (!finding.agrees()) return;
  if (setup <= Setup::optimizer) return check_on_cpu(setup, whole, file, cases, finding);
  if (cases.empty()) return;
  if (setup == Setup::outliers) return check_outliers(file, cases, finding);
  if (setup == Setup::device) return check_against_original(setup, device_(*file, feeds_of(cases)), cases, finding);
  RepeatableSession rounded = open(stage_.write(widened(whole, Rounding::every_result)), Level::none);
  std::vector<Outputs> results;
  for (const Case* each : cases) results.push_back(rounded.run(widened(each->workload.feed)));
  check_against_original(setup, results, cases, finding);
} catch (const RuntimeFailure& failure) {
  Difference refusal = Difference::of_failure(failure);
  if (setup == Setup::device) refusal.cause = fmt::format("on {}, {}", device_name_, refusal.cause);
  record(finding, setup, cases.empty() ? nullptr : cases[0], std::move(refusal));
}

void Checker::check_on_cpu(Setup setup, const Model& whole, const StagedModel& file, const Cases& all,
                           Finding& finding) {
  const Level level = setup == Setup::reference ? Level::none : Level::all;
  if (!standard_.loads.contains(level)) return;
  Cases cases;  // Those that the model answers.
  std::vector<Difference> found;
  {
    RepeatableSession session = open(file, level);
    session.load();
    for (const Case* each : all) {
      if (each->is_edge) session.stop_repeating();
      Outputs got;
      try {
        got = session.run(each->workload.feed, each->is_edge ? std::optional(standard_.patience) : std::nullopt);
      } catch (const RuntimeFailure& failure) {
        if (each->workload.may_be_refused) continue;
        return record(finding, setup, each, Difference::of_failure(failure));
      }
      cases.push_back(each);
      const auto against = [&](const Outputs& want) {
        return standard_.has_values(*each) ? difference(want, got, standard_.tolerance, each->floors) : Difference{};
      };
      found.push_back(against(setup == Setup::reference ? each->reference : each->deployed.at(setup)));
      if (found.back().agrees() || setup == Setup::reference || !standard_.is_quantized) continue;
      if (Difference plain = against(each->reference); plain.agrees()) found.back() = std::move(plain);
    }
  }
  const bool agrees = std::ranges::all_of(found, &Difference::agrees);
  const bool can_follow = !agrees && !(standard_.is_quantized && level == Level::all);
  const std::string choice = can_follow ? first_choice(standard_.original.graph) : "";
  if (!choice.empty() || (agrees && standard_.watch.any() && setup == Setup::reference)) {
    probe(whole, level, !choice.empty(), cases, found);
    if (!choice.empty()) {
      note(finding, fmt::format("Rounding reorders near ties in {}, so the values that go into it were compared, and "
                                "what follows it was given the original's choices.",
                                choice));
    }
    if (standard_.watch.saturations)
      note(finding, "An output is near zero on these inputs, so the values before its sigmoid were compared too.");
  }
  for (std::size_t i = 0; i < cases.size(); ++i) record(finding, setup, cases[i], std::move(found[i]));
}

void Checker::check_outliers(const StagedModel& file, const Cases& cases, Finding& finding) {
  RepeatableSession session = open(file, Level::none);
  const RunModel run = [&](const Feed& feed) { return session.run(feed, standard_.patience); };
  for (const Case* each : cases) {
    const Outputs usual = session.run(each->workload.feed);
    for (const OutlierProbe& outliers : each->outliers) {
      Difference found = spread_of(outliers, usual, run, standard_.tolerance, each->floors);
      if (!found.agrees()) return record(finding, Setup::outliers, each, std::move(found));
    }
  }
}

std::vector<const Outputs*> Checker::probed_original(const Watch& watch, const Cases& cases) {
  std::vector<const Outputs*> results;
  std::optional<RepeatableSession> session;
  for (const Case* each : cases) {
    results.push_back(nullptr);
    if (!each) continue;
    const auto [entry, is_new] = probed_.try_emplace({each->number, watch.choices});
    if (is_new && !session) session.emplace(open(stage_.write(with_probes(standard_.original, watch)), Level::none));
    if (is_new) entry->second = session->attempt(each->workload.feed);
    if (entry->second) results.back() = &*entry->second;
  }
  return results;
}

void Checker::probe(const Model& whole, Level level, bool follows, const Cases& cases, std::vector<Difference>& found) {
  Watch watch = standard_.watch;
  watch.choices = follows;
  Cases doubted = cases;
  for (std::size_t i = 0; i < cases.size(); ++i)
    doubted[i] = cases[i]->is_edge && found[i].agrees() ? nullptr : cases[i];
  const std::vector<const Outputs*> wanted = probed_original(watch, doubted);
  std::optional<Model> follower;
  std::optional<RepeatableSession> session;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (!wanted[i]) continue;
    if (!follower) session.emplace(open(stage_.write(follower.emplace(following(whole, watch, *wanted[i]))), level));
    const Feed feed = with_choices(cases[i]->workload.feed, *follower, *wanted[i]);
    // A model that cannot be given the choices is judged by its outputs.
    const auto got = follows ? session->attempt(feed) : session->run(feed);
    if (!got) continue;
    Difference probed = probed_difference(*wanted[i], *got, standard_.tolerance, cases[i]->floors);
    // Given choices have no shape that the runtime can infer, and a loop that never runs takes its shapes from that.
    if (!follows || probed.fault != Fault::form || !found[i].agrees()) found[i] = std::move(probed);
  }
}

void Checker::check_against_original(Setup setup, const std::vector<Outputs>& results, const Cases& cases,
                                     Finding& finding) {
  ErrorTally tally(standard_.tolerance);
  double largest = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& each = *cases[i];
    const Outputs& exact = each.exact.empty() ? each.reference : each.exact;
    const double error = tally.add(widened(exact), each.deployed.at(setup), widened(results[i]), each.floors);
    if (setup == Setup::device) record(finding, setup, &each, {.error = error});
    largest = std::max(largest, error);
  }
  const std::string place = setup == Setup::device ? "on " + device_name_ : "in half precision";
  Difference found = tally.verdict();
  if (!found.agrees()) found.cause = fmt::format("{}, {}", place, found.cause);
  record(finding, setup, cases[0], std::move(found));
  note(finding,
       fmt::format("Against the float32 reference, the largest error {} is {:.2g}, and the original's is {:.2g}.",
                   place, largest, tally.own_error()));
}

}  // namespace equigraph
