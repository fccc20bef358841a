// Products with integer weights, whose operand is rounded as the model runs.

#include <cmath>

#include "ops/op.h"
#include "precision/form.h"
#include "precision/rounded_weights.h"

namespace equigraph {
namespace {

/// Each of these narrows the range that one scale has to cover.
struct Narrowing {
  bool smooths = false;         ///< Large channels are scaled down, and their weights up.
  bool keeps_outliers = false;  ///< The largest channels get a product of their own, in float32.
  bool rotates = false;         ///< Neighbouring channels are mixed, which spreads a large one over them all.
  bool scales_rows = false;     ///< Each row is divided by its largest magnitude.
  bool refines = false;         ///< The same, and on both sides a second byte holds what the first one leaves.
};

constexpr std::int64_t outlier_channels = 16, rotated_channels = 32;

/// What to multiply each channel by, so that the operand and the weights share the spread between channels. A quiet
/// channel counts as an ordinary one, since it may be loud on another input.
std::vector<float> smoothing(const Seen& input, std::span<const float> matrix, std::int64_t width) {
  const std::vector<float> peaks = input.peaks();
  std::vector<float> weights(peaks.size()), factors;
  for (std::size_t row = 0; row < weights.size(); ++row) {
    for (const float weight : matrix.subspan(row * width, width))
      weights[row] = std::max(weights[row], std::abs(weight));
  }
  const float usual_peak = median_of(peaks), usual_weight = median_of(weights);
  const auto excess = [](float value, float usual) { return usual > 0 ? std::max(value / usual, 1.0F) : 1; };
  for (std::size_t row = 0; row < weights.size(); ++row)
    factors.push_back(std::sqrt(excess(weights[row], usual_weight) / excess(peaks[row], usual_peak)));
  return factors;
}

Ints loudest_channels(const Seen& input) {
  const std::vector<float> peaks = input.peaks();
  Ints channels = iota(std::ssize(peaks));
  std::ranges::stable_sort(channels, std::greater(), [&](std::int64_t channel) { return peaks[channel]; });
  channels.resize(outlier_channels);
  std::ranges::sort(channels);
  return channels;
}

/// Multiplies each block of a matrix's rows by Hadamard's matrix, scaled to be its own inverse.
void rotate_rows(std::span<float> matrix, std::int64_t width) {
  const float half_root = std::sqrt(0.5F);
  for (std::int64_t gap = width; gap < rotated_channels * width; gap *= 2) {
    for (std::int64_t first = 0; first < std::ssize(matrix); first += 2 * gap) {
      for (std::int64_t at = first; at < first + gap; ++at) {
        const float upper = half_root * matrix[at], lower = half_root * matrix[at + gap];
        matrix[at] = upper + lower;
        matrix[at + gap] = upper - lower;
      }
    }
  }
}

/// The same for the last axis of a value.
ValueId add_rotation(Builder& b, ValueId x) {
  std::vector<float> rotation(rotated_channels * rotated_channels);
  for (std::int64_t i = 0; i < rotated_channels; ++i) rotation[i * rotated_channels + i] = 1;
  rotate_rows(rotation, rotated_channels);
  Shape blocks = b.shape(x);
  blocks.back() = blocks.back().floor_divide(rotated_channels);
  blocks.emplace_back(rotated_channels);
  const ValueId matrix = b.constant(tensor_of(DataType::f32, {rotated_channels, rotated_channels}, rotation));
  return b.reshape(b.op("MatMul", {b.reshape(x, blocks), matrix}), b.shape(x));
}

/// The largest magnitude in each row.
ValueId add_peaks(Builder& b, ValueId x) {
  constexpr double least_peak = 1e-20;  // A row may be all zeros.
  const std::int64_t last = b.type(x).rank() - 1;
  return b.add(b.op("ReduceMax", {b.op("Abs", {x})}, {{"axes", Ints{last}}}), b.filled(least_peak, x));
}

ValueId add_integer_product(Builder& b, ValueId bytes, ValueId zero, const Tensor& steps) {
  const ValueId sums = b.op("MatMulInteger", {bytes, b.constant(steps), zero});
  return b.op("Cast", {sums}, {{"to", static_cast<std::int64_t>(DataType::f32)}});
}

/// In the spelling that ONNX Runtime makes one kernel of.
ValueId add_byte_product(Builder& b, ValueId x, const Tensor& steps, const Tensor& scales) {
  const std::vector<ValueId> rounded = b.multi("DynamicQuantizeLinear", {x}, {}, 3);
  const ValueId sums = add_integer_product(b, rounded[0], rounded[2], steps);
  return b.mul(sums, b.mul(rounded[1], b.constant(scales)));
}

/// The second bytes are further rows, so that one kernel reads each weight once.
ValueId add_refined_product(Builder& b, ValueId x, const Tensor& steps, const Tensor& scales) {
  constexpr double coarse_step = 1.0 / INT8_MAX, fine_step = coarse_step / (2 * INT8_MAX);
  const Attributes first_axis{{"axes", Ints{0}}};
  const ValueId zero = b.constant(Tensor::scalar(DataType::u8, INT8_MAX + 1));
  const auto converted = [&](const char* op_type, ValueId value, double step) {
    return b.op(op_type, {value, b.filled(step, x), zero});
  };
  const ValueId peaks = add_peaks(b, x), unit = b.op("Unsqueeze", {b.op("Div", {x, peaks})}, first_axis);
  const ValueId coarse = converted("QuantizeLinear", unit, coarse_step);
  const ValueId rest = b.op("Sub", {unit, converted("DequantizeLinear", coarse, coarse_step)});
  const ValueId bytes = b.concat({coarse, converted("QuantizeLinear", rest, fine_step)}, 0);
  const ValueId sums = add_integer_product(b, bytes, zero, steps);
  const std::vector<ValueId> rows =
      b.split(b.mul(sums, b.mul(b.constant(scales), b.filled(coarse_step, x))), 0, {1, 1});
  const ValueId both = b.add(rows[0], b.mul(rows[1], b.filled(fine_step / coarse_step, x)));
  return b.mul(b.op("Squeeze", {both}, first_axis), peaks);
}

/// The matrix, and as further columns what its rounding leaves.
std::vector<float> with_remainders(const std::vector<float>& matrix, const ByteWeights& rounded) {
  const std::int64_t width = std::ssize(rounded.scales);
  std::vector<float> both;
  for (std::int64_t row = 0; row < std::ssize(matrix); row += width) {
    both.insert(both.end(), matrix.begin() + row, matrix.begin() + row + width);
    for (std::int64_t column = 0; column < width; ++column)
      both.push_back(matrix[row + column] - rounded.steps[row + column] * rounded.scales[column]);
  }
  return both;
}

Recipe fit_byte_product(const FloatLayer& layer, const Seen& input, Narrowing narrowing, bool may_saturate) {
  const std::int64_t depth = layer.channels();
  if (layer.window || (narrowing.keeps_outliers && depth < 8 * outlier_channels)) return {};
  if (narrowing.rotates && depth % rotated_channels != 0) return {};
  const std::int64_t width = layer.width();
  std::vector<float> matrix = finite_elements(layer.weight), bias = finite_elements(layer.bias), kept;
  if (matrix.empty() || bias.empty() != !layer.bias) return {};
  std::vector<float> factors = narrowing.smooths ? smoothing(input, matrix, width) : std::vector(depth, 1.0F);
  const Ints outliers = narrowing.keeps_outliers ? loudest_channels(input) : Ints{};
  for (const std::int64_t channel : outliers) {
    kept.insert(kept.end(), matrix.begin() + channel * width, matrix.begin() + (channel + 1) * width);
    factors[channel] = 0;
  }
  std::vector<float> means = input.means;
  for (std::int64_t row = 0; row < depth; ++row) {
    means[row] *= factors[row];
    const float inverse = factors[row] == 0 ? 0 : 1 / factors[row];
    for (float& weight : std::span(matrix).subspan(row * width, width)) weight *= inverse;
  }
  if (narrowing.rotates) {
    rotate_rows(matrix, width);
    rotate_rows(means, 1);
  }
  ByteWeights rounded = to_bytes(matrix, width, may_saturate);
  const std::int64_t columns = narrowing.refines ? 2 * width : width;
  if (narrowing.refines) rounded = to_bytes(with_remainders(matrix, rounded), columns, may_saturate);
  // On the mean input, the rounding of the weights is a constant, which the bias takes back.
  for (std::int64_t row = 0; row < depth && !bias.empty() && !narrowing.refines; ++row) {
    for (std::int64_t column = 0, at = row * width; column < width; ++column, ++at)
      bias[column] -= means[row] * (rounded.steps[at] * rounded.scales[column] - matrix[at]);
  }
  return [=, steps = tensor_of(DataType::i8, {depth, columns}, rounded.steps),
          scales = tensor_of(DataType::f32, {columns}, rounded.scales)](Builder& b, ValueId x) {
    const auto floats = [&](Ints dims, const std::vector<float>& elements) {
      return elements.empty() ? no_value : b.constant(tensor_of(DataType::f32, std::move(dims), elements));
    };
    const std::int64_t last = b.type(x).rank() - 1;
    ValueId y = narrowing.smooths ? b.mul(x, floats({depth}, factors)) : x;
    if (narrowing.rotates) y = add_rotation(b, y);
    if (narrowing.refines) {
      const std::vector<ValueId> halves = b.split(add_refined_product(b, y, steps, scales), last, {width, width});
      y = b.add(halves[0], halves[1]);
    } else if (narrowing.scales_rows) {
      const ValueId peaks = add_peaks(b, y);
      y = b.mul(add_byte_product(b, b.op("Div", {y, peaks}), steps, scales), peaks);
    } else {
      y = add_byte_product(b, y, steps, scales);
    }
    y = b.add(y, floats({width}, bias));
    if (outliers.empty()) return y;
    return b.add(y, b.op("MatMul", {b.gather(x, last, outliers), floats({outlier_channels, width}, kept)}));
  };
}

Recipe fit_block_product(const FloatLayer& layer, int bits, std::int64_t block) {
  constexpr std::int64_t least_block = 32, integer_arithmetic = 4;
  const std::int64_t depth = layer.channels();
  if (layer.window || depth % least_block != 0) return {};
  while (depth % block != 0) block /= 2;
  const std::int64_t width = layer.width();
  const std::vector<float> matrix = finite_elements(layer.weight);
  if (matrix.empty()) return {};
  return [=, rounded = to_blocks(matrix, width, bits, block), bias = layer.bias](Builder& b, ValueId x) {
    const ValueId y = b.op(
        "com.microsoft.MatMulNBits", {x, b.constant(rounded.first), b.constant(rounded.second)},
        {{"K", depth}, {"N", width}, {"bits", bits}, {"block_size", block}, {"accuracy_level", integer_arithmetic}});
    return b.add(y, bias ? b.constant(bias) : no_value);
  };
}

}  // namespace

std::vector<Form> byte_product_forms(bool may_saturate) {
  const auto form = [=](const char* variant, Narrowing narrowing) {
    return Form{.rule = "int8-product",
                .variant = variant,
                .precision = "int8",
                .summary = "Multiplies in bytes, which take a quarter of the memory and less arithmetic.",
                .fit = [=](const FloatLayer& layer, const Seen& input,
                           const Seen&) { return fit_byte_product(layer, input, narrowing, may_saturate); },
                .is_stock = !narrowing.smooths};
  };
  Form wide = form("", {.smooths = true, .refines = true});
  wide.rule = "int16-product";
  wide.precision = "int16";
  wide.summary = "Multiplies in two bytes for each number, so that few rows wait half as long for their weights.";
  wide.is_nearly_exact = true;
  return {form("plain", {}),
          form("smoothed", {.smooths = true}),
          form("outliers", {.smooths = true, .keeps_outliers = true}),
          form("rotated", {.smooths = true, .rotates = true}),
          form("rows", {.smooths = true, .scales_rows = true}),
          form("rotated rows", {.smooths = true, .rotates = true, .scales_rows = true}),
          form("rotated rows and outliers", {true, true, true, true}),
          wide};
}

std::vector<Form> block_product_forms() {
  const auto form = [](int bits, std::int64_t block) {
    const std::string precision = "int" + std::to_string(bits);
    return Form{
        .rule = precision + "-blocks",
        .precision = precision,
        .summary =
            "Stores a product's weights as integers with a scale for each block, so that few rows wait "
            "less for memory.",
        .fit = [=](const FloatLayer& layer, const Seen&, const Seen&) { return fit_block_product(layer, bits, block); },
        .is_stock = true};
  };
  return {form(8, 128), form(4, 32)};
}

}  // namespace equigraph
