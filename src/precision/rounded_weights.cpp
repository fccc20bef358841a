#include "precision/rounded_weights.h"

#include <algorithm>
#include <cmath>

namespace equigraph {
namespace {

/// To the nearest whole number, for a small one. `std::rint` is a call on the oldest x86-64.
int nearest(float value) { return static_cast<int>(value + std::copysign(0.5F, value)); }

}  // namespace

ByteWeights to_bytes(std::span<const float> matrix, std::int64_t width, bool may_saturate,
                     std::vector<float> least_peaks) {
  const std::int64_t count = std::ssize(matrix);
  least_peaks.resize(width);
  ByteWeights rounded{std::vector<std::int8_t>(count), std::move(least_peaks)};
  for (std::int64_t row = 0; row < count; row += width) {
    const std::int64_t before = may_saturate || row == 0 ? -1 : row - width;
    for (std::int64_t column = 0; column < width; ++column) {
      const float weight = matrix[row + column], pair = before < 0 ? 0 : weight + matrix[before + column];
      rounded.scales[column] = std::max({rounded.scales[column], std::abs(weight), std::abs(pair)});
    }
  }
  for (float& scale : rounded.scales) scale = std::isnormal(scale / INT8_MAX) ? scale / INT8_MAX : 1;
  for (std::int64_t row = 0; row < count; row += width) {
    for (std::int64_t column = 0; column < width; ++column)
      rounded.steps[row + column] = static_cast<std::int8_t>(nearest(matrix[row + column] / rounded.scales[column]));
  }
  return rounded;
}

std::pair<Tensor, Tensor> to_blocks(std::span<const float> matrix, std::int64_t width, int bits, std::int64_t block) {
  const std::int64_t blocks = std::ssize(matrix) / width / block, block_bytes = block * bits / 8;
  const int zero = 1 << (bits - 1);
  std::vector<std::uint8_t> packed(width * blocks * block_bytes);
  std::vector<float> scales(width * blocks);
  for (std::int64_t each = 0; each < blocks; ++each) {
    for (std::int64_t column = 0; column < width; ++column) {
      const auto at = [&](std::int64_t row) { return matrix[(each * block + row) * width + column]; };
      float extreme = 0;
      for (std::int64_t row = 0; row < block; ++row)
        extreme = std::abs(at(row)) > std::abs(extreme) ? at(row) : extreme;
      // The steps reach one further below the zero than above it, so the extreme goes there.
      const float step = extreme / static_cast<float>(-zero), scale = std::isnormal(step) ? step : 1;
      const std::int64_t place = column * blocks + each;
      scales[place] = scale;
      for (std::int64_t row = 0; row < block; ++row) {
        const int steps = std::clamp(nearest(at(row) / scale) + zero, 0, 2 * zero - 1);
        packed[place * block_bytes + row * bits / 8] |= steps << (row * bits % 8);
      }
    }
  }
  return {tensor_of(DataType::u8, {width, blocks, block_bytes}, packed),
          tensor_of(DataType::f32, {width * blocks}, scales)};
}

}  // namespace equigraph
