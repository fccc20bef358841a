#include "ops/numeric.h"

#include <cmath>
#include <type_traits>
#include <unordered_map>

#include "ops/dense.h"
#include "ops/op.h"

namespace equigraph {
namespace {

struct Numbers : ArrayData {
  explicit Numbers(Tensor elements) : ArrayData(elements.type()), tensor(std::move(elements)) {}
  Tensor tensor;
};

const Tensor& tensor_of(const Array& array) { return static_cast<const Numbers&>(*array).tensor; }

/// A tensor's elements as `T`: in place if that is their type, and converted otherwise.
template <class T>
class Elements {
 public:
  explicit Elements(const Array& array) : tensor_(tensor_of(array)) {
    constexpr DataType native = std::is_same_v<T, float>    ? DataType::f32
                                : std::is_same_v<T, double> ? DataType::f64
                                                            : DataType::i64;
    if (tensor_.dtype() != native) tensor_ = Tensor::of(native, tensor_.dims(), tensor_.values<T>());
  }
  std::span<const T> span() const { return tensor_.view<T>(); }

 private:
  Tensor tensor_;
};

/// Calls `compute` with a zero of the type in which `dtype` is computed, and stores what it returns as `type`.
template <class Compute>
Array computed(DataType dtype, const Type& type, Compute compute) {
  const auto store = [&](auto zero) {
    return std::make_shared<const Numbers>(Tensor::of(type.dtype, sizes(type.shape), compute(zero)));
  };
  if (dtype == DataType::f64) return store(double{});
  return is_float(dtype) ? store(float{}) : store(std::int64_t{});
}

Array converted(const Array& array, DataType to) {
  return computed(array->type.dtype, {to, array->type.shape}, [&]<class T>(T) { return tensor_of(array).values<T>(); });
}

/// Integers wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0 && (b != -1 || a != INT64_MIN), "an integer division is undefined");
  }
  return a / b;
}

template <class T>
T apply_to(Fn fn, T a, T b, T c) {
  switch (fn) {
    case Fn::neg: return static_cast<T>(-static_cast<Wrapping<T>>(a));
    case Fn::sqrt: return static_cast<T>(std::sqrt(a));
    case Fn::exp: return static_cast<T>(std::exp(a));
    case Fn::log: return static_cast<T>(std::log(a));
    case Fn::softplus: return static_cast<T>(softplus(static_cast<double>(a)));
    case Fn::tanh: return static_cast<T>(std::tanh(a));
    case Fn::erf: return static_cast<T>(std::erf(a));
    case Fn::sin: return static_cast<T>(std::sin(a));
    case Fn::cos: return static_cast<T>(std::cos(a));
    case Fn::floor: return static_cast<T>(std::floor(a));
    case Fn::is_nan: return std::isnan(a);
    case Fn::add: return static_cast<T>(static_cast<Wrapping<T>>(a) + b);
    case Fn::sub: return static_cast<T>(static_cast<Wrapping<T>>(a) - b);
    case Fn::mul: return static_cast<T>(static_cast<Wrapping<T>>(a) * b);
    case Fn::div: return quotient(a, b);
    case Fn::pow: return static_cast<T>(std::pow(a, b));
    case Fn::max: return a < b || std::isnan(b) ? b : a;
    case Fn::min: return b < a || std::isnan(b) ? b : a;
    case Fn::equal: return a == b;
    case Fn::less: return a < b;
    case Fn::select: return a != 0 ? b : c;
  }
  return {};
}

class NumericAlgebra : public Algebra {
 public:
  /// Floats that are narrower than `least` are held and computed in it.
  explicit NumericAlgebra(DataType least = DataType::f16) : least_(least) {}

  Array constant(const Tensor& tensor) override {
    const Array array = std::make_shared<const Numbers>(tensor);
    return is_float(tensor.dtype()) && bit_width(tensor.dtype()) < bit_width(least_) ? converted(array, least_) : array;
  }

  Array map(Fn fn, std::span<const Array> operands) override {
    const Type type = map_type(fn, operands);
    return computed(operands.back()->type.dtype, type, [&]<class T>(T) {
      std::vector<Elements<T>> full;
      for (const Array& operand : operands) full.emplace_back(broadcast_to(operand, type.shape));
      const auto a = full.front().span(), b = full[full.size() / 2].span(), c = full.back().span();
      std::vector<T> result(a.size());
      const auto fill = [&](auto which) {
        for (std::size_t i = 0; i < result.size(); ++i) result[i] = apply_to<T>(which, a[i], b[i], c[i]);
      };
      // Large weights are scaled and summed; a loop that knows its function is vectorized.
      if (fn == Fn::mul) {
        fill(std::integral_constant<Fn, Fn::mul>{});
      } else if (fn == Fn::add) {
        fill(std::integral_constant<Fn, Fn::add>{});
      } else {
        fill(fn);
      }
      return result;
    });
  }

  Array cast(const Array& array, DataType to) override { return constant(tensor_of(converted(array, to))); }

  Array view(const Array& array, const Shape& shape, std::span<const Coordinate> coordinates) override {
    return computed(array->type.dtype, {array->type.dtype, shape}, [&]<class T>(T) {
      return dense::view(Elements<T>(array).span(), tensor_of(array).dims(), sizes(shape), coordinates);
    });
  }

  Array reshape(const Array& array, const Shape& shape) override {
    return constant(tensor_of(array).reshaped(sizes(shape)));
  }

  Array concat(std::span<const Array> parts, int axis) override {
    const Type type = concat_type(parts, axis);
    return computed(type.dtype, type, [&]<class T>(T) {
      const std::vector<Elements<T>> held(parts.begin(), parts.end());
      std::vector<std::span<const T>> spans(held.size());
      std::ranges::transform(held, spans.begin(), &Elements<T>::span);
      return dense::concat(spans, product(std::span(type.shape).first(axis)).size());
    });
  }

  Array take(const Array& array, const Array& indices, int axis) override {
    const Type type = take_type(array->type, indices->type, axis);
    return computed(type.dtype, type, [&]<class T>(T) {
      return dense::take(Elements<T>(array).span(), tensor_of(array).dims(), tensor_of(indices).values<std::int64_t>(),
                         axis);
    });
  }

  Array reduce(Fn fn, const Array& array) override {
    Type type = array->type;
    type.shape.pop_back();
    return computed(type.dtype == DataType::f32 ? DataType::f64 : type.dtype, type, [&]<class T>(T) {
      return dense::reduce(Elements<T>(array).span(), product(type.shape).size(),
                           [&](T a, T b) { return apply_to(fn, a, b, b); });
    });
  }

  Array contract(const Array& a, const Array& b) override {
    Type type = a->type;
    type.shape.back() = b->type.dim(-1);
    return computed(type.dtype, type, [&]<class T>(T) {
      return dense::contract(Elements<T>(a).span(), tensor_of(a).dims(), Elements<T>(b).span(), type.dim(-1).size());
    });
  }

 private:
  DataType least_;
};

/// Computes constants in an algebra, each shared subexpression once.
class ConstantEvaluator {
 public:
  explicit ConstantEvaluator(Algebra& algebra) : algebra_(algebra) {}

  Array operator()(const Constant& constant) {
    if (const auto found = done_.find(&constant); found != done_.end()) return found->second;
    if (constant.tensor) return done_[&constant] = algebra_.constant(*constant.tensor);
    std::vector<Array> operands;
    operands.reserve(constant.operands.size());
    for (const ConstantPtr& operand : constant.operands) operands.push_back((*this)(*operand));
    return done_[&constant] = constant.call.op->meaning(algebra_, constant.call, operands).at(constant.result);
  }

 private:
  Algebra& algebra_;
  std::unordered_map<const Constant*, Array> done_;
};

}  // namespace

Tensor evaluate(const Constant& constant) {
  if (constant.tensor) return *constant.tensor;
  const Tensor wide = evaluate_unrounded(constant, DataType::f32);
  return wide.dtype() == constant.type.dtype ? wide
                                             : Tensor::of(constant.type.dtype, wide.dims(), wide.values<float>());
}

Tensor evaluate_unrounded(const Constant& constant, DataType least) {
  NumericAlgebra algebra(least);
  return tensor_of(ConstantEvaluator(algebra)(constant));
}

std::optional<double> uniform_value(const Value& value) {
  constexpr std::int64_t most_bytes = 1 << 16;
  const std::int64_t bytes = value.type.bytes();
  if (!value.constant || !is_computable(value.type.dtype) || bytes == 0 || bytes > most_bytes) return std::nullopt;
  const auto values = evaluate(*value.constant).values<double>();
  if (std::ranges::count(values, values[0]) != std::ssize(values)) return std::nullopt;
  return values[0];
}

std::optional<Ints> known_ints(const Value& value) {
  if (!value.constant || is_float(value.type.dtype) || !is_computable(value.type.dtype)) return std::nullopt;
  return evaluate(*value.constant).values<std::int64_t>();
}

namespace {

/// The results of a Scan with its outputs along the first axis, or of a Loop that makes a constant count of passes.
std::vector<Array> run_loop(Algebra& a, const Graph& graph, const Node& node, const std::vector<Array>& operands) {
  const Body* given = node.attributes.get_if<Body>("body");
  const bool is_scan = qualified_name(node) == "Scan";
  require(given && (is_scan || qualified_name(node) == "Loop"), "a foreign node has no meaning here");
  const Graph& body = **given;
  const auto layout = [&](std::string_view name, std::size_t index) {
    return node.attributes.contains(name) ? static_cast<int>(node.attributes.ints(name).at(index)) : 0;
  };
  const std::size_t first = is_scan ? 0 : 2, sequences = is_scan ? node.attributes.integer("num_scan_inputs") : 0;
  const std::size_t end = body.inputs().size() - sequences, skipped = first / 2;
  const auto count =
      is_scan ? Ints{operands[end]->type.dim(layout("scan_input_axes", 0)).size()} : known_ints(graph[node.input()]);
  const Node* passed_on = body.producer(body.outputs()[0].value, "Identity");
  require(count && count->at(0) > 0 && !node.attributes.contains("scan_output_axes") &&
              !node.attributes.contains("scan_output_directions") &&
              (is_scan ||
               (uniform_value(graph[node.input(1)]) == 1 && passed_on && passed_on->input() == body.inputs()[1].value)),
          "this loop has no meaning here");
  std::vector<Array> inputs(operands.begin(), operands.begin() + std::ssize(body.inputs()));
  for (const Port& port : body.captures())
    inputs.push_back(
        operands.at(body.inputs().size() + (std::ranges::find(node.captures, port.name) - node.captures.begin())));
  std::vector<std::vector<Array>> stacks(body.outputs().size() + skipped - end);
  for (std::int64_t pass = 0; pass < count->at(0); ++pass) {
    const auto index = [&](std::int64_t place) { return a.constant(Tensor::ints({place}).reshaped({})); };
    if (!is_scan) inputs[0] = index(pass);
    for (std::size_t i = 0; i < sequences; ++i)
      inputs[end + i] = a.take(operands[end + i], index(layout("scan_input_directions", i) != 0 ? -1 - pass : pass),
                               layout("scan_input_axes", i));
    const std::vector<Array> results = evaluate(a, body, inputs);
    for (std::size_t slot = first; slot < end; ++slot) inputs[slot] = results[slot - skipped];
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      Shape shape = results[end - skipped + i]->type.shape;
      shape.insert(shape.begin(), 1);
      stacks[i].push_back(a.reshape(results[end - skipped + i], shape));
    }
  }
  std::vector<Array> results;
  for (std::size_t slot = first; slot < end; ++slot) results.push_back(inputs[slot]);
  for (const std::vector<Array>& stack : stacks) results.push_back(a.concat(stack, 0));
  return results;
}

}  // namespace

std::vector<Array> evaluate(Algebra& algebra, const Graph& graph, std::span<const Array> inputs) {
  ConstantEvaluator constants(algebra);
  std::unordered_map<ValueId, Array> arrays;
  const std::size_t own = graph.inputs().size();
  for (std::size_t i = 0; i < inputs.size(); ++i)
    arrays[(i < own ? graph.inputs()[i] : graph.captures().at(i - own)).value] = inputs[i];
  const auto read = [&](ValueId id) {
    if (const auto found = arrays.find(id); found != arrays.end()) return found->second;
    require(graph[id].constant != nullptr, "an input has no value");
    return constants(*graph[id].constant);
  };
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    require(std::ranges::count(node.inputs, no_value) == 0, "an input is omitted");
    std::vector<Array> operands(node.inputs.size());
    std::ranges::transform(node.inputs, operands.begin(), read);
    const std::vector<Array> results =
        node.op ? node.op->meaning(algebra, graph.call(id), operands) : run_loop(algebra, graph, node, operands);
    for (std::size_t i = 0; i < results.size(); ++i) arrays[node.outputs.at(i)] = results[i];
  }
  std::vector<Array> outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(read(port.value));
  return outputs;
}

std::vector<Tensor> evaluate(const Graph& graph, const Feed& feed) {
  NumericAlgebra algebra;
  std::vector<Array> inputs;
  for (const Port& port : graph.inputs()) inputs.push_back(algebra.constant(feed.at(port.name)));
  std::vector<Tensor> outputs;
  for (const Array& output : evaluate(algebra, graph, inputs)) outputs.push_back(tensor_of(output));
  return outputs;
}

}  // namespace equigraph
