#include "check/precision.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "check/repeatable.h"
#include "ir/precision.h"
#include "ops/numeric.h"

namespace equigraph {
namespace {

Tensor wide(const Tensor& tensor) {
  return is_half(tensor.dtype()) ? Tensor::of(DataType::f32, tensor.dims(), tensor.values<float>()) : tensor;
}

ConstantPtr wide(const ConstantPtr& constant) {
  return constant && is_half(constant->type.dtype) ? Constant::stored(wide(evaluate(*constant))) : constant;
}

/// Copies a graph in float32. The ports lose their declarations, so they are declared anew from their types.
class Widener {
 public:
  Widener(const Graph& graph, Rounding rounding) : graph_(graph), rounding_(rounding), wide_(graph.opset()) {}

  Graph run() && {
    for (const Port& port : graph_.captures()) wide_.add_capture({port.name, copy_of(port.value)});
    for (const Port& port : graph_.inputs())
      wide_.add_input({port.name, copy_of(port.value), declaration_of(port), wide(port.fallback)});
    for (const NodeId id : graph_.sorted()) add(graph_[id]);
    for (const Port& port : graph_.outputs()) wide_.add_output({port.name, copy_of(port.value), declaration_of(port)});
    return std::move(wide_);
  }

 private:
  std::string declaration_of(const Port& port) const {
    return is_half(graph_[port.value].type.dtype) ? "" : port.declaration;
  }

  ValueId copy_of(ValueId id) {
    if (id == no_value) return id;
    const auto [entry, is_new] = copies_.try_emplace(id);
    if (!is_new) return entry->second;
    Value value{graph_[id].name, graph_[id].type};
    if (graph_[id].producer == no_node) value.constant = wide(graph_[id].constant);
    if (is_half(value.type.dtype)) value.type.dtype = DataType::f32;
    return entry->second = wide_.add_value(std::move(value));
  }

  void add(Node node) {
    const std::vector<ValueId> results = node.outputs;
    for (auto* values : {&node.inputs, &node.outputs})
      std::ranges::transform(*values, values->begin(), [&](ValueId id) { return copy_of(id); });
    for (auto& [name, attribute] : node.attributes) {
      auto* number = std::get_if<std::int64_t>(&attribute);
      if (number && (name == "to" || name == "dtype" || name == "output_dtype") &&
          is_half(static_cast<DataType>(*number)))
        *number = static_cast<std::int64_t>(DataType::f32);
      if (auto* tensor = std::get_if<Tensor>(&attribute)) *tensor = wide(*tensor);
      if (auto* body = std::get_if<Body>(&attribute))
        *body = std::make_shared<const Graph>(Widener(**body, rounding_).run());
    }
    wide_.add_node(std::move(node));
    for (const ValueId result : results) {
      if (rounding_ == Rounding::none || result == no_value || !is_half(graph_[result].type.dtype)) continue;
      copies_[result] = cast(cast(copies_[result], graph_[result].type.dtype), DataType::f32);
    }
  }

  ValueId cast(ValueId from, DataType to) {
    Value value{wide_[from].name, wide_[from].type};
    value.type.dtype = to;
    const ValueId result = wide_.add_value(std::move(value));
    wide_.add_node({.op_type = "Cast",
                    .inputs = {from},
                    .attributes = {{"to", static_cast<std::int64_t>(to)}},
                    .outputs = {result}});
    return result;
  }

  const Graph& graph_;
  Rounding rounding_;
  Graph wide_;
  std::unordered_map<ValueId, ValueId> copies_;
};

/// The sum of the squared errors. Elements that a mask filled are left out, and an integer that differs counts as 1.
double squared_error(const Output& want, const Output& got) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (!std::ranges::equal(want.parts, got.parts, {}, &Tensor::type, &Tensor::type)) return infinity;
  double sum = 0;
  for (std::size_t part = 0; part < want.parts.size(); ++part) {
    const Tensor &a = want.parts[part], &b = got.parts[part];
    if (a == b) continue;
    if (!is_computable(a.dtype())) return infinity;
    const auto wanted = a.values<double>(), found = b.values<double>();
    const double largest = is_float(a.dtype()) ? magnitude_of(a) : infinity;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] == found[i] || !(std::abs(wanted[i]) <= largest)) continue;
      sum += !is_float(a.dtype()) ? 1 : std::isfinite(found[i]) ? std::pow(wanted[i] - found[i], 2) : infinity;
    }
  }
  return sum;
}

}  // namespace

bool has_half_precision(const Graph& graph) {
  return has_node(graph, [](const Graph& scope, const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [&](ValueId value) { return value != no_value && is_half(scope[value].type.dtype); });
  });
}

Model widened(const Model& model, Rounding rounding) { return {Widener(model.graph, rounding).run(), model.envelope}; }

Feed widened(Feed feed) {
  for (auto& [name, tensor] : feed) tensor = wide(tensor);
  return feed;
}

Outputs widened(Outputs outputs) {
  for (Output& output : outputs) {
    for (Tensor& part : output.parts) part = wide(part);
  }
  return outputs;
}

bool is_beyond_rounding(const Outputs& reference, const Outputs& got, const Tolerance& tolerance,
                        const std::vector<double>& floors) {
  // Of a float output's root mean square, and of the elements of any other. Float16 and TF32 stay far below.
  constexpr double most_share = 0.1;
  bool is_comparable = reference.empty();
  for (std::size_t i = 0; i < reference.size(); ++i) {
    const Difference found = difference({reference[i]}, {got.at(i)}, tolerance, {floors.at(i)});
    if (found.fault == Fault::form) continue;  // Rounding can change how many things a model finds.
    is_comparable = true;
    if (found.agrees()) continue;
    double scale = 0;
    for (const Tensor& part : reference[i].parts) {
      if (!is_computable(part.dtype())) continue;
      const double largest = is_float(part.dtype()) ? magnitude_of(part) : 0;
      for (const double value : part.values<double>())
        scale += !is_float(part.dtype()) ? 1 / most_share : std::abs(value) <= largest ? value * value : 0;
    }
    if (squared_error(reference[i], got[i]) > most_share * most_share * scale) return true;
  }
  return !is_comparable;
}

double ErrorTally::add(const Outputs& reference, const Outputs& original, const Outputs& result,
                       const std::vector<double>& floors) {
  outputs_.resize(reference.size());
  double largest = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    const double own = squared_error(reference[i], original.at(i));
    // Where the original itself loses its shape or its numbers, nothing can be asked of the result.
    if (std::isinf(own)) continue;
    Difference found = difference({reference[i]}, {result.at(i)}, tolerance_, {floors.at(i)});
    largest = std::max(largest, found.error);
    own_error_ = std::max(own_error_, difference({reference[i]}, {original[i]}).error);
    outputs_[i].original += own;
    outputs_[i].result += squared_error(reference[i], result[i]);
    outputs_[i].worst.merge(std::move(found));
  }
  return largest;
}

Difference ErrorTally::verdict() const {
  constexpr double most_growth = 2;
  for (const Sums& sums : outputs_) {
    if (sums.worst.agrees() || std::sqrt(sums.result) <= most_growth * std::sqrt(sums.original)) continue;
    Difference found = sums.worst;
    if (const double ratio = std::sqrt(sums.result / sums.original); std::isfinite(ratio))
      found.cause += fmt::format(", which is {:.1f} times the original's", ratio);
    return found;
  }
  return {};
}

}  // namespace equigraph
