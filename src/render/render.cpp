#include "equigraph/render.h"

#include <algorithm>

#include "render/report.h"
#include "render/writers.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "support/output_file.h"

namespace equigraph {
namespace {

TensorInfo tensor_info(const view::Side& side, int index) {
  if (index == view::none) return {};
  const view::ViewTensor& tensor = side.tensors[index];
  TensorInfo info{tensor.name, std::string(name_of(tensor.type.dtype)), std::nullopt, tensor.weight != nullptr};
  if (tensor.type.has_shape) info.shape.emplace();
  for (const Dim& dim : tensor.type.shape) info.shape->push_back(dim.is_static() ? dim.size() : -1);
  return info;
}

NodeInfo node_info(const view::Side& side, const view::ViewNode& node) {
  NodeInfo info{.name = node.name, .op_type = node.op_type, .domain = node.node->domain, .change = node.change};
  for (const Attributes* attributes : {&node.node->attributes, &node.implied}) {
    for (const auto& [name, attribute] : *attributes) {
      const auto add = [&]<class T>(const T& value) {
        if constexpr (std::is_constructible_v<NodeInfo::Attribute, T>) info.attributes.emplace(name, value);
      };
      std::visit(add, attribute);
    }
  }
  for (std::size_t slot = 0; slot + node.node->captures.size() < node.node->inputs.size(); ++slot)
    info.inputs.push_back(tensor_info(side, node.inputs[slot]));
  for (const int output : node.outputs) info.outputs.push_back(tensor_info(side, output));
  return info;
}

using Writer = std::string (*)(const view::View&, int max_nodes);

Writer writer_for(const fs::path& file) {
  static const std::map<std::string, Writer> writers{
      {".html", [](const view::View& view, int) { return to_html(view); }},
      {".svg", view::to_svg},
      {".dot", view::to_dot},
      {".txt", view::to_terminal_text},
      {".mlir", [](const view::View& view, int) { return to_mlir(view); }}};
  const auto writer = writers.find(file.extension());
  if (writer == writers.end())
    fail<InputError>("cannot tell a format from '{}'; end the name in .html, .svg, .dot, .txt or .mlir", file.string());
  return writer->second;
}

}  // namespace

std::vector<std::string> render(const std::vector<fs::path>& models, const fs::path& file,
                                const RenderOptions& options) {
  if (models.empty() || models.size() > 2) fail<InputError>("render takes one model or two, not {}", models.size());
  if (options.max_nodes < 1) fail<InputError>("--max-nodes must be at least 1, not {}", options.max_nodes);
  const Writer write = writer_for(file);
  std::vector<view::Side> sides;
  for (const fs::path& model : models) {
    if (is_same_file(model, file))
      fail<InputError>("the output '{}' is the model itself; name another file", file.string());
    sides.push_back(view::load_side(model));
  }
  view::View view = view_of(std::move(sides));
  for (view::Side& side : view.sides) {
    for (view::ViewNode& node : side.nodes) {
      if (options.highlight && node.node) node.highlight = options.highlight(node_info(side, node));
    }
  }
  const std::string contents = write(view, options.max_nodes);
  check_interrupt();
  return write_output(file, FileKind::picture, contents);
}

std::vector<std::string> write_html_report(const Report& report, const fs::path& optimized, const fs::path& file) {
  return write_output(file, FileKind::picture, to_html(view::view_of(report, optimized), &report));
}

std::vector<std::string> write_folder_report(const FolderReport& report, const std::map<fs::path, fs::path>& pages,
                                             const fs::path& file) {
  return write_output(file, FileKind::picture, view::folder_html(report, pages));
}

}  // namespace equigraph
