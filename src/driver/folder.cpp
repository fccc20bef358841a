// `optimize` on a folder: several jobs on one workbench.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "driver/destinations.h"
#include "driver/folder_files.h"
#include "driver/inputs.h"
#include "driver/job.h"
#include "driver/optimize.h"
#include "driver/rule_choice.h"
#include "driver/summary.h"
#include "render/report.h"
#include "search/runtime_folding.h"
#include "support/fail.h"
#include "support/output_file.h"
#include "support/output_folder.h"
#include "workload/axes.h"
#include "workload/sources.h"

namespace equigraph {
namespace {

/// Sorts the user's inputs and sizes to the models that they are for.
class WorkloadSorter {
 public:
  explicit WorkloadSorter(const OptimizeOptions& options) : options_(options) {}

  OptimizeOptions options_for(const fs::path& model) {
    OptimizeOptions own = options_;
    if (own.inputs.empty() && own.axes.empty() && own.input_shapes.empty()) return own;
    const Graph graph = import_onnx(model).graph;
    std::erase_if(own.inputs, [&](const std::string& source) { return !is_for(source, graph, model); });
    const auto is_whole = [&](const Workload& each) { return is_whole_feed(each.feed, graph); };
    if (own.max_error && std::ranges::none_of(read_workloads(own.inputs, graph, model), is_whole))
      own.max_error.reset();
    const InputAxes axes(graph);
    for (auto& sizes : own.axes)
      std::erase_if(sizes, [&](const auto& axis) { return !note("the axis", axis.first, axes.knows(axis.first)); });
    for (auto& shapes : own.input_shapes) {
      std::erase_if(shapes, [&](const auto& shape) {
        return !note("the input", shape.first, std::ranges::count(graph.inputs(), shape.first, &Port::name) > 0);
      });
    }
    std::erase_if(own.axes, [](const auto& sizes) { return sizes.empty(); });
    std::erase_if(own.input_shapes, [](const auto& shapes) { return shapes.empty(); });
    return own;
  }

  /// Throws `InputError` for what was for none of the models so far.
  void require_all_used() const {
    for (const auto& [what, why_not] : unused_) {
      if (!used_.contains(what)) fail<InputError>("{} is for none of the folder's models{}", what, why_not);
    }
  }

 private:
  bool note(const char* kind, const std::string& name, bool is_used, const std::string& why_not = "") {
    const std::string what = fmt::format("{} '{}'", kind, name);
    is_used ? void(used_.insert(what)) : void(unused_.emplace(what, why_not));
    return is_used;
  }

  bool is_for(const std::string& source, const Graph& graph, const fs::path& model) try {
    read_workloads({source}, graph, model);
    return note("--inputs", source, true);
  } catch (const InputError& misfit) {
    return note("--inputs", source, false, fmt::format("; for '{}', {}", model.filename().string(), misfit.what()));
  }

  const OptimizeOptions& options_;
  std::set<std::string> used_;
  std::map<std::string, std::string> unused_;
};

class FolderRun {
 public:
  FolderRun(const fs::path& input, const fs::path& output, const OptimizeOptions& options)
      : options_(options), report_{input, output}, files_(input), output_(apart_from_input(output)) {
    std::vector<fs::path> read(options.rules);
    for (const std::string& source : options.inputs) read.push_back(path_of_source(source));
    for (const fs::path& name : files_.entries()) {
      const bool is_earlier_report =
          marked_source(input / name, FileKind::report) || marked_source(input / name, FileKind::picture);
      if (!is_earlier_report) read.insert(read.end(), {input / name, output_.path() / name});
    }
    read.push_back(options.cache);
    for (const fs::path& file : {options.json, options.report}) {
      if (!file.empty() && lies_in(file, output)) fs::create_directories(staged(file).parent_path());
    }
    require_distinct_and_writable({staged(options.json), staged(options.report)}, read);
    require_not_newer(options.json);
  }

  FolderReport run() && {
    const Instant start = now();
    const std::vector<std::optional<OptimizeOptions>> options = sorted_options();
    Rules rules = choose_rules(options_);
    Workbench workbench(options_, files_.most_bytes());
    rules.push_back(runtime_folding(workbench.runtime, workbench.stage));
    for (std::size_t i = 0; i < options.size(); ++i) {
      FolderReport::Entry& entry = report_.models[i];
      tell(options_, fmt::format("Model {} of {}: {}", i + 1, options.size(), entry.name.string()));
      if (options[i]) optimize_entry(entry, *options[i], rules, workbench);
      if (!entry.failure.empty())
        warn({fmt::format("'{}' is copied as it is: {}", entry.name.string(), entry.failure)});
    }
    report_.other_files = files_.assemble(results_, output_.path());
    report_.total_seconds = (now() - start).count();
    check_interrupt();
    if (!options_.report.empty()) warn(write_folder_report(report_, pages_, staged(options_.report)));
    if (!options_.json.empty()) warn(write_output(staged(options_.json), FileKind::report, to_json(report_)));
    warn(output_.commit());
    return std::move(report_);
  }

 private:
  /// The output may replace the input, unless that is a view of a cache.
  fs::path apart_from_input(const fs::path& output) const {
    const fs::path& input = report_.input;
    if (lies_in(output, input) ? !is_same_file(output, input) || files_.leads_elsewhere() : lies_in(input, output)) {
      fail<InputError>("the output '{}' lies in '{}', holds it, or would replace its links; name a folder elsewhere",
                       output.string(), input.string());
    }
    return output;
  }

  /// Where a file is written, which may lie in the output.
  fs::path staged(const fs::path& file) const {
    return file.empty() || !lies_in(file, report_.output)
               ? file
               : output_.path() / resolved_path(file).lexically_relative(resolved_path(report_.output));
  }

  void warn(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) tell(options_, "warning: " + report_.warnings.emplace_back(warning));
  }

  /// Nothing for a model that cannot be read.
  std::vector<std::optional<OptimizeOptions>> sorted_options() {
    WorkloadSorter sorter(options_);
    std::vector<std::optional<OptimizeOptions>> all;
    for (const fs::path& name : files_.models()) {
      FolderReport::Entry& entry = report_.models.emplace_back(FolderReport::Entry{name});
      try {
        const OptimizeOptions& own = *all.emplace_back(sorter.options_for(report_.input / name));
        if (own.max_error != options_.max_error || own.inputs.empty() != options_.inputs.empty()) {
          warn({fmt::format("the --inputs do not fit '{}', so inputs are drawn for it{}", name.string(),
                            options_.max_error ? ", and its precision is kept" : "")});
        }
      } catch (const InputError& error) {
        all.emplace_back();
        entry.failure = error.what();
      }
    }
    sorter.require_all_used();
    return all;
  }

  void optimize_entry(FolderReport::Entry& entry, OptimizeOptions options, const Rules& rules,
                      Workbench& workbench) try {
    const fs::path input = report_.input / entry.name, result = output_.scratch() / entry.name / entry.name.filename();
    fs::create_directories(result.parent_path());
    if (!options.report.empty() || !options.json.empty()) options.report = result.parent_path() / "page";
    options.json.clear();
    entry.report = retrying_once(options, [&] {
      OptimizeOptions own = options, quiet = options;
      quiet.progress = nullptr;  // The target has been named.
      Narrator narrator(own.progress, own.on_stage);
      narrator.begin("loading the model", now() + Seconds(own.time_budget));
      ModelSummary summary = summary_of(input);
      workbench.runtime.revive();
      workbench.aim_at(quiet, summary.bytes);
      return run_job({own, narrator, rules, workbench, *workbench.target}, load_model(input, own), std::move(summary),
                     result);
    });
    entry.report->optimized.file = report_.output / entry.name;
    entry.failure = entry.report->unmet;
    if (!options.report.empty()) pages_[entry.name] = options.report;
    if (entry.failure.empty()) results_[entry.name] = result;
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {  // Not even a bug of ours takes the other models' results with it.
    entry.failure = error.what();
  }

  const OptimizeOptions& options_;
  FolderReport report_;
  FolderFiles files_;
  OutputFolder output_;
  std::map<fs::path, fs::path> results_, pages_;  ///< By the model's name.
};

}  // namespace

FolderReport optimize_folder(const fs::path& input, const fs::path& output, const OptimizeOptions& options) {
  require_valid(options);
  if (!fs::is_directory(input)) fail<InputError>("'{}' is not a folder", input.string());
  if (output.empty())
    fail<InputError>("'{}' is a folder, and needs a folder for the result; add -o FOLDER", input.string());
  if (!options.plan.empty() || !options.save_plan.empty())
    throw InputError("a plan is for one model, and not for a folder");
  return FolderRun(input, output, options).run();
}

}  // namespace equigraph
