#include <fmt/format.h>

#include <array>
#include <memory>

#include "cli/commands.h"
#include "equigraph/render.h"
#include "render/selector.h"

namespace equigraph::cli {
namespace {

struct RenderArguments {
  std::vector<std::filesystem::path> models;
  std::filesystem::path output;
  std::vector<std::string> highlights;
  RenderOptions options;
};

void run_render(RenderArguments arguments) {
  constexpr std::array colours{"#8fd3ff", "#d9b3ff", "#7fe0d0", "#ffab70"};  // Unlike those of changes.
  const std::vector<NodeSelector> selectors(arguments.highlights.begin(), arguments.highlights.end());
  std::vector<bool> matched(selectors.size());
  arguments.options.highlight = [&](const NodeInfo& node) {
    GraphvizAttributes attributes;
    for (std::size_t index = 0; index < selectors.size(); ++index) {
      if (!selectors[index].matches(node)) continue;
      matched[index] = true;
      attributes.emplace("fillcolor", colours.at(index % colours.size()));
    }
    return attributes;
  };
  print_warnings(render(arguments.models, arguments.output, arguments.options));
  for (std::size_t index = 0; index < selectors.size(); ++index) {
    if (!matched[index]) fmt::print(stderr, "warning: no node matches '{}'\n", arguments.highlights[index]);
  }
  fmt::print("Wrote {}\n", arguments.output.string());
}

}  // namespace

void add_render(CLI::App& app) {
  const auto arguments = std::make_shared<RenderArguments>();
  CLI::App& command = *app.add_subcommand("render", "Draw a model, or two with their differences marked");
  command.footer(
      "Examples:\n"
      "  equigraph render model.onnx -o convs.svg --highlight 'op=Conv kernel_shape=3,3'\n"
      "  equigraph render model.onnx model.optimized.onnx -o diff.html");
  command.add_option("models", arguments->models, "One ONNX file, or two")->required()->type_name("MODEL");
  command.add_option("-o,--output", arguments->output, "Its extension is the format: .html, .svg, .dot, .txt or .mlir")
      ->required()
      ->type_name("FILE");
  command
      .add_option("--highlight", arguments->highlights,
                  "Colour the nodes that meet these conditions, like 'op=Conv kernel_shape=3,3' or 'name=*attn*'; "
                  "repeatable")
      ->allow_extra_args(false)
      ->type_name("CONDITIONS");
  command.add_option("--max-nodes", arguments->options.max_nodes, "Fold .svg, .dot and .txt to about this many nodes")
      ->capture_default_str();
  command.callback([arguments] { run_render(*arguments); });
}

}  // namespace equigraph::cli
