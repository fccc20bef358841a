#include "onnx/import.h"

#include <fmt/ranges.h>
#include <malloc.h>
#include <onnx/defs/parser.h>

#include <set>

#include "onnx/functions.h"
#include "onnx/graph_import.h"
#include "onnx/inlining.h"
#include "onnx/walk.h"
#include "support/fail.h"

namespace equigraph {
namespace {

constexpr std::int64_t default_batch = 1, default_length = 128;

/// Empty where the file gives none, or only a placeholder.
std::string axis_name(const onnx::ValueInfoProto& input, int axis) {
  const auto& shape = input.type().tensor_type().shape();
  if (axis >= shape.dim_size()) return "";  // A body's input may declare no shape, and get its operand's.
  const std::string& name = shape.dim(axis).dim_param();
  return name.starts_with('?') || name == "None" || name == "*" || name == "-1" ? "" : name;
}

/// Gives the main graph's inputs their types, with a sample size for each dynamic extent.
class InputTyper {
 public:
  InputTyper(const onnx::GraphProto& graph, const ImportOptions& options)
      : shapes_(options.input_shapes), samples_(options.axes) {
    for (const auto& [name, sample] : shapes_) {
      const auto input = std::ranges::find(graph.input(), name, [](const auto& each) { return each.name(); });
      if (input == graph.input().end())
        fail<InputError>("a shape is given for '{}', which is not an input of the model", name);
      const Type type = declared_type(input->type());
      bool fits = !type.has_shape || std::ssize(sample) == type.rank();
      for (int axis = 0; fits && axis < type.rank(); ++axis) {
        fits = !type.dim(axis).is_static() || type.dim(axis) == sample[axis];
        samples_.emplace(axis_name(*input, axis), sample[axis]);
      }
      if (!fits) {
        fail<InputError>("the shape [{}] contradicts the input '{}', which is {}", fmt::join(sample, ","), name,
                         (*this)(*input).text());
      }
    }
  }

  Type operator()(const onnx::ValueInfoProto& input) {
    Type type = declared_type(input.type());
    const auto given = shapes_.find(input.name());
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.dim(axis).is_static()) continue;
      const std::string name = axis_name(input, axis);
      std::int64_t size = axis == 0 ? default_batch : default_length;
      if (!name.empty()) size = samples_.emplace(name, size).first->second;
      if (given != shapes_.end() && axis < std::ssize(given->second)) size = given->second[axis];
      type.shape[axis] = name.empty() ? Dim::unknown(size) : Dim::namesake(symbol_for(name), ++uses_[name], size);
    }
    return type;
  }

 private:
  /// A name like `past + 1` is put in braces, or it could be taken for one of our formulas.
  static std::string symbol_for(const std::string& name) {
    const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '_' || letter == '.'; };
    const bool is_word = std::ranges::all_of(name, is_plain) && !std::isdigit(static_cast<unsigned char>(name[0]));
    return is_word ? name : "{" + name + "}";
  }

  const std::map<std::string, Ints>& shapes_;
  Sizes samples_;
  std::map<std::string, int> uses_;
};

/// The inputs are typed in the order in which nodes first read them, so that a decoder's tokens come before its cache.
/// Where an operator makes two extents equal, the earlier name then stands for both.
std::vector<Type> input_types(const onnx::GraphProto& graph, const ImportOptions& options) {
  std::unordered_map<std::string_view, std::size_t> first_read;
  for (const auto& node : graph.node()) {
    for (const std::string& name : node.input()) first_read.emplace(name, first_read.size());
  }
  std::multimap<std::size_t, int> slots;
  for (int slot = 0; slot < graph.input_size(); ++slot)
    slots.emplace(first_read.emplace(graph.input(slot).name(), first_read.size()).first->second, slot);
  InputTyper type_of(graph, options);
  std::vector<Type> types(graph.input_size());
  for (const auto& [order, slot] : slots) types[slot] = type_of(graph.input(slot));
  return types;
}

void count_operators(const onnx::GraphProto& graph, FileSummary& summary) {
  for (const auto& node : graph.node()) {
    ++summary.operators[node.op_type()];
    for (const auto& attribute : node.attribute()) count_operators(attribute.g(), summary);
  }
}

void unlist_weights(onnx::GraphProto& graph) {
  std::set<std::string_view> weights;
  for (const auto& weight : graph.initializer()) weights.insert(weight.name());
  auto& inputs = *graph.mutable_input();
  const auto is_weight = [&](const auto& input) { return weights.contains(input.name()); };
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_weight), inputs.end());
}

Model import_model(onnx::ModelProto& proto, const fs::path& file, const ImportOptions& options) {
  if (proto.opset_import().empty()) fail<InputError>("the model names no opset: it is truncated, or older than IR 3");
  if (options.inline_functions) inline_around_layers(proto);
  const int own = exchange_opset(*proto.mutable_opset_import(), options.opset);
  const int opset = own == 0 ? 0 : options.opset.value_or(own);
  if (options.freeze_weights) unlist_weights(*proto.mutable_graph());
  TensorReader tensors(file);
  for (auto& function : *proto.mutable_functions()) tensors.embed(function);
  const Functions functions = functions_of(proto);
  ImportContext context{
      tensors, {proto.opset_import(), functions}, {own, opset}, opset, proto.ir_version(), options.keep_spelling};
  const std::vector<Type> inputs = input_types(proto.graph(), options);
  Model model{import_graph(*proto.mutable_graph(), inputs, context)};
  proto.clear_graph();
  model.envelope = proto.SerializeAsString();
  model.external_data = tensors.saw_external_data();
  if (opset != own) edit_functions(model, [](Graph&) { return false; }, opset);
  return model;
}

}  // namespace

Model import_onnx(const fs::path& file, const ImportOptions& options) {
  onnx::ModelProto proto = read_model(file);
  return import_model(proto, file, options);
}

Model import_onnx_text(const std::string& text, const ImportOptions& options) {
  onnx::ModelProto proto;
  if (const auto status = onnx::OnnxParser::Parse(proto, text.c_str()); !status.IsOK())
    throw InputError(status.ErrorMessage());
  return import_model(proto, "model.onnx", options);
}

std::vector<std::string> declared_axis_names(const Graph& graph, const Port& input) {
  onnx::ValueInfoProto declared;
  const bool is_declared = !input.declaration.empty() && declared.ParseFromString(input.declaration);
  std::vector<std::string> names;
  for (const Dim& dim : graph[input.value].type.shape)
    names.push_back(is_declared ? axis_name(declared, static_cast<int>(names.size())) : dim.name().value_or(""));
  return names;
}

FileSummary summarize_onnx(const fs::path& file) {
  onnx::ModelProto proto = read_model(file);
  std::set<fs::path> files;
  for_each_tensor(proto, [&, reader = TensorReader(file)](const onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL) files.insert(reader.locate(tensor));
  });
  FileSummary summary{{}, {files.begin(), files.end()}, static_cast<std::int64_t>(fs::file_size(file))};
  count_operators(proto.graph(), summary);
  for (const fs::path& data : files)
    summary.bytes += fs::exists(data) ? static_cast<std::int64_t>(fs::file_size(data)) : 0;
  // Weights of a few megabytes come from the heap, which would keep a second model's worth for the whole run.
  onnx::ModelProto().Swap(&proto);
  malloc_trim(0);
  return summary;
}

Tensor import_tensor(const fs::path& file) {
  const SharedBytes bytes = map_file(file);
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes.view)) fail<InputError>("'{}' is not a serialized ONNX tensor", file.string());
  return TensorReader(file).take(proto);
}

}  // namespace equigraph
