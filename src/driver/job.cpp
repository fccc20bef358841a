#include "driver/job.h"

#include <algorithm>
#include <array>

#include "check/move_check.h"
#include "check/precision.h"
#include "check/repeatable.h"
#include "driver/advice.h"
#include "driver/explanation.h"
#include "driver/inputs.h"
#include "driver/launch_limit.h"
#include "driver/lowering.h"
#include "driver/opset.h"
#include "driver/output.h"
#include "driver/provenance.h"
#include "driver/reporting.h"
#include "driver/rule_choice.h"
#include "driver/schedule.h"
#include "driver/sizes.h"
#include "plan/plan.h"
#include "render/report.h"
#include "search/model_search.h"
#include "support/fail.h"
#include "workload/sources.h"

namespace equigraph {
namespace {

/// The most that the weights may take, so that the file stays within its cap.
std::int64_t weight_limit(const Model& model, std::int64_t file_bytes, double growth) {
  constexpr double slack_bytes = 1 << 20, room_for_nodes = 0.02;
  const auto bytes = static_cast<double>(file_bytes);
  const double allowed = (growth - 1 - room_for_nodes) * bytes + 0.9 * slack_bytes;
  return model.graph.weight_bytes() + static_cast<std::int64_t>(std::clamp(allowed, 0.0, 1e17));
}

fs::path cache_file_for(const OptimizeOptions& options, const Target& target) {
  if (!target.measures() || !options.plan.empty()) return {};
  return options.cache.empty() ? default_cache_file() : options.cache;
}

/// The whole flow for one model: clean, search, select, report.
class Job {
 public:
  /// `original` is the model in `input`.
  Job(const JobSetting& shared, Model original, ModelSummary input, const fs::path& output)
      : options_(shared.options),
        narrator_(shared.narrator),
        workbench_(shared.workbench),
        target_(shared.target),
        cache_(cache_file_for(options_, target_), target_.identity(),
               [&](const std::string& warning) { narrator_.warn(warning); }),
        original_(std::move(original)),
        report_{.original = std::move(input), .optimized = {output}},
        output_(output, report_.original.file),
        reference_(settle_original()),
        rules_(rules_for(shared.rules, original_.graph, *reference_.file, target_, options_)),
        plan_(options_.plan.empty() ? Plan{} : read_plan(options_.plan, rules_, original_.graph)),
        replay_(original_, rules_, weight_limit(original_, report_.original.bytes, options_.max_size_growth),
                plan_.left_out),
        fitted_(fit_plan(plan_, replay_)) {  // Before the model is first run.
    if (!fitted_.note.empty()) notes_.push_back(fitted_.note);
    if (!reference_.warning.empty()) narrator_.warn(reference_.warning);
  }

  Report run() && {
    narrator_.begin("choosing the inputs");
    const Tuning tuning{exact_budget(), target_.measures(),
                        [&](const std::string& warning) { narrator_.warn(warning); }, options_.max_error.has_value()};
    const Workloads workloads = workloads_for(*reference_.file, original_.graph, options_, workbench_.runtime, tuning);
    if (options_.max_error)
      real_ = real_workloads(workloads, read_workloads(options_.inputs, original_.graph, report_.original.file),
                             original_.graph);
    narrator_.begin("running the original");
    const Instant start = now();
    const StagedModel original_file = repeatable_file(original_, *reference_.file, workbench_.stage);
    const CheckOptions standard{
        {options_.rtol, options_.atol}, std::max(exact_budget() / 40, Seconds(1)), options_.fast_math};
    Checker checker(workbench_.runtime, workbench_.stage,
                    calibrate(original_, original_file, workloads, standard, workbench_.runtime, workbench_.stage));
    const Seconds check = now() - start;
    vet_original(checker);
    const Baseline baseline = measure_baseline(target_, original_file, workloads, checker, narrator_);
    narrator_.warn(checker.take_warnings());
    const bool is_checkable = checker.can_check() && !checker.is_device_wrong();

    Selector selector({replay_, checker, target_, workbench_.stage, baseline, rejected_, narrator_});
    narrator_.begin("checking the clean-ups");
    const Exactness exactness = selector.secure_clean_ups(now() + budget() / 8);
    const std::vector<SizedWorkload> sized = with_sizes(workloads, baseline);
    const LaunchLimit launches(target_, original_, reference_, sized);
    const SearchOptions settings = search_options(checker, baseline, sized, exactness);
    const Schedule schedule = schedule_for(baseline, check);
    const Moves moves = options_.require_check && !is_checkable ? Moves{}  // No model will be written.
                        : options_.plan.empty() ? find_moves(selector, settings, checker, baseline, schedule)
                                                : checked_plan(settings, checker);

    const std::unique_ptr<LoweringStage> lowering =
        lowering_stage(workloads, sized, checker, baseline, schedule, check);
    narrator_.begin(baseline.is_timed() && !lowering ? "checking and timing the result" : "checking the result",
                    lowering ? deadline() : now() + check + std::max(schedule.measurement, schedule.shortest_timing));
    Selector::Terms terms{.timing = schedule.measurement,
                          .deadline = deadline(),
                          .admits = [&](const Graph& graph) { return launches.admits(graph); },
                          .estimate = [&](const Graph& graph) { return estimated_time(graph, target_, sized); },
                          .write = [&](const Model& model) { return output_.write(model); },
                          .precision = lowering ? &lowering->search() : nullptr};
    if (!reference_.is_converted && !original_.external_data && !options_.freeze_weights)
      terms.copy_input = [&] { return output_.copy_input(); };
    const Outcome outcome = selector.confirm(moves, terms);
    narrator_.warn(checker.take_warnings());
    add_figures(outcome, workloads, baseline, report_);
    launches.report_on(outcome.rewritten.model.graph, !outcome.lowerings.empty(), report_);
    report_.unmet = unmet_gate(report_, is_checkable && report_.max_error, options_);
    narrator_.begin("writing the result", now());
    if (!sized.empty()) report_.conditions = sized[0].conditions;
    describe(outcome, baseline, sized, checker.standard().guards_quantizers);
    if (lowering) lowering->report_on(outcome, report_);
    advise_on_freezing(workloads, baseline, schedule);
    if (report_.speedup) suggest_flag(outcome, sized[0]);
    write(outcome);
    return std::move(report_);
  }

 private:
  Seconds budget() const { return Seconds(options_.time_budget); }
  /// The search for precisions needs most of the time.
  Seconds exact_budget() const { return budget() * (options_.max_error ? 0.35 : 1); }
  Instant deadline() const { return narrator_.start() + Schedule::end_of(budget()); }

  Model frozen(const Reference& reference) const {
    const std::optional<int> opset = reference.is_converted ? std::optional(original_.graph.opset()) : std::nullopt;
    return load_model(report_.original.file, options_, opset, /*freezes_weights=*/true);
  }

  Reference settle_original() {
    Reference reference = settle_opset(original_, report_.original.file, options_, workbench_);
    if (options_.freeze_weights) original_ = frozen(reference);
    return reference;
  }

  /// Says what keeps the original from being checked, and ends the run if its conversion will not do.
  void vet_original(Checker& checker) {
    const std::string too_old = checker.can_check() ? "" : too_old_for(original_, workbench_);
    narrator_.warn(checker.take_warnings());
    if (!too_old.empty()) narrator_.warn(too_old);
    if (!reference_.is_converted) return;
    if (const Finding found = checker(original_, *workbench_.stage.write(original_)); !found.agrees()) {
      fail<InputError>("ONNX's conversion to opset {} fails its check ({}); export the model in that opset",
                       original_.graph.opset(), found.difference.cause);
    }
  }

  std::vector<SizedWorkload> with_sizes(const Workloads& workloads, const Baseline& baseline) {
    narrator_.begin("finding the sizes of the tensors");
    std::vector<Feed> feeds = baseline.feeds;
    for (const Workload& workload : workloads) {
      if (workload.is_timed && !baseline.is_timed()) feeds.push_back(workload.feed);
    }
    std::vector<SizedWorkload> sized = sizes_on(replay_.cleaned_model(), feeds, workbench_.runtime, workbench_.stage);
    for (std::size_t i = 0; i < baseline.latencies.size(); ++i) sized[i].latency = baseline.latencies[i];
    return sized;
  }

  Schedule schedule_for(const Baseline& baseline, Seconds check) const {
    if (!baseline.is_timed()) return Schedule(exact_budget());
    Micros run{};
    for (const Micros latency : baseline.latencies) run += latency;
    // A target that loads slowly keeps what it has loaded, so only the result is still to load.
    const Seconds timing =
        target_.loads_slowly() ? baseline.load + shortest_timing({}, run) : shortest_timing(baseline.load, run);
    Schedule schedule(exact_budget(), now() - narrator_.start(), timing, check);
    // The last check and timing then come out of the time for precisions.
    if (options_.max_error) schedule.search = Schedule(exact_budget(), {}, {}).search;
    return schedule;
  }

  SearchOptions search_options(Checker& checker, const Baseline& baseline, const std::vector<SizedWorkload>& workloads,
                               Exactness exactness) {
    const auto check = [&](const Model& before, const Model& after) {
      const Calibration& standard = checker.standard();
      return compare_regions(workbench_.runtime, workbench_.stage, before, after, standard.tolerance,
                             standard.extremes);
    };
    // A move that no whole model will be timed with had better be one that helps everywhere.
    return {.portable = options_.portable || (target_.measures() && !baseline.is_timed()),
            .check = check,
            .progress = options_.on_stage ? nullptr : options_.progress,
            .workloads = workloads,
            .exactness = exactness,
            .contains_outliers = [&](const Moves& moves) { return checker.contains_outliers(replay_(moves).model); }};
  }

  Moves checked_plan(const SearchOptions& settings, const Checker& checker) {
    narrator_.begin("checking the plan's rewrites");
    report_.stop_reason = "plan";
    Moves passed = checked_moves(replay_, fitted_.moves, 0, settings, checker.can_check(), rejected_);
    if (passed.size() < fitted_.moves.size()) {
      narrator_.warn(fmt::format("{} of the plan's {} rewrites fail their check on this model, and were left out",
                                 fitted_.moves.size() - passed.size(), fitted_.moves.size()));
    }
    return passed;
  }

  Moves find_moves(Selector& selector, SearchOptions settings, const Checker& checker, const Baseline& baseline,
                   const Schedule& schedule) {
    narrator_.say(
        fmt::format("Cleaned: {} nodes became {}", original_.graph.node_count(), replay_.cleaned().node_count()));
    narrator_.begin("searching");
    const Instant start = now();
    settings.deadline = start + schedule.search;
    settings.profiled = profile_of_cleaned(baseline, schedule);
    CostModel costs(target_, cache_);
    const auto search_without = [&](std::set<std::string> rules) {
      Graph graph = replay_.cleaned();
      Rewriter rewriter = replay_.rewriter_for(graph);
      rules.insert(replay_.left_out().begin(), replay_.left_out().end());
      rewriter.forbid(std::move(rules));
      return search_model(rewriter, rules_, costs, settings);
    };
    const SearchResult found = search_without({});
    report_search(found, now() - start);
    if (!baseline.is_timed()) return found.moves;

    const auto search_again = [&](const std::set<std::string>& rules) {
      SearchResult other = search_without(rules);
      return other.stop == SearchResult::Stop::exhausted ? std::optional(std::move(other.moves)) : std::nullopt;
    };
    const auto joined = [&](const Moves& best, const Moves& more) {
      Moves longer = best;
      longer.insert(longer.end(), more.begin(), more.end());
      Rejections counted_already;
      return checked_moves(replay_, longer, best.size(), settings, checker.can_check(), counted_already);
    };
    std::vector proposers{alternatives(found.contested, search_again)};
    if (schedule.race > Seconds{}) proposers.push_back(omissions());
    // Where a window has priced a site, one site alone is no news.
    proposers.push_back(sweeps(found.near_misses, target_.prices_windows() ? 2 : 1, joined));
    narrator_.begin("racing whole models against each other");
    const Instant end = std::max(now(), settings.deadline) + schedule.race;
    Moves best = selector.race(found.moves, proposers, schedule.shortest_timing, end);
    if (!target_.loads_slowly() || target_.prices_windows()) return best;
    notes_.push_back(fmt::format(
        "A load takes {:.1f} s on this provider, so rewrites that remove work were chosen by estimate, and the budget "
        "bought {} trials of a tuned rule at all its sites. A larger --time-budget buys more.",
        baseline.load.count(), selector.trials()));
    return best;
  }

  /// Null unless precision may be lowered, and its errors can be measured.
  std::unique_ptr<LoweringStage> lowering_stage(const Workloads& workloads, const std::vector<SizedWorkload>& sized,
                                                const Checker& checker, const Baseline& baseline,
                                                const Schedule& schedule, Seconds check) {
    if (!options_.max_error) {
      if (!plan_.lowerings.empty())
        narrator_.warn("the plan lowers the precision of some layers, which needs --max-error; they were left exact");
      return nullptr;
    }
    const auto runs = [&](std::size_t workload) { return checker.obstacle_to_timing(workload).empty(); };
    if (!checker.can_check() || !std::ranges::all_of(real_, runs) || target_.measures() != baseline.is_timed()) {
      narrator_.warn(
          "no precision was lowered, because the original could not be checked and timed on the real inputs");
      return nullptr;
    }
    if (!target_.measures() && has_half_precision(original_.graph)) {
      narrator_.warn(
          "no precision was lowered, because the model has float16 already, and only a GPU shows what more would do");
      return nullptr;
    }
    // A race on the first workload, a check of the written file and a timing are still to come.
    const Seconds afterwards = check + 1.5 * std::max(schedule.measurement, schedule.shortest_timing);
    return std::make_unique<LoweringStage>(
        lowering_parts(),
        ErrorBudget(*options_.max_error, workloads, real_, checker.standard(), target_, workbench_.runtime), sized,
        plan_, target_.measures() ? std::min(narrator_.start() + budget(), deadline() - afterwards) : deadline());
  }

  LoweringStage::Parts lowering_parts() { return {options_, replay_, workbench_, target_, narrator_}; }

  /// Empty if that would take much of the search's time, or if the target cannot profile a whole model.
  std::map<std::string, Micros> profile_of_cleaned(const Baseline& baseline, const Schedule& schedule) try {
    std::map<std::string, Micros> times;
    if (!baseline.is_timed() || 2 * baseline.load + 3 * baseline.latencies[0] > schedule.search / 20) return times;
    if (auto profile = target_.profile_on(std::array{&replay_.cleaned_model()}, baseline.feeds[0])) {
      for (const Kernel& kernel : profile->kernels[0]) times[kernel.value] += profile->times[kernel.signature];
    }
    return times;
  } catch (const CannotRun&) {
    return {};
  }

  void report_search(const SearchResult& found, Seconds duration) {
    const bool ran_out = found.stop == SearchResult::Stop::budget;
    for (const auto& [key, sites] : found.rejected) rejected_[key] += sites;
    forgone_ = found.forgone;
    report_.stop_reason = ran_out ? "budget" : "exhausted";
    report_.moves_priced = found.priced;
    report_.search_seconds = duration.count();
    narrator_.say(fmt::format("Searched: {} moves priced and {} accepted in {:.1f} s; {}", found.priced,
                              found.moves.size(), report_.search_seconds,
                              ran_out ? "the time budget ended the search" : "no move was left to try"));
    if (found.unchecked > 0) {
      notes_.push_back(fmt::format(
          "{} moves could not be cut out or run by themselves, and so were not checked one by one.", found.unchecked));
    }
  }

  void describe(const Outcome& outcome, const Baseline& baseline, const std::vector<SizedWorkload>& sized,
                bool guards_quantizers) {
    report_.platform = platform_of(target_);
    report_.notes.insert(report_.notes.end(), notes_.begin(), notes_.end());
    if (std::string note = load_memory_note(original_.graph, outcome.rewritten.model.graph); !note.empty())
      report_.notes.push_back(std::move(note));
    report_.rewrites = rewrites_of(original_.graph, outcome.rewritten, report_.speedup && options_.plan.empty());
    if (!options_.report.empty()) add_verdicts(report_.rewrites, rules_);
    explain_rewrites(report_.rewrites, rules_, original_.graph);
    add_rejections(rejected_, report_);
    if (const std::string warning = busy_machine_warning(report_); !warning.empty()) narrator_.warn(warning);
    const bool explains = outcome.timings && outcome.timings->speed != Speed::faster && options_.plan.empty();
    if (report_.speedup && (explains || has_report())) add_kernel_times(outcome, baseline, sized[0], guards_quantizers);
    if (explains) std::ranges::move(why_no_gain(report_, original_.graph, options_), std::back_inserter(report_.notes));
  }

  void advise_on_freezing(const Workloads& workloads, const Baseline& baseline, const Schedule& schedule) {
    const auto is_weight = [](const Port& port) { return port.fallback != nullptr; };
    const auto is_overridden = [&](const Port& port) {
      return is_weight(port) && workloads[0].feed.contains(port.name);
    };
    const std::vector<Port>& inputs = original_.graph.inputs();
    const std::int64_t weights = std::ranges::count_if(inputs, is_weight);
    if (weights == 0 || std::ranges::any_of(inputs, is_overridden)) return;
    std::optional<Timings> timings;
    if (baseline.is_timed() && is_affordable(schedule.shortest_timing)) try {
        const StagedModel file = workbench_.stage.write(frozen(reference_));
        timings = time_models(target_, {*baseline.file, *file}, {baseline.feeds.data(), 1}, schedule.measurement / 4);
      } catch (const CannotRun&) {
        timings.reset();
      }
    report_.notes.push_back(freezing_note(weights, timings));
    if (timings && report_.speedup)
      suggestions_.push_back({"--freeze-weights", timings->speedup.median / report_.speedup->median,
                              "The original was timed with its weights frozen. They then leave the list of inputs."});
  }

  void suggest_flag(const Outcome& outcome, const SizedWorkload& workload) {
    const auto without = [&](double share_of_original) {
      return 1 / std::max(1 - share_of_original * report_.speedup->median, 0.25);
    };
    suggestions_.push_back(
        {"--fast-math", without(forgone_[Reason::outliers] / workload.latency),
         "Rewrites that were timed to be faster were left out, because they would spread a NaN or an outlier."});
    suggestions_.push_back(
        {"--max-size-growth", without(forgone_[Reason::size] / workload.latency),
         "Rewrites that were timed to be faster were left out, because the file would grow too large."});
    if (report_.stop_reason == "budget")
      suggestions_.push_back({"--time-budget", {}, "The search ran out of time, with moves left to try."});
    const Seconds pricing = budget() / 40;
    if (!options_.max_error && has_report() && target_.identity().name != "provider" &&
        now() + 2 * pricing < deadline()) {
      suggestions_.push_back(
          {"--max-error",
           without(gain_at_any_error(lowering_parts(), outcome.rewritten.moves, workload, now() + pricing)),
           "The heaviest layers were timed in lower precision. It changes the answers, and a small error allows only a "
           "part of this."});
    }
    report_.suggestion = best_suggestion(suggestions_);
  }

  bool has_report() const { return !options_.report.empty() || !options_.json.empty(); }

  /// For work that only informs. Less than a second of it always is.
  bool is_affordable(Seconds cost) const { return cost <= Seconds(1) || now() + cost / 2 <= deadline(); }

  void add_kernel_times(const Outcome& outcome, const Baseline& baseline, const SizedWorkload& workload,
                        bool guards_quantizers) try {
    if (!is_affordable(4 * (baseline.load + baseline.latencies[0]))) {  // Two profiled loads, and a few runs.
      report_.notes.emplace_back("No time was left to measure each kernel for the report.");
      return;
    }
    // The kernels in a branch would count as one.
    const Model before = with_branches_taken(original_, workload.conditions),
                after = with_branches_taken(outcome.rewritten.model, workload.conditions);
    auto kernels = time_kernels(target_, {&before, &after}, baseline.feeds[0]);
    report_.remaining = remaining_time(kernels[1], after.graph, workload.sizes, guards_quantizers);
    report_.original.kernels = std::move(kernels[0]);
    report_.optimized.kernels = std::move(kernels[1]);
  } catch (const CannotRun& failure) {
    narrator_.warn(std::string("the report has no kernel times: ") + failure.what());
  }

  // The model goes last: the report reads the original, which it may replace.
  void write(const Outcome& outcome) {
    check_interrupt();
    report_.warnings = narrator_.warnings();
    if (!options_.report.empty()) narrator_.warn(write_html_report(report_, outcome.file, options_.report));
    report_.total_seconds = (now() - narrator_.start()).count();
    if (!options_.json.empty()) narrator_.warn(write_output(options_.json, FileKind::report, to_json(report_)));
    if (!report_.unmet.empty()) return;
    if (!options_.save_plan.empty()) {
      narrator_.warn(write_output(options_.save_plan, FileKind::plan,
                                  plan_text(outcome.rewritten.moves, replay_, outcome.lowerings)));
    }
    narrator_.warn(output_.commit());
    report_.warnings = narrator_.warnings();
  }

  const OptimizeOptions& options_;
  Narrator& narrator_;
  Workbench& workbench_;
  Target& target_;
  KernelCache cache_;
  Model original_;
  Report report_;
  PendingOutput output_;
  Reference reference_;
  Rules rules_;
  Plan plan_;
  Replayer replay_;
  FittedPlan fitted_;
  std::vector<std::size_t> real_;  ///< The workloads that errors are measured on.
  Rejections rejected_;
  std::map<Reason, Micros> forgone_;
  std::vector<Suggestion> suggestions_;
  std::vector<std::string> notes_;  ///< On the search.
};

}  // namespace

Report run_job(const JobSetting& setting, Model original, ModelSummary input, const fs::path& output) {
  return Job(setting, std::move(original), std::move(input), output).run();
}

}  // namespace equigraph
