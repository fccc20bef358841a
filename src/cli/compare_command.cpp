#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "cli/commands.h"
#include "equigraph/compare.h"
#include "render/labels.h"

namespace equigraph::cli {
namespace {

using view::printable;

struct CompareArguments {
  std::filesystem::path first, second;
  CompareOptions options;
};

const char* verdict_on(const std::vector<Divergence::Input>& inputs) {
  const auto any = [&](std::optional<bool> agrees) {
    return std::ranges::find(inputs, agrees, &Divergence::Input::agrees) != inputs.end();
  };
  if (any(false)) return "Its inputs did not agree:";
  if (any(std::nullopt)) return "Not all its inputs could be compared, so the cause may lie before it:";
  return inputs.empty() ? "It has no inputs." : "Its inputs still agreed:";
}

void print_divergence(const Divergence& found) {
  fmt::print("The first tensor that differs is '{}': {}.\n", printable(found.tensor), printable(found.cause));
  fmt::print("  Node{}: {}({})\n", found.node.empty() ? "" : " '" + printable(found.node) + "'",
             printable(found.op_type), found.attributes);
  if (!found.former_operator.empty()) fmt::print("  In the first model: {}\n", printable(found.former_operator));
  fmt::print("  {}\n", verdict_on(found.inputs));
  for (const auto& input : found.inputs) fmt::print("    '{}': {}\n", printable(input.name), printable(input.detail));
  if (found.only_when_fused)
    fmt::print("  It is right when its inputs are read too, so look for a fusion that ends in this node.\n");
}

void run_compare(const CompareArguments& arguments) {
  const Comparison result = compare(arguments.first, arguments.second, arguments.options);
  if (result.same) {
    fmt::print("The same, within tolerance, on {} set{} of inputs. The largest error is {:.3g}.\n", result.input_sets,
               result.input_sets == 1 ? "" : "s", result.max_error);
  } else {
    fmt::print("{}: {}\n", result.checked ? "They differ" : "Not checked", printable(result.cause));
  }
  if (result.divergence) {
    print_divergence(*result.divergence);
    if (result.divergence->saved)
      fmt::print("Wrote the node with its inputs to {}\n", arguments.options.save_node.string());
  } else if (result.tensors > 0) {
    fmt::print("All {} tensors that both have agree.\n", result.tensors);
  }
  if (!result.same) throw CheckFailed();
}

}  // namespace

void add_compare(CLI::App& app) {
  const auto arguments = std::make_shared<CompareArguments>();
  CompareOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand("compare", "Check that two models, or two targets, compute the same");
  command.footer(
      "Examples:\n"
      "  equigraph compare model.onnx model.optimized.onnx --per-node\n"
      "  equigraph compare model.onnx --target cpu");
  command.add_option("first", arguments->first, "An ONNX file")->required()->type_name("MODEL");
  command
      .add_option("second", arguments->second,
                  "Another, or a test-data folder with the expected outputs; default: the first again, on --target")
      ->type_name("MODEL|DIR")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  command.add_flag("--per-node", options.per_node, "Name the first tensor, in execution order, that differs");
  command.add_option("--save-node", options.save_node, "Write that tensor's node, with its inputs, as a model")
      ->option_text("FILE");
  command.add_option("--against", options.against, "Where the first model runs: reference, cpu or cuda")
      ->option_text("NAME")
      ->check(CLI::IsMember({"reference", "cpu", "cuda"}));
  add_run_flags(command, options);
  command.get_option("--target")
      ->description(
          "Run as deployed on cpu or cuda; default: the reference, which is ONNX Runtime with its optimizer off");
  command.callback([arguments] { run_compare(*arguments); });
}

}  // namespace equigraph::cli
