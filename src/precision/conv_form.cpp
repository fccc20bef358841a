// Convolutions of bytes, with scales that are fixed from the ranges that were seen.

#include <cmath>

#include "ops/numeric.h"
#include "ops/op.h"
#include "precision/form.h"
#include "precision/rounded_weights.h"

namespace equigraph {
namespace {

/// How floats map to bytes.
struct ByteScale {
  float step;
  std::uint8_t zero;

  /// With some room for inputs that were not seen. A result that was clipped at `ceiling` is clipped by the bytes.
  static ByteScale of(const Seen& seen, float ceiling = INFINITY) {
    constexpr float headroom = 1.1F, least_span = 1e-12F;
    const float low = headroom * seen.low(), high = std::min(headroom * seen.high(), ceiling);
    const float step = std::max(high - low, least_span) / UINT8_MAX;
    return {step, static_cast<std::uint8_t>(std::lround(-low / step))};
  }

  std::vector<ValueId> after(Builder& b, ValueId value) const {
    return {value, b.constant(Tensor::scalar(DataType::f32, step)), b.constant(Tensor::scalar(DataType::u8, zero))};
  }
};

/// A value with its quiet channels scaled up, so that a loud one does not leave them few steps.
struct Evened {
  /// With a `strength` of 1 all channels come to span the same, and with 0 nothing changes.
  Evened(const Seen& given, std::int64_t channels, float strength) : seen(given), factors(channels, 1) {
    if (given.axis != 1) return;
    const std::vector<float> peaks = given.peaks();
    const float usual = median_of(peaks), top = given.magnitude(), low = given.low(), high = given.high();
    if (usual == 0) return;
    // The range of one channel says little of the next input. So a quiet one counts as ordinary, and each gets twice
    // the room that any input would have needed, had it not been seen.
    float room = 2;
    for (std::size_t i = 0; i < peaks.size(); ++i)
      room = std::max(room, 2 * peaks[i] / std::max(given.runners_up[i], usual));
    for (std::size_t i = 0; i < peaks.size(); ++i) {
      factors[i] = std::pow(std::max(top / (room * std::max(peaks[i], usual)), 1.0F), strength);
      seen.lows[i] = factors[i] * std::max(room * given.lows[i], low);
      seen.highs[i] = factors[i] * std::min(room * given.highs[i], high);
    }
  }

  bool changes() const { return std::ranges::max(factors) > 1; }
  /// Multiplies or divides the channels of `x` by the factors.
  ValueId apply(Builder& b, ValueId x, bool divides) const {
    if (!changes()) return x;
    Ints dims(b.type(x).rank(), 1);
    dims[1] = std::ssize(factors);
    const ValueId column = b.constant(tensor_of(DataType::f32, dims, factors));
    return b.mul(x, divides ? b.op("Reciprocal", {column}) : column);
  }

  Seen seen;
  std::vector<float> factors;
};

/// The node that makes this value of bytes with one scale, or null.
const Node* dequantizer_of(const Graph& graph, ValueId value) {
  const Node* node = graph.producer(value, "DequantizeLinear");
  const auto is_scalar = [&](ValueId id) { return graph[id].constant && graph[id].type.rank() == 0; };
  return node && node->inputs.size() == 3 && graph[node->input()].type.dtype == DataType::u8 &&
                 is_scalar(node->input(1)) && is_scalar(node->input(2))
             ? node
             : nullptr;
}

/// The bytes of a value, their scale and their zero point.
std::vector<ValueId> bytes_of(Builder& b, ValueId x, const ByteScale& scale) {
  if (const Node* source = dequantizer_of(b.graph(), x)) return source->inputs;
  std::vector<ValueId> operands = scale.after(b, x);
  operands[0] = b.op("QuantizeLinear", operands);
  return operands;
}

Recipe fit_byte_conv(const FloatLayer& layer, const Seen& operand, const Seen& result, bool smooths,
                     bool may_saturate) {
  // A sum has 31 bits. That leaves room for a chain, whose step for the operand may be another.
  constexpr float most_steps_of_bias = 1 << 24;
  if (!layer.window) return {};
  const std::vector<float> weight = finite_elements(layer.weight);
  std::vector<float> bias = finite_elements(layer.bias);
  if (weight.empty() || bias.empty() != !layer.bias) return {};
  // The operand shares its spread with the weights. That of the result costs nothing, since each filter has a scale.
  const float ceiling = layer.ceiling.value_or(INFINITY);
  const Evened input(operand, layer.channels(), smooths ? 0.5 : 0),
      output(result, layer.width(), smooths && std::isinf(ceiling) ? 1 : 0);
  if (smooths && !input.changes() && !output.changes()) return {};
  const ByteScale in = ByteScale::of(input.seen), out = ByteScale::of(output.seen, ceiling);
  const Ints dims = sizes(layer.weight->type.shape);
  const std::int64_t filters = dims[0], channels = dims[1], taps = product(std::span(dims).subspan(2));
  const std::int64_t filters_in_group = filters / layer.window->integer("group");
  const auto filter_at = [&](std::int64_t at) { return at / taps / channels; };
  const auto channel_at = [&](std::int64_t at) {
    return filter_at(at) / filters_in_group * channels + at / taps % channels;
  };
  // Kernels sum over the channels of one tap after another, so those are the neighbours.
  const auto place_in_matrix = [&](std::int64_t at) {
    return (at % taps * channels + at / taps % channels) * filters + filter_at(at);
  };
  std::vector<float> matrix(weight.size()), least_peaks;
  for (std::int64_t at = 0; at < std::ssize(weight); ++at)
    matrix[place_in_matrix(at)] = weight[at] * output.factors[filter_at(at)] / input.factors[channel_at(at)];
  bias.resize(filters);
  for (std::int64_t filter = 0; filter < filters; ++filter) {  // Training leaves filters that are nearly all bias.
    bias[filter] *= output.factors[filter];
    least_peaks.push_back(INT8_MAX * std::abs(bias[filter]) / in.step / most_steps_of_bias);
  }
  const ByteWeights rounded = to_bytes(matrix, filters, may_saturate, std::move(least_peaks));
  std::vector<std::int8_t> steps(weight.size());
  for (std::int64_t at = 0; at < std::ssize(weight); ++at) {
    const std::int64_t filter = filter_at(at), channel = channel_at(at), place = place_in_matrix(at);
    steps[at] = rounded.steps[place];
    bias[filter] -=
        operand.means[channel] * input.factors[channel] * (steps[at] * rounded.scales[filter] - matrix[place]);
  }
  return [=, steps = tensor_of(DataType::i8, dims, steps), scales = rounded.scales, window = *layer.window](Builder& b,
                                                                                                            ValueId x) {
    constexpr double largest_bias = 1 << 30;
    std::vector<ValueId> operands = bytes_of(b, input.apply(b, x, false), in);
    const double step = uniform_value(b.graph()[operands[1]]).value();
    std::vector<double> offsets;
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      offsets.push_back(std::round(bias[filter] / (step * scales[filter])));
      require(std::abs(offsets.back()) < largest_bias, "the bias does not fit the sums");
    }
    const std::vector<ValueId> to = out.after(b, no_value);
    operands.insert(operands.end(), {b.constant(steps), b.constant(tensor_of(DataType::f32, {filters}, scales)),
                                     b.constant(Tensor::of(DataType::i8, {filters}, std::vector<float>(filters))),
                                     to[1], to[2], b.constant(Tensor::of(DataType::i32, {filters}, offsets))});
    return output.apply(b, b.op("DequantizeLinear", {b.op("QLinearConv", operands, window), to[1], to[2]}), true);
  };
}

/// ONNX Runtime has kernels of bytes for these, and finds them between a DequantizeLinear and a QuantizeLinear.
bool has_byte_kernel(const Graph& graph, const Node& node) {
  const auto varies = [&](ValueId input) { return !graph[input].constant; };
  return (node.is("Add") || node.is("Concat") || node.is("MaxPool")) && std::ranges::all_of(node.inputs, varies);
}

void carry_bytes(Builder& b, NodeId id, const BodyPath& scope, const Ranges& ranges) {
  const Graph& graph = b.graph();
  const Node& node = graph[id];
  const auto is_rounded = [&](ValueId input) { return dequantizer_of(graph, input) != nullptr; };
  if (!has_byte_kernel(graph, node) || !std::ranges::all_of(node.inputs, is_rounded)) return;
  const NodeId next = graph.sole_reader(node.output());
  const ValueId result = next != no_node && graph[next].is("Relu") ? graph[next].output() : node.output();
  const Seen* seen = ranges.of(scope, graph[result].name);
  if (!seen) return;
  std::vector<ValueId> operands = node.is("MaxPool") && result == node.output()
                                      ? dequantizer_of(graph, node.input())->inputs
                                      : ByteScale::of(*seen).after(b, no_value);
  operands[0] = node.output();  // With a zero point of 0, the bytes are the Relu.
  operands[0] = b.op("QuantizeLinear", operands);
  b.replace(result, b.op("DequantizeLinear", operands));
}

}  // namespace

std::vector<Form> byte_conv_forms(bool may_saturate) {
  const auto form = [=](const char* variant, bool smooths) {
    return Form{.rule = "int8-conv",
                .variant = variant,
                .precision = "int8",
                .summary = "Convolves bytes, and keeps the values between such layers in bytes.",
                .fit = [=](const FloatLayer& layer, const Seen& input,
                           const Seen& result) { return fit_byte_conv(layer, input, result, smooths, may_saturate); },
                .has_fixed_scales = true};
  };
  Form chained = form("", false);
  chained.carries = [](const Graph& graph, const Node& node) {
    return has_byte_kernel(graph, node) || node.is("Relu");
  };
  chained.carry = carry_bytes;
  chained.is_stock = true;
  return {chained, form("smoothed", true)};
}

}  // namespace equigraph
