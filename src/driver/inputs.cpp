#include "driver/inputs.h"

#include <fmt/ranges.h>

#include <charconv>
#include <sstream>

#include "check/feed.h"
#include "driver/npy.h"
#include "driver/workbench.h"
#include "onnx/import.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// An ONNX test-data folder numbers the inputs that have no default.
void read_folder(const fs::path& folder, const Graph& graph, Feed& feed) {
  const fs::path data = fs::is_directory(folder / "test_data_set_0") ? folder / "test_data_set_0" : folder;
  if (!fs::exists(data / "input_0.pb"))
    fail<InputError>("'{}' is not an ONNX test-data folder: it has no input_0.pb", folder.string());
  int number = 0;
  for (const Port& port : graph.inputs()) {
    if (port.fallback) continue;
    const fs::path file = data / fmt::format("input_{}.pb", number++);
    if (graph[port.value].type.dtype == DataType::unknown)
      fail<InputError>("the input '{}' is not a tensor, and so cannot be given; leave out --inputs", port.name);
    feed[port.name] = import_tensor(file);
  }
}

void require_fit(const std::string& name, const Tensor& tensor, const Graph& graph) {
  const auto port = std::ranges::find(graph.inputs(), name, &Port::name);
  if (port == graph.inputs().end())
    fail<InputError>("an array is given for '{}', which is not an input of the model", name);
  const Type& type = graph[port->value].type;
  const auto fits = [](const Dim& dim, std::int64_t size) { return !dim.is_static() || dim == size; };
  if (type.dtype != tensor.dtype() || (type.has_shape && !std::ranges::equal(type.shape, tensor.dims(), fits))) {
    fail<InputError>("the input '{}' is {}, but the array given for it is {}", name, type.text(), tensor.type().text());
  }
}

Feed given_inputs(const Graph& graph, const RunOptions& options) {
  Feed feed;
  for (const std::string& source : options.inputs) {
    // A name may hold colons, as TensorFlow's do.
    const std::size_t colon = source.rfind(':');
    if (fs::is_directory(source)) {
      read_folder(source, graph, feed);
    } else if (colon != std::string::npos) {
      feed[source.substr(0, colon)] = read_npy(source.substr(colon + 1));
    } else {
      fail<InputError>("'{}' is neither a folder nor of the form NAME:FILE.npy", source);
    }
  }
  for (const auto& [name, tensor] : feed) require_fit(name, tensor, graph);
  return feed;
}

}  // namespace

Model load_model(const fs::path& file, const RunOptions& options, std::optional<int> opset) {
  ImportOptions import{.input_shapes = options.input_shapes, .opset = opset};
  Model model = import_onnx(file, import);
  for (const auto& [name, tensor] : given_inputs(model.graph, options)) {
    if (!is_static(model.graph[*model.graph.find(name)].type.shape)) import.input_shapes[name] = tensor.dims();
  }
  if (import.input_shapes != options.input_shapes) model = import_onnx(file, import);
  for (const Port& port : model.graph.inputs()) {
    const Shape& shape = model.graph[port.value].type.shape;
    if (!is_static(shape) && !import.input_shapes.contains(port.name)) {
      tell(options, fmt::format("The input '{}' is dynamic; taking it as [{}]. Choose with --input-shapes.", port.name,
                                fmt::join(sample_sizes(shape).value(), ",")));
    }
  }
  return model;
}

std::vector<Feed> feeds_for(const Graph& graph, const RunOptions& options) {
  std::vector<Feed> feeds{given_inputs(graph, options)};
  feeds[0].merge(draw_feed(graph));
  for (int variant = 1; variant < feed_variants && options.inputs.empty(); ++variant)
    feeds.push_back(draw_feed(graph, variant));
  return feeds;
}

Workloads workloads_for(const fs::path& /*file*/, const Graph& graph, const RunOptions& options, Runtime& /*runtime*/) {
  Workloads workloads;
  for (Feed& feed : feeds_for(graph, options)) workloads.push_back({"default", std::move(feed), workloads.empty()});
  return workloads;
}

std::vector<fs::path> files_read(const fs::path& model, const RunOptions& options) {
  std::vector<fs::path> files = summarize_onnx(model).data_files;
  for (const std::string& source : options.inputs) files.emplace_back(source.substr(source.rfind(':') + 1));
  files.push_back(options.ort_library);
  return files;
}

std::pair<std::string, Ints> parse_input_shape(const std::string& text) {
  const auto refuse = [&] { fail<InputError>("'{}' is not an input shape; write it like image:1,3,224,224", text); };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0) refuse();
  std::string list = text.substr(colon + 1);
  std::erase(list, ' ');
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  Ints dims;
  for (const char *next = list.data(), *end = next + list.size(); next != end;) {
    if (!dims.empty() && *next != ',' && *next != 'x') refuse();
    if (!dims.empty()) ++next;
    const auto [stop, error] = std::from_chars(next, end, dims.emplace_back());
    if (error != std::errc() || dims.back() < 0) refuse();
    next = stop;
  }
  return {text.substr(0, colon), dims};
}

void add_input_shape(RunOptions& options, const std::string& text) {
  const auto shape = parse_input_shape(text);
  if (options.input_shapes.insert(shape).second) return;
  for (auto& shapes : options.more_input_shapes) {
    if (shapes.insert(shape).second) return;
  }
  options.more_input_shapes.push_back({shape});
}

Sizes parse_axes(const std::string& text) {
  Sizes sizes;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::size_t equals = entry.rfind('=');
    std::int64_t size = -1;
    const char* end = entry.data() + entry.size();
    if (equals == std::string::npos || std::from_chars(entry.data() + equals + 1, end, size).ptr != end || size < 0)
      fail<InputError>("'{}' does not give sizes to axes; write it like batch=1,sequence=128", text);
    sizes[entry.substr(0, equals)] = size;
  }
  return sizes;
}

}  // namespace equigraph
