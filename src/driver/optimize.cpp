#include "driver/optimize.h"

#include <algorithm>
#include <array>

#include "check/move_check.h"
#include "driver/destinations.h"
#include "driver/inputs.h"
#include "driver/opset.h"
#include "driver/output.h"
#include "driver/provenance.h"
#include "driver/rule_choice.h"
#include "driver/schedule.h"
#include "driver/summary.h"
#include "driver/workbench.h"
#include "onnx/functions.h"
#include "render/report.h"
#include "search/plan.h"
#include "search/race.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "target/statistics.h"
#include "target/timing.h"

namespace equigraph {
namespace {

/// No race could confirm a gain of this share of the model's time.
constexpr double negligible_share = 0.002;
/// Two loads of one file can differ by this ratio.
constexpr double slower = 0.985;
/// Of the file's slack, which `weight_limit` leaves unused.
constexpr std::int64_t room_in_functions = 32 << 10;

bool is_surely_slower(const Interval& speedup) { return speedup.high < 1 && speedup.median <= slower; }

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
  require_not_newer(options.save_plan);
}

/// One run of the whole flow: simplify, search, race, export, check, report.
class Optimization {
 public:
  Optimization(std::unique_ptr<Target> target, const fs::path& input, const fs::path& output,
               const OptimizeOptions& options)
      : options_(options),
        rules_(choose_rules(options)),
        plan_(options.plan.empty() ? std::vector<Move>{} : read_plan(options.plan, rules_)),
        original_(load_model(input, options)),
        feeds_(feeds_for(original_.graph, options)),
        report_{.original = summary_of(input), .optimized = {output}},
        output_(output, input),
        workbench_(options, report_.original.bytes),
        target_(target ? std::move(target) : std::move(workbench_.target)),
        cache_(cache_file(), target_->identity(), [this](const std::string& warning) { warn(warning); }),
        reference_(settle_opset(original_, input, options, workbench_)),
        limit_(weight_limit(original_, report_.original.bytes, options.max_size_growth)),
        replay_(replayer()),
        checker_(workbench_.runtime, *reference_.file, feeds_, tolerance()) {}

  Report run() && {
    report_.platform = platform_of(*target_);
    if (!reference_.warning.empty()) warn(reference_.warning);
    for (const std::string& warning : checker_.warnings()) warn(warning);
    if (reference_.is_converted) require_sound_conversion();
    is_timed_ = target_->measures() && checker_.can_time();
    if (is_timed_) {
      for (const std::string& warning : target_->admit(*reference_.file, feeds_[0])) warn(warning);
      take_measure_of_original();
    }
    Finalist result = replay_(choose_moves());
    if (is_raced()) result = race(std::move(result));
    tell(options_, is_timed_ ? "Checking and timing the result" : "Checking the result");
    const fs::path& written = write_checked(result);
    for (measure(written); options_.plan.empty() && falls_back(result);) measure(write_checked(result));
    describe(result);
    // The model goes last: the report reads the original, which it may replace.
    check_interrupt();
    if (!options_.report.empty()) write_html_report(report_, written, options_.report);
    report_.total_seconds = (now() - start_).count();
    if (!options_.json.empty()) write_file_atomically(options_.json, to_json(report_));
    if (!options_.save_plan.empty()) write_file_atomically(options_.save_plan, plan_text(result.moves));
    output_.commit();
    return std::move(report_);
  }

 private:
  Tolerance tolerance() const { return {options_.rtol, options_.atol}; }
  bool is_raced() const { return is_timed_ && options_.plan.empty() && schedule_.race > Seconds{}; }

  void warn(const std::string& warning) {
    tell(options_, "warning: " + warning);
    report_.warnings.push_back(warning);
  }

  fs::path cache_file() const {
    if (!target_->measures() || !options_.plan.empty()) return {};
    return options_.cache.empty() ? default_cache_file() : options_.cache;
  }

  Model with_shrunk_functions() {
    const Simplifier simplifier(rules_);
    std::int64_t room = room_in_functions;
    Model model = original_;
    shrunk_functions_ = edit_functions(model, [&](Graph& body) {
      const std::int64_t before = body.weight_bytes();
      const bool is_changed = simplifier.shrink(body, room);
      room -= std::max<std::int64_t>(body.weight_bytes() - before, 0);
      return is_changed;
    });
    return model;
  }

  /// A plan that does not fit is refused here, before the model is first run.
  Replayer replayer() {
    Replayer replay(with_shrunk_functions(), rules_, limit_);
    if (!plan_.empty()) require_fit(plan_, replay);
    return replay;
  }

  bool is_as_it_came(const Finalist& result) const { return result.log.empty() && shrunk_functions_ == 0; }

  Finalist as_it_came() {
    shrunk_functions_ = 0;
    return {original_};
  }

  void require_sound_conversion() {
    if (const Difference found = checker_(*workbench_.stage.write(original_)); !found.agrees()) {
      fail<InputError>("ONNX's conversion to opset {} fails its check ({}); export the model in that opset",
                       original_.graph.opset(), found.cause);
    }
  }

  std::vector<Move> choose_moves() {
    if (!options_.plan.empty()) {
      report_.stop_reason = "plan";
      return plan_;
    }
    Pricer pricer(*target_, cache_);
    Graph graph = replay_.cleaned();
    Rewriter rewriter(graph, limit_);
    tell(options_, fmt::format("Cleaned: {} nodes became {}", original_.graph.node_count(), graph.node_count()));
    const auto check = [&](const Model& before, const Model& after) {
      return compare_regions(workbench_.runtime, workbench_.stage, before, after, tolerance()).value_or(Difference{});
    };
    const Instant start = now();
    // A move that no whole model will be timed with had better be one that helps everywhere.
    const bool portable = options_.portable || (target_->measures() && !is_timed_);
    SearchResult found =
        search(rewriter, rules_, pricer,
               {start + schedule_.search, portable, check, options_.progress, negligible_share * latency_});
    rejected_ = std::move(found.rejected);
    report_.stop_reason = found.stop == SearchResult::Stop::budget ? "budget" : "exhausted";
    report_.moves_priced = found.priced;
    report_.search_seconds = (now() - start).count();
    tell(options_, fmt::format("Searched: {} moves priced and {} accepted in {:.1f} s; {}", found.priced,
                               found.moves.size(), report_.search_seconds,
                               found.stop == SearchResult::Stop::budget ? "the time budget ended the search"
                                                                        : "no move was left to try"));
    return std::move(found.moves);
  }

  /// Fits the schedule to how long the original takes to load and to run.
  void take_measure_of_original() try {
    const Instant start = now();
    const auto original = target_->load(*reference_.file, feeds_[0]);
    const Seconds load = now() - start;
    latency_ = std::min(original->time(1), original->time(1));
    schedule_ = {Seconds(options_.time_budget), now() - start_, shortest_timing(load, latency_)};
  } catch (const CannotRun&) {
    schedule_ = {Seconds(options_.time_budget), {}, {}};
  }

  /// The original's time over that of the model in `file`.
  std::optional<Timing> time_against_original(const fs::path& file, Seconds duration) {
    try {
      return time_models(*target_, {*reference_.file, file}, feeds_[0], duration);
    } catch (const CannotRun& failure) {
      warn(std::string("the whole model was not timed: ") + failure.what());
      is_timed_ = false;
      return std::nullopt;
    }
  }

  Finalist without_moves(const Finalist& loser) {
    for (const Move& move : loser.moves) ++rejected_[{move.steps.back().rule->name, Reason::slower}];
    return replay_({});
  }

  Finalist without_clean_ups() {
    warn("the cleaned model is slower than the original on this runtime, so the graph is written as it came");
    return as_it_came();
  }

  /// Falls back from the search's result to the cleaned model, and from that to the original, unless it is faster.
  Finalist race(Finalist best) {
    tell(options_, "Racing whole models against the original");
    best = take_out_losers({*target_, workbench_.stage, replay_, feeds_[0], now() + schedule_.race}, std::move(best),
                           rejected_);
    const auto speedup_of = [&](const Finalist& finalist) {
      const auto timing = time_against_original(output_.write(finalist.model), schedule_.selection);
      return timing ? std::optional(timing->speedup) : std::nullopt;
    };
    auto speedup = speedup_of(best);
    if (speedup && !leans_above_one(*speedup) && !best.moves.empty()) {
      best = without_moves(best);
      speedup = speedup_of(best);
    }
    if (speedup && is_surely_slower(*speedup) && !is_as_it_came(best)) return without_clean_ups();
    return best;
  }

  /// The last timing overrules the race, which noise may have won, and stands in for it if there was none.
  bool falls_back(Finalist& result) {
    if (!report_.speedup || report_.speedup->median >= (is_raced() ? slower : 1) || is_as_it_came(result)) return false;
    if (result.moves.empty() && !is_surely_slower(*report_.speedup)) return false;
    result = result.moves.empty() ? without_clean_ups() : without_moves(result);
    return true;
  }

  /// Whether a file failed its check by chance. Some kernels leave part of their result unset, and what that memory
  /// held is often the same for a few loads.
  bool is_unrepeatable(const fs::path& failed) {
    constexpr int loads = 8;
    for (int load = 0; load < loads; ++load) {
      if (!checker_(*reference_.file).agrees() || checker_(failed).agrees()) return true;
    }
    return false;
  }

  /// The written file is what gets checked. While it fails, moves are taken out, and at last the clean-ups too.
  const fs::path& write_checked(Finalist& result) {
    for (;;) {
      const fs::path& written = output_.write(result.model);
      const Difference found = checker_(written);
      if (found.agrees()) {
        if (checker_.can_check()) report_.max_error = found.error;
        return written;
      }
      if (is_as_it_came(result) && is_unrepeatable(written)) {
        warn("the outputs were not checked, because the original's outputs differ from one load to the next");
        return written;
      }
      if (is_as_it_came(result))
        fail<DeviceError>("the model fails its check even unchanged ({}); this is a bug in Equigraph", found.cause);
      warn(fmt::format("the rewritten model failed its check ({}), so fewer rewrites were kept", found.cause));
      if (result.moves.empty()) {
        for (const Applied& edit : result.log) ++rejected_[{edit.name, reason_for(found)}];
        result = as_it_came();
      } else {
        result = without_culprit(replay_, result.moves, found, checker_, workbench_.stage, rejected_);
      }
    }
  }

  /// The figures that are reported come from new runs.
  void measure(const fs::path& written) {
    const fs::path destination = report_.optimized.file;
    report_.optimized = summary_of(written);
    report_.optimized.file = destination;
    report_.speedup.reset();
    report_.original.latency_ms.reset();
    if (!is_timed_) return;
    if (const auto timing = time_against_original(written, schedule_.measurement)) {
      report_.speedup = timing->speedup;
      report_.original.latency_ms = timing->latencies[0].count() / 1000;
      report_.optimized.latency_ms = timing->latencies[1].count() / 1000;
    }
  }

  void describe(const Finalist& result) {
    report_.rewrites = rewrites_of(original_.graph, result, is_timed_ && options_.plan.empty());
    if (shrunk_functions_ > 0)
      report_.rewrites.push_back({"simplify-function", std::vector<Rewrite::Region>(shrunk_functions_)});
    if (!options_.report.empty()) add_verdicts(report_.rewrites, rules_);
    constexpr std::array reasons{"slower", "size", "precision", "mismatch"};
    for (const auto& [key, sites] : rejected_)
      report_.rejected.push_back({key.first, reasons.at(static_cast<std::size_t>(key.second)), sites});
    if (!report_.speedup || (options_.report.empty() && options_.json.empty())) return;
    try {
      auto kernels = time_kernels(*target_, {&original_, &result.model});
      report_.original.kernels = std::move(kernels[0]);
      report_.optimized.kernels = std::move(kernels[1]);
    } catch (const CannotRun& failure) {
      warn(std::string("the report has no kernel times: ") + failure.what());
    }
  }

  Instant start_ = now();
  const OptimizeOptions& options_;
  Rules rules_;
  std::vector<Move> plan_;
  Model original_;
  std::vector<Feed> feeds_;
  Report report_;
  PendingOutput output_;
  Workbench workbench_;
  std::unique_ptr<Target> target_;
  KernelCache cache_;
  Reference reference_;
  std::int64_t limit_;
  int shrunk_functions_ = 0;
  Replayer replay_;
  Checker checker_;
  Rejections rejected_;
  bool is_timed_ = false;
  Schedule schedule_{Seconds(options_.time_budget)};
  Micros latency_{};  ///< The original's, roughly. Zero unless it is timed.
};

}  // namespace

Report optimize_on(std::unique_ptr<Target> target, const fs::path& input, const fs::path& output,
                   const OptimizeOptions& options) {
  if (!(options.time_budget >= 0)) throw InputError("the time budget cannot be negative");
  if (!(options.max_size_growth >= 1))
    throw InputError("the size growth is a factor of the model's size, and so at least 1");
  require_safe_destinations(input, output, options);
  return Optimization(std::move(target), input, output, options).run();
}

Report optimize(const fs::path& input, const fs::path& output, const OptimizeOptions& options) {
  return optimize_on(nullptr, input, output, options);
}

}  // namespace equigraph
