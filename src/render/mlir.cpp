// The `.mlir` writer: the ONNX dialect in generic form, after onnx-mlir's conventions, with weights elided.

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <unordered_map>

#include "ops/numeric.h"
#include "render/writers.h"

namespace equigraph::view {
namespace {

/// Any bytes, as a string literal.
std::string mlir_string(std::string_view text) {
  std::string result = "\"";
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    result += byte < 0x20 || byte > 0x7e || each == '"' || each == '\\' ? fmt::format("\\{:02X}", byte)
                                                                        : std::string(1, each);
  }
  return result + '"';
}

std::string identifier(const std::string& name) {
  const bool is_plain = !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
                        std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
  return is_plain ? name : mlir_string(name.empty() ? "_" : name);
}

std::string element_type(DataType dtype) {
  static const std::map<std::string_view, std::string_view> names{{"float32", "f32"},
                                                                  {"float16", "f16"},
                                                                  {"float64", "f64"},
                                                                  {"bfloat16", "bf16"},
                                                                  {"bool", "i1"},
                                                                  {"string", "!onnx.String"},
                                                                  {"complex64", "complex<f32>"},
                                                                  {"complex128", "complex<f64>"},
                                                                  {"float8e4m3fn", "f8E4M3FN"},
                                                                  {"float8e5m2", "f8E5M2"},
                                                                  {"?", "!onnx.Unknown"}};
  const std::string_view name = name_of(dtype);
  if (const auto found = names.find(name); found != names.end()) return std::string(found->second);
  if (name.starts_with("float")) return fmt::format("!onnx.{}", name);
  return fmt::format("{}i{}", name.starts_with('u') ? "u" : "", bit_width(dtype));
}

std::string type_text(const Type& type) {
  std::string extents = type.has_shape ? "" : "*x";
  for (const Dim& dim : type.shape) extents += (dim.is_static() ? std::to_string(dim.size()) : "?") + "x";
  return "tensor<" + extents + element_type(type.dtype) + ">";
}

/// MLIR wants a decimal point, and has only hexadecimal for what is not finite.
std::string real_text(float value) {
  return std::isfinite(value) ? fmt::format("{:.8e}", value)
                              : fmt::format("0x{:08X}", std::bit_cast<std::uint32_t>(value));
}

/// Scalars and short lists of integers are part of a graph's structure. Anything else is a weight.
std::string elements_text(const Tensor& tensor) {
  constexpr std::int64_t longest = 8;
  const bool is_scalar = tensor.dims().empty();
  std::string value = "dense_resource<__elided__>";
  if (tensor.dtype() == DataType::f32 && is_scalar) value = "dense<" + real_text(tensor.values<float>()[0]) + ">";
  if (tensor.dtype() == DataType::i64 && tensor.dims().size() <= 1 && tensor.count() > 0 && tensor.count() <= longest) {
    const std::string list = fmt::to_string(fmt::join(tensor.values<std::int64_t>(), ", "));
    value = "dense<" + (is_scalar ? list : "[" + list + "]") + ">";
  }
  return value + " : " + type_text(tensor.type());
}

struct AttributePrinter {
  std::string operator()(std::int64_t value) const { return fmt::format("{} : si64", value); }
  std::string operator()(float value) const { return real_text(value) + " : f32"; }
  std::string operator()(const std::string& value) const { return mlir_string(value); }
  std::string operator()(const Ints& values) const { return fmt::format("[{}]", fmt::join(values, ", ")); }
  std::string operator()(const std::vector<float>& values) const {
    constexpr std::size_t longest = 16;  // Longer lists are weights, as in a tree ensemble.
    return values.size() > longest ? fmt::format("dense_resource<__elided__> : tensor<{}xf32>", values.size())
                                   : list(values);
  }
  std::string operator()(const std::vector<std::string>& values) const { return list(values); }
  std::string operator()(const Tensor& tensor) const { return elements_text(tensor); }
  std::string operator()(const auto& other) const { return mlir_string(to_text(Attribute(other))); }

  std::string list(const auto& values) const {
    std::vector<std::string> texts(values.size());
    std::ranges::transform(values, texts.begin(), *this);
    return fmt::format("[{}]", fmt::join(texts, ", "));
  }
};

/// Values with their types.
struct Operands {
  std::vector<std::string> names, types;
  std::string name_list() const { return fmt::to_string(fmt::join(names, ", ")); }
  std::string type_list() const { return fmt::to_string(fmt::join(types, ", ")); }
};

/// Writes one graph: a function, or a region of one of its operators.
class BlockWriter {
 public:
  /// Values are numbered through the whole function, with `count`.
  BlockWriter(const Graph& graph, std::string& text, int& count, int depth)
      : graph_(graph), text_(text), count_(count), depth_(depth) {}

  void write_function(std::string_view name) {
    std::vector<std::string> arguments, results;
    for (const Port& port : graph_.inputs())
      arguments.push_back(fmt::format("{} {{onnx.name = {}}}", declare(port), mlir_string(port.name)));
    for (const Port& port : graph_.outputs())
      results.push_back(
          fmt::format("{} {{onnx.name = {}}}", type_text(graph_[port.value].type), mlir_string(port.name)));
    text_ +=
        fmt::format("  func.func @{}({}) -> ({}) {{\n", name, fmt::join(arguments, ", "), fmt::join(results, ", "));
    const Operands returned = write_nodes();
    write_line(results.empty() ? "return" : fmt::format("return {} : {}", returned.name_list(), returned.type_list()));
    text_ += fmt::format("  }}\n  \"onnx.EntryPoint\"() {{func = @{}}} : () -> ()\n", name);
  }

 private:
  std::string fresh() { return fmt::format("%{}", count_++); }
  std::string indent() const { return std::string(2 * depth_, ' '); }
  void write_line(const std::string& line) { text_ += indent() + line + '\n'; }

  std::string declare(const Port& port) {
    names_[port.value] = fmt::format("%arg{}", count_++);
    return names_[port.value] + ": " + type_text(graph_[port.value].type);
  }

  /// Defines a weight or an omitted input at its first use.
  void add_operand(ValueId id, Operands& operands) {
    const std::string type = id == no_value ? "none" : type_text(graph_[id].type);
    if (!names_.contains(id)) {
      const std::string& name = names_[id] = fresh();
      if (id == no_value) {
        write_line(name + R"( = "onnx.NoValue"() {value} : () -> none)");
      } else {
        const Value& value = graph_[id];  // Without elements, it is a sparse weight.
        write_line(fmt::format("{} = \"onnx.Constant\"() {{{}onnx_node_name = {}}} : () -> {}", name,
                               value.constant ? "value = " + elements_text(evaluate(*value.constant)) + ", " : "",
                               mlir_string(value.name), type));
      }
    }
    operands.names.push_back(names_[id]);
    operands.types.push_back(type);
  }

  /// Returns the graph's outputs.
  Operands write_nodes() {
    for (const NodeId id : graph_.sorted()) write_node(graph_[id]);
    Operands outputs;
    for (const Port& port : graph_.outputs()) add_operand(port.value, outputs);
    return outputs;
  }

  void write_region(const Graph& body, const Node& owner, const Operands& captured) {
    BlockWriter inner(body, text_, count_, depth_ + 1);
    for (const Port& port : body.captures()) {
      const auto name = std::ranges::find(owner.captures, port.name);
      if (name != owner.captures.end()) inner.names_[port.value] = captured.names[name - owner.captures.begin()];
    }
    std::vector<std::string> arguments;
    for (const Port& port : body.inputs()) arguments.push_back(inner.declare(port));
    text_ += "{\n";
    if (!arguments.empty()) write_line(fmt::format("^bb0({}):", fmt::join(arguments, ", ")));
    const Operands yielded = inner.write_nodes();
    inner.write_line(fmt::format("\"onnx.Yield\"({}) : ({}) -> ()", yielded.name_list(), yielded.type_list()));
    text_ += indent() + "}";
  }

  /// Returns what the line starts with, like `%3:2 = `.
  std::string name_results(const Node& node, Operands& results) {
    const std::string name = fresh();
    const bool is_single = node.outputs.size() == 1;
    for (const ValueId output : node.outputs) {
      if (output != no_value) names_[output] = is_single ? name : fmt::format("{}#{}", name, results.types.size());
      results.types.push_back(output == no_value ? "none" : type_text(graph_[output].type));
    }
    return node.outputs.empty() ? "" : is_single ? name + " = " : fmt::format("{}:{} = ", name, node.outputs.size());
  }

  void write_node(const Node& node) {
    Operands operands, captured, results;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot)
      add_operand(node.inputs[slot], slot + node.captures.size() < node.inputs.size() ? operands : captured);
    std::vector<std::string> attributes;
    std::vector<Body> bodies;
    for (const auto& [name, value] : node.attributes) {
      if (const auto* body = std::get_if<Body>(&value)) {
        bodies.insert(name == "then_branch" ? bodies.begin() : bodies.end(), *body);
      } else {
        attributes.push_back(identifier(name) + " = " + std::visit(AttributePrinter{}, value));
      }
    }
    std::string op = node.op_type == "MaxPool" && node.outputs.size() == 1 ? "MaxPoolSingleOut" : node.op_type;
    if (!node.domain.empty() && node.domain != "ai.onnx.ml") {
      attributes.push_back("domain_name = " + mlir_string(node.domain) +
                           ", function_name = " + mlir_string(node.op_type));
      op = "Custom";
    }
    if (!node.name.empty()) attributes.push_back("onnx_node_name = " + mlir_string(node.name));
    text_ += fmt::format("{}{}{}({})", indent(), name_results(node, results), mlir_string("onnx." + op),
                         operands.name_list());
    for (std::size_t index = 0; index < bodies.size(); ++index) {
      text_ += index == 0 ? " (" : ", ";
      write_region(*bodies[index], node, captured);
    }
    if (!bodies.empty()) text_ += ")";
    if (!attributes.empty()) text_ += fmt::format(" {{{}}}", fmt::join(attributes, ", "));
    text_ += fmt::format(" : ({}) -> {}\n", operands.type_list(),
                         results.types.size() == 1 ? results.types[0] : "(" + results.type_list() + ")");
  }

  const Graph& graph_;
  std::string& text_;
  int& count_;
  int depth_;
  std::unordered_map<ValueId, std::string> names_;
};

}  // namespace

std::string to_mlir(const View& view) {
  std::string text = "module {\n";
  for (std::size_t side = 0; side < view.sides.size(); ++side) {
    int count = 0;
    BlockWriter(view.sides[side].model->graph, text, count, 2)
        .write_function(view.sides.size() == 1 ? "main_graph" : std::array{"before", "after"}.at(side));
  }
  return text + "}\n";
}

}  // namespace equigraph::view
