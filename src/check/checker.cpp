#include "check/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "check/noise.h"
#include "check/precision.h"
#include "check/rounding.h"

namespace equigraph {
namespace {

void note(Finding& finding, const std::string& text) {
  if (std::ranges::count(finding.notes, text) == 0) finding.notes.push_back(text);
}

void record(Finding& finding, Setup setup, std::size_t workload, Difference found) {
  if (!finding.agrees()) return;
  finding.errors[workload] = std::max(finding.errors[workload], found.error);
  if (found.agrees()) return;
  if (setup == Setup::optimizer) found.cause += ", but only with ONNX Runtime's own optimizer on";
  finding.difference = std::move(found);
  finding.setup = setup;
  finding.workload = workload;
}

}  // namespace

Checker::Checker(Runtime& runtime, Stage& stage, const Model& original, const Workloads& workloads, StagedModel file,
                 Tolerance tolerance, Seconds allowance)
    : runtime_(runtime),
      stage_(stage),
      original_(original),
      workloads_(workloads),
      file_(std::move(file)),
      tolerance_(tolerance),
      is_random_(has_random_operators(original.graph)),
      is_quantized_(is_quantized(original.graph)) {
  take_references(allowance);
  if (!can_check()) {
    warnings_ = {"the outputs were not checked, because " + obstacles_.begin()->second};
    return;
  }
  take_optimized_outputs();
  if (has_half_precision(original.graph)) take_half_precision_outputs();
  const Graph& graph = original.graph;
  // A user who gives a tolerance says how much a step may move.
  watch_.quantizers = !tolerance.rtol && !tolerance.atol &&
                      std::ranges::any_of(graph.sorted(), [&](NodeId id) { return is_quantizer(graph[id]); });
  for (const Case& each : cases_) {
    for (std::size_t i = 0; i < each.reference.size(); ++i)
      watch_.saturations |= is_near_zero(each.reference[i]) && saturating_source(graph, graph.outputs().at(i).value);
  }
}

void Checker::take_references(Seconds allowance) {
  std::optional<Session> session;
  std::optional<Instant> end;
  const auto run = [&](const Feed& feed) {
    if (!session || is_random_) session.emplace(runtime_.open(*file_));
    end = end.value_or(now() + allowance);
    return session->run(feed);
  };
  for (std::size_t i = 0; i < workloads_.size(); ++i) {
    const Workload& workload = workloads_[i];
    if (!workload.is_timed && can_check() && now() > *end) break;
    try {
      Outputs outputs = run(workload.feed);
      std::vector<double> floors = rounding_floors(original_.graph, workload.feed, outputs, run);
      cases_.push_back({i, std::move(outputs), std::move(floors)});
    } catch (const RuntimeFailure& failure) {
      obstacles_[i] = fmt::format("{}: {}",
                                  session ? "the original fails on its inputs; give real ones with --inputs"
                                          : "ONNX Runtime cannot load the original",
                                  failure.what());
      if (!session) {
        for (std::size_t later = i; later < workloads_.size(); ++later) obstacles_[later] = obstacles_[i];
        return;
      }
      if (workload.is_timed)
        warnings_.push_back(fmt::format("the workload '{}' was left out, because {}", workload.name, obstacles_[i]));
      session.reset();  // A crash takes the session with it.
    }
  }
}

void Checker::take_optimized_outputs() {
  // The runtime's integer kernels differ from its float reference by a few steps. An original that moves by more than
  // this share of its outputs amplifies rounding without bound, and no two files of it would agree.
  constexpr double chaotic_share = 0.25;
  const Cases all = cases_in(Setup::reference);
  std::vector<Outputs> results;
  Difference fault;
  try {
    results = run(*file_, Level::all, feeds_of(all));
  } catch (const RuntimeFailure& failure) {
    fault = Difference::of_failure(failure);
    for (const Case& each : cases_)
      obstacles_[each.workload] = std::string("the original fails with ONNX Runtime's optimizer on: ") + failure.what();
  }
  std::vector<std::size_t> unrepeatable;
  for (std::size_t i = 0; i < results.size(); ++i) {
    Case& each = cases_[i];
    const Difference found = difference(each.reference, results[i], tolerance_, each.floors);
    const bool is_by_steps = is_quantized_ && found.fault == Fault::values && std::isfinite(found.excess) &&
                             found.error < chaotic_share * found.magnitude;
    const auto repeats = [&] {
      return difference(each.reference, run(*file_, Level::none, feeds_of({&each}))[0], tolerance_, each.floors)
          .agrees();
    };
    if (found.agrees() || is_by_steps) {
      each.moves_with_optimizer = !found.agrees();
      each.deployed[Setup::optimizer] = found.agrees() && !is_quantized_ ? each.reference : std::move(results[i]);
    } else if (fault.agrees() && !repeats()) {
      unrepeatable.push_back(each.workload);
    } else if (!first_choice(original_.graph).empty() && found.fault != Fault::refused) {
      each.deployed[Setup::optimizer] = each.reference;  // It may only have broken a near tie the other way.
    } else {
      fault.merge(found);
    }
  }
  std::erase_if(cases_, [&](const Case& each) { return std::ranges::count(unrepeatable, each.workload) > 0; });
  if (!can_check()) {
    warnings_.emplace_back("the outputs were not checked, because the original's outputs differ from run to run");
  } else if (!fault.agrees()) {
    warnings_.push_back(fmt::format("{} ({}), so there the result was checked with it off",
                                    fault.fault != Fault::refused
                                        ? "the original's own outputs change with ONNX Runtime's optimizer on"
                                        : "ONNX Runtime's own optimizer fails on the original model",
                                    fault.cause));
  }
}

void Checker::take_half_precision_outputs() try {
  const Cases all = cases_in(Setup::reference);
  std::vector<Feed> feeds = feeds_of(all);
  for (Feed& feed : feeds) feed = widened(std::move(feed));
  std::vector<Outputs> exact = run(*stage_.write(widened(original_, Rounding::none)), Level::none, feeds);
  std::vector<Outputs> rounded = run_rounded(original_, all);
  for (std::size_t i = 0; i < cases_.size(); ++i) {
    cases_[i].exact = std::move(exact[i]);
    cases_[i].deployed[Setup::half_precision] = std::move(rounded[i]);
  }
} catch (const RuntimeFailure& failure) {
  warnings_.push_back(std::string("the model does not run in float32, so its rounding was checked only as the CPU "
                                  "provider does it: ") +
                      failure.what());
}

void Checker::add_device(Device device, std::string name) {
  Cases timed = cases_in(Setup::reference);
  std::erase_if(timed, [&](const Case* each) { return !workloads_[each->workload].is_timed; });
  if (timed.empty()) return;
  std::vector<Outputs> results = device(*file_, feeds_of(timed));
  for (std::size_t i = 0; i < timed.size(); ++i) timed[i]->deployed[Setup::device] = widened(std::move(results[i]));
  device_ = std::move(device);
  device_name_ = std::move(name);
}

std::string Checker::obstacle_to_timing(std::size_t workload) const {
  const auto found = obstacles_.find(workload);
  return found == obstacles_.end() ? "" : found->second;
}

Finding Checker::operator()(const Model& candidate, const fs::path& file) {
  Finding finding;
  for (const Setup setup : {Setup::reference, Setup::optimizer, Setup::half_precision, Setup::device})
    check(setup, candidate, file, cases_in(setup), finding);
  if (is_random_ && can_check()) note(finding, "Random operators drew the same noise in both models.");
  return finding;
}

Finding Checker::again(const Model& candidate, const Finding& where) {
  Cases cases = cases_in(where.setup);
  // The other setups sum their errors over all workloads.
  if (where.setup <= Setup::optimizer && where.difference.fault != Fault::refused)
    std::erase_if(cases, [&](const Case* each) { return each->workload != where.workload; });
  Finding finding;
  if (!cases.empty()) check(where.setup, candidate, *stage_.write(candidate), cases, finding);
  return finding;
}

Finding Checker::glance(const Model& candidate) {
  const std::size_t first = can_check() ? cases_[0].workload : 0;
  const Finding finding = again(candidate, {.workload = first});
  return finding.agrees() && is_quantized_ ? again(candidate, {.setup = Setup::optimizer, .workload = first}) : finding;
}

bool Checker::gives_up(const Model& failed, const Finding& where) {
  // What unset memory holds is often the same for a few loads.
  constexpr int most_loads = 8;
  constexpr Seconds longest{1};
  if (where.setup > Setup::optimizer || where.difference.fault == Fault::refused) return false;
  const Instant end = now() + longest;
  const auto doubted = std::ranges::find(cases_, where.workload, &Case::workload);
  // Where the runtime's optimizer changes the original's answers, the order of its nodes may decide how.
  const StagedModel original = doubted->moves_with_optimizer ? stage_.write(original_) : file_;
  bool is_chance = false;
  for (int load = 0; load < most_loads && now() < end && !is_chance; ++load) {
    Finding own;
    check(where.setup, original_, *original, {&*doubted}, own);
    is_chance = !own.agrees() || (now() < end && again(failed, where).agrees());
  }
  if (!is_chance) return false;
  where.setup == Setup::reference ? void(cases_.erase(doubted)) : void(doubted->deployed.erase(where.setup));
  const std::string warning =
      "with ONNX Runtime's optimizer on, a mere copy of the original gives other outputs on some inputs, so there the "
      "result was checked with it off";
  if (where.setup == Setup::optimizer && !std::exchange(has_doubted_optimizer_, true)) warnings_.push_back(warning);
  if (!can_check())
    warnings_.emplace_back(
        "the outputs were not checked, because the original's outputs differ from one load to the next");
  return true;
}

Checker::Cases Checker::cases_in(Setup setup) {
  Cases cases;
  for (Case& each : cases_) {
    if (setup == Setup::reference || each.deployed.contains(setup)) cases.push_back(&each);
  }
  return cases;
}

std::vector<Feed> Checker::feeds_of(const Cases& cases) const {
  std::vector<Feed> feeds;
  for (const Case* each : cases) feeds.push_back(workloads_[each->workload].feed);
  return feeds;
}

std::vector<Outputs> Checker::run(const fs::path& file, Level level, const std::vector<Feed>& feeds) {
  std::vector<Outputs> results;
  std::optional<Session> session;
  for (const Feed& feed : feeds) {
    // A seeded operator goes on with its sequence from one run to the next.
    if (!session || is_random_) session.emplace(runtime_.open(file, {.level = level}));
    results.push_back(session->run(feed));
  }
  return results;
}

std::vector<Outputs> Checker::run_rounded(const Model& model, const Cases& cases) {
  std::vector<Feed> feeds = feeds_of(cases);
  for (Feed& feed : feeds) feed = widened(std::move(feed));
  return run(*stage_.write(widened(model, Rounding::every_result)), Level::none, feeds);
}

void Checker::check(Setup setup, const Model& candidate, const fs::path& file, const Cases& cases,
                    Finding& finding) try {
  if (cases.empty() || !finding.agrees()) return;
  if (setup <= Setup::optimizer) return check_on_cpu(setup, candidate, file, cases, finding);
  check_against_original(setup, setup == Setup::device ? device_(file, feeds_of(cases)) : run_rounded(candidate, cases),
                         cases, finding);
} catch (const RuntimeFailure& failure) {
  Difference refusal = Difference::of_failure(failure);
  if (setup == Setup::device) refusal.cause = fmt::format("on {}, {}", device_name_, refusal.cause);
  record(finding, setup, cases[0]->workload, std::move(refusal));
}

void Checker::check_on_cpu(Setup setup, const Model& candidate, const fs::path& file, const Cases& cases,
                           Finding& finding) {
  const Level level = setup == Setup::reference ? Level::none : Level::all;
  const std::vector<Outputs> results = run(file, level, feeds_of(cases));
  std::vector<Difference> found;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& each = *cases[i];
    const Outputs& want = setup == Setup::reference ? each.reference : each.deployed.at(setup);
    found.push_back(difference(want, results[i], tolerance_, each.floors));
    if (found[i].agrees() || setup == Setup::reference || !is_quantized_) continue;
    if (Difference plain = difference(each.reference, results[i], tolerance_, each.floors); plain.agrees())
      found[i] = std::move(plain);
  }
  const bool agrees = std::ranges::all_of(found, &Difference::agrees);
  const std::string choice = agrees || (is_quantized_ && level == Level::all) ? "" : first_choice(original_.graph);
  if (!choice.empty() && !std::exchange(watch_.choices, true)) {
    for (Case& each : cases_) each.probed.reset();
  }
  if (!choice.empty() || (agrees && watch_.any() && setup == Setup::reference)) {
    found = probe(candidate, level, cases);
    if (!choice.empty()) {
      note(finding, fmt::format("Rounding reorders near ties in {}, so the values that go into it were compared, and "
                                "what follows it was given the original's choices.",
                                choice));
    }
    if (watch_.saturations)
      note(finding, "An output is near zero on these inputs, so the values before its sigmoid were compared too.");
  }
  for (std::size_t i = 0; i < cases.size(); ++i) record(finding, setup, cases[i]->workload, std::move(found[i]));
}

std::vector<Difference> Checker::probe(const Model& candidate, Level level, const Cases& cases) {
  Cases missing = cases;
  std::erase_if(missing, [](const Case* each) { return each->probed.has_value(); });
  if (!missing.empty()) {
    auto results = run(*stage_.write(with_probes(original_, watch_)), Level::none, feeds_of(missing));
    for (std::size_t i = 0; i < missing.size(); ++i) missing[i]->probed = std::move(results[i]);
  }
  const Model follower = following(candidate, watch_, *cases[0]->probed);
  std::vector<Feed> feeds = feeds_of(cases);
  for (std::size_t i = 0; i < cases.size(); ++i) feeds[i] = with_choices(feeds[i], follower, *cases[i]->probed);
  const std::vector<Outputs> results = run(*stage_.write(follower), level, feeds);
  std::vector<Difference> found;
  for (std::size_t i = 0; i < cases.size(); ++i)
    found.push_back(probed_difference(*cases[i]->probed, results[i], tolerance_, cases[i]->floors));
  return found;
}

void Checker::check_against_original(Setup setup, const std::vector<Outputs>& results, const Cases& cases,
                                     Finding& finding) {
  ErrorTally tally(tolerance_);
  double largest = 0;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Case& each = *cases[i];
    const Outputs& exact = each.exact.empty() ? each.reference : each.exact;
    const double error = tally.add(widened(exact), each.deployed.at(setup), widened(results[i]), each.floors);
    if (setup == Setup::device) record(finding, setup, each.workload, {.error = error});
    largest = std::max(largest, error);
  }
  const std::string place = setup == Setup::device ? "on " + device_name_ : "in half precision";
  Difference found = tally.verdict();
  if (!found.agrees()) found.cause = fmt::format("{}, {}", place, found.cause);
  record(finding, setup, cases[0]->workload, std::move(found));
  note(finding,
       fmt::format("Against the float32 reference, the largest error {} is {:.2g}, and the original's is {:.2g}.",
                   place, largest, tally.own_error()));
}

}  // namespace equigraph
