#include "property/draft.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "ops/numeric.h"
#include "ops/spelling.h"

namespace equigraph::testing {
namespace {

template <class Extents>
std::string declaration(DataType dtype, const Extents& extents, const std::string& name) {
  const std::string_view type = dtype == DataType::f32 ? "float" : dtype == DataType::f64 ? "double" : name_of(dtype);
  return extents.empty() ? fmt::format("{} {}", type, name)
                         : fmt::format("{}[{}] {}", type, fmt::join(extents, ","), name);
}

std::string elements(const Tensor& tensor) {
  if (tensor.dtype() == DataType::f16) return fmt::to_string(fmt::join(tensor.view<std::uint16_t>(), ","));
  if (is_float(tensor.dtype())) return fmt::to_string(fmt::join(tensor.values<double>(), ","));
  return fmt::to_string(fmt::join(tensor.values<std::int64_t>(), ","));
}

std::string literal(const std::string& name, const Attribute& value) {
  if (const auto* list = std::get_if<Ints>(&value)) return fmt::format("{}: ints = [{}]", name, fmt::join(*list, ","));
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    return fmt::format("{}: floats = [{:#}]", name, fmt::join(*list, ","));
  if (const auto* real = std::get_if<float>(&value)) return fmt::format("{} = {:#}", name, *real);
  if (const auto* text = std::get_if<std::string>(&value)) return fmt::format("{} = \"{}\"", name, *text);
  return fmt::format("{} = {}", name, std::get<std::int64_t>(value));
}

}  // namespace

Draft::Draft(Sketch& dice, int opset)
    : random_(dice), opset_(opset), dynamic_share_(dice.pick({0, 1, 1, 2, 4})), shares_names_(!dice.one_in(3)) {}

Draft::Operand Draft::input(DataType dtype, const Ints& dims) {
  Input made{{fmt::format("x{}", inputs_.size()), dtype, dims, true}, {}};
  for (const std::int64_t size : dims) {
    const std::string own = shares_names_ ? "" : fmt::format("_{}_{}", inputs_.size(), made.extents.size());
    made.extents.push_back(random_.between(1, 4) <= dynamic_share_ ? fmt::format("n{}{}", size, own)
                                                                   : std::to_string(size));
  }
  return values_.emplace_back(inputs_.emplace_back(made).operand);
}

Draft::Operand Draft::far_input(const Ints& dims, double mean) {
  Operand made = input(DataType::f32, dims);
  inputs_.back().mean = mean;
  values_.pop_back();
  return made;
}

Draft::Operand Draft::constant(const Tensor& tensor) {
  auto same = std::ranges::find(weights_, tensor, [](const auto& weight) { return weight.second; });
  if (same == weights_.end() || random_.one_in(8))
    same = weights_.insert(weights_.end(), {fmt::format("c{}", weights_.size()), tensor});
  return {same->first, tensor.dtype(), tensor.dims()};
}

Draft::Operand Draft::weight(DataType dtype, const Ints& dims, bool is_positive) {
  return constant(drawn(dtype, dims, 1, !is_positive));
}

Tensor Draft::drawn(DataType dtype, const Ints& dims, std::int64_t least, bool any_sign) const {
  std::vector<double> values(product(dims));
  for (double& value : values) {
    value = static_cast<double>(random_.between(least, dtype == DataType::boolean ? 1 : 8)) / (is_float(dtype) ? 4 : 1);
    if (any_sign && random_.one_in(2)) value = -value;
  }
  return Tensor::of(dtype, dims, std::move(values));
}

Draft::Operands Draft::multi(const std::string& op_type, Operands inputs, Attributes attributes,
                             std::size_t output_count) {
  constexpr std::int64_t most_elements = 4096;
  const Op* op = find_op(op_type);
  for (const AttributeSpec& spec : op ? op->attributes : std::vector<AttributeSpec>{}) {
    if (spec.slot < 0 || opset_ < spec.input_since || !attributes.contains(spec.name)) continue;
    const Attribute value = attributes.extract(std::string(spec.name)).mapped();
    inputs.resize(std::max<std::size_t>(inputs.size(), spec.slot + 1));
    const auto* reals = std::get_if<std::vector<float>>(&value);
    const auto* integer = std::get_if<std::int64_t>(&value);
    inputs[spec.slot] = constant(integer                               ? Tensor::ints({*integer}).reshaped({})
                                 : std::holds_alternative<Ints>(value) ? Tensor::ints(std::get<Ints>(value))
                                 : reals ? Tensor::of(DataType::f32, {std::ssize(*reals)}, *reals)
                                         : Tensor::scalar(inputs[0].dtype, std::get<float>(value)));
  }
  while (inputs.back().name.empty()) inputs.pop_back();
  std::vector<std::string> reads, writes, stated;
  for (const Operand& input : inputs) reads.push_back(input.name.empty() ? "\"\"" : input.name);
  while (writes.size() < output_count) writes.push_back(fmt::format("v{}", values_.size() + writes.size()));
  for (const auto& [name, value] : attributes) stated.push_back(literal(name, value));
  nodes_.push_back(fmt::format("{} = {}{}({})", fmt::join(writes, ", "), op_type,
                               stated.empty() ? "" : fmt::format("<{}>", fmt::join(stated, ", ")),
                               fmt::join(reads, ", ")));
  Operands results;
  try {
    const Graph graph = import().graph;
    for (const std::string& name : writes) {
      const Type& type = graph[graph.find(name).value()].type;
      const auto dims = sample_sizes(type.shape);
      require(type.is_known() && dims && std::ranges::all_of(*dims, [](auto size) { return size >= 0; }) &&
                  product(*dims) <= most_elements,
              "the result has no type, or is large");
      results.push_back({name, type.dtype, *dims});
    }
  } catch (const std::runtime_error& refusal) {
    nodes_.pop_back();
    throw IllFormed(refusal.what());
  }
  std::erase_if(unread_, [&](const std::string& name) { return std::ranges::count(reads, name) > 0; });
  unread_.insert(unread_.end(), writes.begin(), writes.end());
  values_.insert(values_.end(), results.begin(), results.end());
  return results;
}

Attributes Draft::respelled(const Graph& graph, const Node& node) const {
  Call call = graph.call(graph[node.output()].producer);
  if (node.op->spell) node.op->spell(call);
  Attributes attributes = call.attributes;
  for (const AttributeSpec& spec : node.op->attributes) {
    if (is_implied(spec, attributes)) attributes.erase(std::string(spec.name));
  }
  if (!random_.one_in(3)) return attributes;
  const int rank = (node.is("Unsqueeze") ? call.results : call.inputs)[0].rank();
  const auto from_the_back = [&](std::int64_t& axis) { axis -= opset_ >= 11 && 0 <= axis && axis < rank ? rank : 0; };
  if (attributes.contains("axis")) from_the_back(std::get<std::int64_t>(attributes["axis"]));
  if (attributes.contains("axes")) std::ranges::for_each(std::get<Ints>(attributes["axes"]), from_the_back);
  if (attributes.contains("kernel_shape") && random_.one_in(2)) {
    attributes.erase("pads");
    attributes["auto_pad"] = random_.pick({"SAME_UPPER", "SAME_LOWER", "VALID"});
  } else if (node.op_type.ends_with("Pool") && attributes.contains("kernel_shape") && opset_ >= 10) {
    attributes["ceil_mode"] = 1;
  }
  return attributes;
}

void Draft::copy(const Graph& graph) {
  std::map<ValueId, Operand> made;
  for (const Port& port : graph.inputs())
    made[port.value] = input(graph[port.value].type.dtype, sizes(graph[port.value].type.shape));
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    require(node.op != nullptr, "a node is foreign");
    Operands inputs;
    for (const ValueId input : node.inputs)
      inputs.push_back(made.contains(input) ? made[input] : made[input] = constant(evaluate(*graph[input].constant)));
    const Operands results = multi(std::string(node.op->name), inputs, respelled(graph, node), node.outputs.size());
    for (std::size_t i = 0; i < results.size(); ++i) made[node.outputs[i]] = results[i];
  }
  for (const Port& port : graph.outputs()) {
    if (graph[port.value].producer != no_node) outputs_.push_back(made.at(port.value).name);
  }
}

void Draft::close() {
  std::vector<std::string> outputs;
  for (const Operand& value : values_) {
    const bool is_needed = std::ranges::count(unread_, value.name) + std::ranges::count(outputs_, value.name) > 0;
    if (is_needed || (!value.is_input && random_.one_in(12))) outputs.push_back(value.name);
  }
  require(!outputs.empty(), "there is no node");
  outputs_ = outputs;
  if (random_.one_in(8)) place_ = random_.pick({Place::branches, Place::branches, Place::function});
  if (place_ == Place::branches)
    condition_ = (random_.one_in(2) ? input(DataType::boolean, {}) : weight(DataType::boolean, {})).name;
}

Draft Draft::exposed() const {
  Draft all = *this;
  all.place_ = Place::graph;
  all.outputs_.clear();
  for (const Operand& value : values_) {
    if (!value.is_input) all.outputs_.push_back(value.name);
  }
  return all;
}

std::string Draft::text() const {
  std::vector<std::string> inputs, weights, given, outputs = outputs_;
  for (const auto& [operand, extents, mean] : inputs_)
    inputs.push_back(declaration(operand.dtype, extents, given.emplace_back(operand.name)));
  for (const auto& [name, tensor] : weights_) {
    weights.push_back(fmt::format("{} = {{{}}}", declaration(tensor.dtype(), tensor.dims(), given.emplace_back(name)),
                                  elements(tensor)));
  }
  for (std::string& name : outputs) name += place_ == Place::graph ? "" : "_outside";
  const bool has_contrib =
      std::ranges::any_of(nodes_, [](const std::string& node) { return node.find("com.microsoft") != node.npos; });
  const std::string opset = fmt::format(R"("": {}{})", opset_, has_contrib ? R"(, "com.microsoft": 1)" : ""),
                    nodes = fmt::format("{{\n  {}\n}}", fmt::join(nodes_, "\n  "));
  std::string body = nodes;
  if (place_ == Place::branches) {
    body = fmt::format("{{ {0} = If<then_branch = yes () => ({1}) {2}, else_branch = no () => ({1}) {2}>({3}) }}",
                       fmt::join(outputs, ", "), fmt::join(outputs_, ", "), nodes, condition_);
  } else if (place_ == Place::function) {
    body = fmt::format("{{ {0} = local.f({1}) }}\n<domain: \"local\", opset_import: [{2}]>\nf ({1}) => ({3}) {4}",
                       fmt::join(outputs, ", "), fmt::join(given, ", "), opset, fmt::join(outputs_, ", "), nodes);
  }
  return fmt::format("<ir_version: 10, opset_import: [{}, \"local\": 1]>\ndrawn ({}) => ({})\n{}{}\n", opset,
                     fmt::join(inputs, ", "), fmt::join(outputs, ", "),
                     weights.empty() ? "" : fmt::format("<{}>\n", fmt::join(weights, ",\n ")), body);
}

Model Draft::import(bool keep_spelling) const {
  ImportOptions options{.keep_spelling = keep_spelling};
  for (const Input& input : inputs_) options.input_shapes[input.operand.name] = input.operand.dims;
  return import_onnx_text(text(), options);
}

Feed Draft::feed(int variant) const {
  std::map<std::string, std::int64_t> chosen;
  const std::int64_t growth = random_.between(1, 3);
  Feed feed;
  for (const auto& [operand, extents, mean] : inputs_) {
    Ints dims = operand.dims;
    for (std::size_t axis = 0; variant > 0 && axis < dims.size(); ++axis) {
      // Extents that are equal in the sample stay so in variant 1, which most models accept. In variant 2, axes that
      // share a name may differ. Variant 3 has zeros.
      const std::int64_t sample = dims[axis];
      const std::int64_t size =
          variant == 1 ? sample + growth : random_.pick({sample, sample, sample + 1, 1L, 3L - variant});
      if (extents[axis].starts_with('n'))
        dims[axis] = variant == 2 ? size : chosen.try_emplace(extents[axis], size).first->second;
    }
    Tensor& tensor = feed[operand.name] = drawn(operand.dtype, dims, 0, true);
    if (mean == 0) continue;
    std::vector<double> values = tensor.values<double>();
    for (double& value : values) value += mean;
    tensor = Tensor::of(operand.dtype, dims, std::move(values));
  }
  return feed;
}

}  // namespace equigraph::testing
