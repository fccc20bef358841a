#include "driver/optimize.h"

#include <algorithm>
#include <array>

#include "check/move_check.h"
#include "check/repeatable.h"
#include "driver/advice.h"
#include "driver/destinations.h"
#include "driver/inputs.h"
#include "driver/launch_limit.h"
#include "driver/opset.h"
#include "driver/output.h"
#include "driver/provenance.h"
#include "driver/reporting.h"
#include "driver/rule_choice.h"
#include "driver/schedule.h"
#include "driver/sizes.h"
#include "driver/summary.h"
#include "plan/plan.h"
#include "render/report.h"
#include "search/model_search.h"
#include "search/runtime_folding.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// The most that the weights may take, so that the file stays within its cap.
std::int64_t weight_limit(const Model& model, std::int64_t file_bytes, double growth) {
  constexpr double slack_bytes = 1 << 20, room_for_nodes = 0.02;
  const auto bytes = static_cast<double>(file_bytes);
  const double allowed = (growth - 1 - room_for_nodes) * bytes + 0.9 * slack_bytes;
  return model.graph.weight_bytes() + static_cast<std::int64_t>(std::clamp(allowed, 0.0, 1e17));
}

/// The output may replace the input, and a saved plan the one that is replayed. Nothing else is overwritten.
void require_safe_destinations(const fs::path& input, const fs::path& output, const OptimizeOptions& options) {
  std::vector<fs::path> read = files_read(input, options);
  read.insert(read.end(), options.rules.begin(), options.rules.end());
  read.push_back(options.cache);
  require_distinct_and_writable({output, options.json, options.report, options.save_plan}, read);
  require_distinct_and_writable({options.json, options.report, options.save_plan}, {input});
  require_distinct_and_writable({output, options.json, options.report}, {options.plan});
  require_not_newer(options.json);
  require_not_newer(options.save_plan, plan_format_version);
}

/// What the jobs of one command share. All of it must outlive them.
struct Shared {
  const OptimizeOptions& options;
  Narrator& narrator;
  const Rules& rules;
  Workbench& workbench;
  Target& target;
  KernelCache& cache;
};

/// The whole flow for one model: clean, search, select, report.
class Job {
 public:
  /// `original` is the model in `input`.
  Job(const Shared& shared, Model original, ModelSummary input, const fs::path& output)
      : options_(shared.options),
        narrator_(shared.narrator),
        rules_(shared.rules),
        workbench_(shared.workbench),
        target_(shared.target),
        cache_(shared.cache),
        original_(std::move(original)),
        report_{.original = std::move(input), .optimized = {output}},
        output_(output, report_.original.file),
        reference_(settle_original()),
        plan_(options_.plan.empty() ? Plan{} : read_plan(options_.plan, rules_, original_.graph)),
        replay_(original_, rules_, weight_limit(original_, report_.original.bytes, options_.max_size_growth),
                plan_.left_out),
        fitted_(fit_plan(plan_, replay_)) {  // Before the model is first run.
    if (!fitted_.note.empty()) notes_.push_back(fitted_.note);
    if (!reference_.warning.empty()) narrator_.warn(reference_.warning);
  }

  Report run() && {
    narrator_.begin("choosing the inputs");
    const Tuning tuning{budget(), target_.measures(), [&](const std::string& warning) { narrator_.warn(warning); }};
    const Workloads workloads = workloads_for(*reference_.file, original_.graph, options_, workbench_.runtime, tuning);
    narrator_.begin("running the original");
    const Instant start = now();
    const StagedModel original_file = repeatable_file(original_, *reference_.file, workbench_.stage);
    const CheckOptions standard{
        {options_.rtol, options_.atol}, std::max(budget() / 40, Seconds(1)), options_.fast_math};
    Checker checker(workbench_.runtime, workbench_.stage,
                    calibrate(original_, original_file, workloads, standard, workbench_.runtime, workbench_.stage));
    const Seconds check = now() - start;
    vet_original(checker);
    const Baseline baseline = measure_baseline(target_, original_file, workloads, checker, narrator_);
    narrator_.warn(checker.take_warnings());
    if (options_.require_check && checker.is_device_wrong()) require_gates({}, options_);

    Selector selector({replay_, checker, target_, workbench_.stage, baseline, rejected_, narrator_});
    narrator_.begin("checking the clean-ups");
    const Exactness exactness = selector.secure_clean_ups(now() + budget() / 8);
    const std::vector<SizedWorkload> sized = with_sizes(workloads, baseline);
    const LaunchLimit launches(target_, original_, reference_, sized);
    const SearchOptions settings = search_options(checker, baseline, sized, exactness);
    const Schedule schedule = schedule_for(baseline, check);
    const Moves moves = options_.plan.empty() ? find_moves(selector, settings, checker, baseline, schedule)
                                              : checked_plan(settings, checker);

    narrator_.say(baseline.is_timed() ? "Checking and timing the result" : "Checking the result");
    narrator_.begin(baseline.is_timed() ? "checking and timing the result" : "checking the result");
    Selector::Terms terms{schedule.measurement, deadline(), [&](const Graph& graph) { return launches.admits(graph); },
                          [&](const Model& model) { return output_.write(model); }};
    if (!reference_.is_converted && !original_.external_data && !options_.freeze_weights)
      terms.copy_input = [&] { return output_.copy_input(); };
    const Outcome outcome = selector.confirm(moves, terms);
    narrator_.warn(checker.take_warnings());
    add_figures(outcome, workloads, baseline, report_);
    launches.report_on(outcome.rewritten.model.graph, report_);
    require_gates(report_, options_);
    narrator_.begin("writing the result");
    describe(outcome, baseline);
    advise_on_freezing(workloads, baseline, schedule);
    write(outcome);
    return std::move(report_);
  }

 private:
  Seconds budget() const { return Seconds(options_.time_budget); }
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

  /// Says what keeps the original from being checked, and ends the run if that, or its conversion, will not do.
  void vet_original(Checker& checker) {
    const std::string too_old = checker.can_check() ? "" : too_old_for(original_, workbench_);
    narrator_.warn(checker.take_warnings());
    if (!too_old.empty()) narrator_.warn(too_old);
    if (options_.require_check && !checker.can_check()) require_gates({}, options_);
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
    if (!baseline.is_timed()) return Schedule(budget());
    Micros run{};
    for (const Micros latency : baseline.latencies) run += latency;
    // A target that loads slowly keeps what it has loaded, so only the result is still to load.
    const Seconds timing =
        target_.loads_slowly() ? baseline.load + shortest_timing({}, run) : shortest_timing(baseline.load, run);
    return {budget(), now() - narrator_.start(), timing, check};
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
            .progress = options_.progress,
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
    narrator_.say("Racing whole models against each other");
    narrator_.begin("racing whole models");
    const Instant end = std::max(now(), settings.deadline) + schedule.race;
    Moves best = selector.race(found.moves, proposers, schedule.shortest_timing, end);
    if (!target_.loads_slowly() || target_.prices_windows()) return best;
    notes_.push_back(fmt::format(
        "A load takes {:.1f} s on this provider, so rewrites that remove work were chosen by estimate, and the budget "
        "bought {} trials of a tuned rule at all its sites. A larger --time-budget buys more.",
        baseline.load.count(), selector.trials()));
    return best;
  }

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

  void describe(const Outcome& outcome, const Baseline& baseline) {
    report_.platform = platform_of(target_);
    report_.notes.insert(report_.notes.end(), notes_.begin(), notes_.end());
    if (std::string note = load_memory_note(original_.graph, outcome.rewritten.model.graph); !note.empty())
      report_.notes.push_back(std::move(note));
    report_.rewrites = rewrites_of(original_.graph, outcome.rewritten, report_.speedup && options_.plan.empty());
    if (!options_.report.empty()) add_verdicts(report_.rewrites, rules_);
    add_rejections(rejected_, report_);
    if (const std::string warning = busy_machine_warning(report_); !warning.empty()) narrator_.warn(warning);
    const bool explains = outcome.timings && outcome.timings->speed != Speed::faster && options_.plan.empty();
    if (report_.speedup && (explains || !options_.report.empty() || !options_.json.empty()))
      add_kernel_times(outcome, baseline);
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
  }

  /// For work that only informs. Less than a second of it always is.
  bool is_affordable(Seconds cost) const { return cost <= Seconds(1) || now() + cost / 2 <= deadline(); }

  void add_kernel_times(const Outcome& outcome, const Baseline& baseline) try {
    if (!is_affordable(4 * (baseline.load + baseline.latencies[0]))) {  // Two profiled loads, and a few runs.
      report_.notes.emplace_back("No time was left to measure each kernel for the report.");
      return;
    }
    auto kernels = time_kernels(target_, {&original_, &outcome.rewritten.model}, baseline.feeds[0]);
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
    if (!options_.save_plan.empty()) {
      narrator_.warn(write_output(options_.save_plan, FileKind::plan, plan_text(outcome.rewritten.moves, replay_)));
    }
    narrator_.warn(output_.commit());
    report_.warnings = narrator_.warnings();
  }

  const OptimizeOptions& options_;
  Narrator& narrator_;
  const Rules& rules_;
  Workbench& workbench_;
  Target& target_;
  KernelCache& cache_;
  Model original_;
  Report report_;
  PendingOutput output_;
  Reference reference_;
  Plan plan_;
  Replayer replay_;
  FittedPlan fitted_;
  Rejections rejected_;
  std::vector<std::string> notes_;  ///< On the search.
};

/// `stand_in`, if not null, takes the place of the target that the options name.
Report run_job(Target* stand_in, const fs::path& input, const fs::path& output, OptimizeOptions options) {
  Narrator narrator(options.progress);
  Rules rules = choose_rules(options);
  Model model = load_model(input, options);
  ModelSummary summary = summary_of(input);
  Workbench workbench(options, summary.bytes);
  rules.push_back(runtime_folding(workbench.runtime, workbench.stage));
  Target& target = stand_in ? *stand_in : *workbench.target;
  fs::path cache_file;
  if (target.measures() && options.plan.empty())
    cache_file = options.cache.empty() ? default_cache_file() : options.cache;
  KernelCache cache(cache_file, target.identity(), [&](const std::string& warning) { narrator.warn(warning); });
  return Job({options, narrator, rules, workbench, target, cache}, std::move(model), std::move(summary), output).run();
}

}  // namespace

Report optimize_on(std::unique_ptr<Target> target, const fs::path& input, const fs::path& output,
                   const OptimizeOptions& options) {
  if (!(options.time_budget >= 0)) throw InputError("the time budget cannot be negative");
  if (!(options.max_size_growth >= 1))
    throw InputError("the size growth is a factor of the model's size, and so at least 1");
  if (!(options.min_speedup.value_or(1) > 0)) throw InputError("the least speed-up is a ratio, and so above 0");
  require_safe_destinations(input, output, options);
  return retrying_once(options, [&] { return run_job(target.get(), input, output, options); });
}

Report optimize(const fs::path& input, const fs::path& output, const OptimizeOptions& options) {
  return optimize_on(nullptr, input, output, options);
}

}  // namespace equigraph
