#include "driver/optimize.h"

#include "driver/destinations.h"
#include "driver/inputs.h"
#include "driver/job.h"
#include "driver/rule_choice.h"
#include "driver/summary.h"
#include "plan/plan.h"
#include "search/runtime_folding.h"
#include "support/fail.h"

namespace equigraph {
namespace {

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

/// `stand_in`, if not null, takes the place of the target that the options name.
Report optimize_once(Target* stand_in, const fs::path& input, const fs::path& output, OptimizeOptions options) {
  Narrator narrator(options.progress, options.on_stage);
  Rules rules = choose_rules(options);
  narrator.begin("loading the model", now() + Seconds(options.time_budget));
  Model model = load_model(input, options);
  ModelSummary summary = summary_of(input);
  Workbench workbench(options, summary.bytes);
  rules.push_back(runtime_folding(workbench.runtime, workbench.stage));
  return run_job({options, narrator, rules, workbench, stand_in ? *stand_in : *workbench.target}, std::move(model),
                 std::move(summary), output);
}

}  // namespace

void require_valid(const OptimizeOptions& options) {
  if (!(options.time_budget >= 0)) throw InputError("the time budget cannot be negative");
  if (!(options.max_size_growth >= 1))
    throw InputError("the size growth is a factor of the model's size, and so at least 1");
  if (!(options.min_speedup.value_or(1) > 0)) throw InputError("the least speed-up is a ratio, and so above 0");
  if (!options.max_error && options.assume_vnni)
    throw InputError("--assume-vnni is for the forms of --max-error, and needs it");
  if (!options.max_error) return;
  if (!(*options.max_error > 0 && *options.max_error < 1))
    throw InputError("--max-error is a share of an output's size, above 0 and below 1; write 5% as 0.05");
  if (options.inputs.empty()) {
    throw InputError(
        "--max-error measures the error on your real inputs, and needs some; give seven or so varied ones with "
        "--inputs FILE.npz, "
        "or record them in Python with equigraph.record('feeds') and pass --inputs feeds");
  }
  if (options.target == "static")
    throw InputError(
        "--max-error weighs each layer's time on one kind of device; use --target cpu, cuda or static-cuda");
}

Report optimize_on(std::unique_ptr<Target> target, const fs::path& input, const fs::path& output,
                   const OptimizeOptions& options) {
  require_valid(options);
  if (fs::is_directory(input)) fail<InputError>("'{}' is a folder; optimize_folder takes those", input.string());
  require_safe_destinations(input, output, options);
  Report report = retrying_once(options, [&] { return optimize_once(target.get(), input, output, options); });
  if (!report.unmet.empty()) throw RequirementNotMet(report.unmet + "; no model was written");
  return report;
}

Report optimize(const fs::path& input, const fs::path& output, const OptimizeOptions& options) {
  return optimize_on(nullptr, input, output, options);
}

}  // namespace equigraph
