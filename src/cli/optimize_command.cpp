#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/text.h"
#include "equigraph/optimize.h"
#include "support/fail.h"
#include "support/output_file.h"
#include "support/output_folder.h"
#include "support/replacing.h"

namespace equigraph::cli {
namespace {

struct OptimizeArguments {
  fs::path input, positional_output, output;
  bool no_report = false;
  OptimizeOptions options;
};

/// `optimize *.onnx` puts a second model in the place of the output.
void require_meant_as_output(const fs::path& output, const fs::path& input) {
  if (!fs::is_regular_file(output) || fs::is_empty(output) || is_same_file(output, input)) return;
  if (is_same_file(marked_source(through_links(output), FileKind::model).value_or(""), input)) return;
  fail<InputError>(
      "the output '{0}' exists, and is not an earlier result of '{1}'; optimize takes one model at a time, and "
      "'-o {0}' replaces that file",
      output.string(), input.string());
}

/// Calls `work` with the options, and prints its report.
auto shown(const OptimizeArguments& arguments, const auto& work) {
  auto report = [&] {
    OptimizeOptions options = arguments.options;
    const ProgressBar bar(options);
    return work(arguments.input, arguments.output, options);
  }();
  fmt::print("{}", to_text(report));
  if (!arguments.options.report.empty()) fmt::print("Report         {}\n", arguments.options.report.string());
  return report;
}

void run_optimize_folder(OptimizeArguments& arguments) {
  if (const fs::path& named = arguments.positional_output; !named.empty()) {
    if (fs::is_directory(named) && !fs::is_empty(named))
      fail<InputError>("the output '{0}' exists; optimize takes one folder at a time, and '-o {0}' replaces that one",
                       named.string());
    arguments.output = named;
  }
  if (arguments.options.report.empty() && !arguments.no_report && !arguments.output.empty())
    arguments.options.report = fs::proximate(resolved_path(arguments.output)) += ".html";
  const FolderReport report = shown(arguments, optimize_folder);
  if (std::ranges::any_of(report.models, [](const auto& model) { return !model.failure.empty(); })) throw CheckFailed{};
}

void run_optimize(OptimizeArguments& arguments) {
  if (fs::is_directory(arguments.input)) return run_optimize_folder(arguments);
  OptimizeOptions& options = arguments.options;
  if (!arguments.positional_output.empty()) {
    require_meant_as_output(arguments.positional_output, arguments.input);
    arguments.output = arguments.positional_output;
  }
  if (arguments.output.empty()) arguments.output = fs::path(arguments.input).replace_extension(".optimized.onnx");
  if (options.report.empty() && !arguments.no_report)
    options.report = fs::path(arguments.output).replace_extension(".html");
  shown(arguments, optimize);
}

}  // namespace

void add_optimize(CLI::App& app) {
  const auto arguments = std::make_shared<OptimizeArguments>();
  OptimizeOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("optimize", "Write a faster model that computes the same");
  command.footer(
      "Examples:\n"
      "  equigraph optimize model.onnx\n"
      "  equigraph optimize model.onnx -o fast.onnx --target cpu --threads 1\n"
      "  equigraph optimize bert.onnx --input-shapes input_ids:1,64\n"
      "  equigraph optimize whisper/ -o whisper-fast/");
  const auto add = [&](const char* name, auto& field, const char* value, const char* help) {
    return command.add_option(name, field, help)->option_text(value)->allow_extra_args(false);
  };
  add("input", arguments->input, "IN.onnx", "The model, or a folder of models and other files")->required();
  CLI::Option* positional = add("out", arguments->positional_output, "OUT.onnx",
                                "Like -o, but refused if that is a file other than IN.onnx or a result of it");
  add("-o,--output", arguments->output, "OUT.onnx", "Where to write the result; default: IN.optimized.onnx")
      ->excludes(positional);
  add("--time-budget", options.time_budget, "SECONDS", "For each model; default 60");
  command.add_flag("--portable", options.portable, "Only rewrites that remove work, and so should help anywhere");
  command.add_flag("--fast-math", options.fast_math,
                   "Let rewrites assume that inputs are finite and hold no far outliers");
  command.add_flag("--freeze-weights", options.freeze_weights,
                   "Make constants of the weights that are listed as inputs");
  add("--max-error", options.max_error, "X",
      "Lower the precision of layers, within this relative error on the --inputs; 0.05 is 5%");
  command.add_flag("--assume-vnni", options.assume_vnni,
                   "With --max-error, allow weights that x86 processors without VNNI get wrong");
  add("--opset", options.opset, "N", "Convert the model to this newer opset, and use its operators");
  command.add_flag("--allow-contrib", options.allow_contrib,
                   "Also use com.microsoft operators, which only ONNX Runtime runs");
  add("--max-size-growth", options.max_size_growth, "FACTOR",
      "How much the file may grow; default 1.5, with 1 MiB of slack");
  command.add_flag("--require-check", options.require_check,
                   "Exit 1, writing no model, unless the result was checked against the original");
  add("--min-speedup", options.min_speedup, "X",
      "Exit 1, writing no model, unless the speed-up's whole interval is at least X");
  add("--rules", options.rules, "FILE", "Add rules, which are verified first; repeatable");
  add("--skip-rules", options.skip_rules, "GLOB", "Leave out the rules whose names match; repeatable");
  add("--save-plan", options.save_plan, "FILE", "Record the rewrites");
  add("--plan", options.plan, "FILE", "Replay recorded rewrites without searching");
  add("--cache", options.cache, "FILE", "The kernel-time database; default: in your cache folder");
  add("--json", options.json, "FILE", "Write the report for programs");
  CLI::Option* report =
      add("--report", options.report, "FILE.html", "Write the report for people; default: beside the output");
  command.add_flag("--no-report", arguments->no_report, "Write no HTML report")->excludes(report)->option_text(" ");
  add_run_flags(command, options);
  command.callback([arguments] { run_optimize(*arguments); });
}

}  // namespace equigraph::cli
