#include "cuda/library_calls.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

namespace equigraph::testing {

using namespace cuda;

namespace {

using Floats = std::vector<float>;

Floats floats(const void* tensor, DataType dtype, std::int64_t count) {
  Floats values(count);
  for (Index i = 0; i < count; ++i) values[i] = load<float>(tensor, dtype, i);
  return values;
}

/// For each position of the kernel and each of the output, the pixel that it reads, or -1 in the padding.
template <class Window>
std::vector<std::vector<Index>> taps_of(const Window& window) {
  insist(window.rank == 2 || window.rank == 3, "cuDNN takes two or three spatial axes");
  std::vector<std::vector<Index>> taps{{0}};
  for (const Slide& axis : std::span(window.axes).first(window.rank)) {
    insist(axis.output == 1 + (axis.input + 2 * axis.pad - ((axis.kernel - 1) * axis.dilation + 1)) / axis.stride,
           "the output's size follows from the descriptor");
    std::vector<std::vector<Index>> wider;
    for (const auto& tap : taps) {
      for (Index k = 0; k < axis.kernel; ++k) {
        auto& pixels = wider.emplace_back();
        for (const Index line : tap) {
          for (Index i = 0, at = k * axis.dilation - axis.pad; i < axis.output; ++i, at += axis.stride)
            pixels.push_back(line < 0 || at < 0 || at >= axis.input ? -1 : line * axis.input + at);
        }
      }
    }
    taps = std::move(wider);
  }
  return taps;
}

template <class Window>
Index input_pixels(const Window& window) {
  return window.axes[0].input * window.axes[1].input * (window.rank == 3 ? window.axes[2].input : 1);
}

/// The product of two row-major matrices, of which the right one has `depth` rows. It goes strip by strip, so that
/// whole models run from the processor's cache.
Floats times(std::span<const float> left, const Floats& right, std::size_t depth) {
  constexpr std::size_t strip_width = 32;
  const std::size_t height = left.size() / depth, width = right.size() / depth;
  Floats result(height * width), strip(depth * strip_width);
  for (std::size_t first = 0; first < width; first += strip_width) {
    const std::size_t columns = std::min(strip_width, width - first);
    for (std::size_t k = 0; k < depth; ++k) std::copy_n(&right[k * width + first], columns, &strip[k * strip_width]);
    for (std::size_t row = 0; row < height; ++row) {
      std::array<float, strip_width> sums{};
      for (std::size_t k = 0; k < depth; ++k) {
        for (std::size_t i = 0; i < strip_width; ++i) sums[i] += left[row * depth + k] * strip[k * strip_width + i];
      }
      std::copy_n(sums.begin(), columns, &result[row * width + first]);
    }
  }
  return result;
}

/// Each element of the input is spread, through the filters, over the pixels that would have been summed into it.
void execute_transposed(const Convolution& conv, const Addresses& x) {
  const auto taps = taps_of(conv);
  const Index pixels = input_pixels(conv), channels = conv.channels / conv.groups, filters = conv.filters / conv.groups;
  Floats sums(conv.batch * conv.channels * pixels);
  for (Index plane = 0; plane < conv.batch * conv.filters; ++plane) {
    Index weight = plane % conv.filters * channels * std::ssize(taps);
    for (Index target = plane / filters * channels; target < (plane / filters + 1) * channels; ++target) {
      for (const auto& tap : taps) {
        const auto factor = load<float>(x.at[2], conv.dtype, weight++);
        for (Index i = 0; i < std::ssize(tap); ++i) {
          if (tap[i] >= 0)
            sums[target * pixels + tap[i]] += factor * load<float>(x.at[1], conv.dtype, plane * std::ssize(tap) + i);
        }
      }
    }
  }
  for (Index i = 0; i < std::ssize(sums); ++i) store(x.at[0], conv.dtype, i, sums[i]);
}

/// Sets each element of the result from its position and channel.
template <class Formula>
void by_channel(const Planes& planes, const Addresses& x, Formula formula) {
  for (Index i = 0; i < planes.batch * planes.channels * planes.pixels; ++i)
    store(x.at[0], planes.dtype, i, formula(i, i / planes.pixels % planes.channels));
}

/// Each channel's mean and biased variance.
std::pair<Floats, Floats> moments_of(const Planes& planes, const void* tensor) {
  const Floats values = floats(tensor, planes.dtype, planes.batch * planes.channels * planes.pixels);
  const auto count = static_cast<float>(planes.batch * planes.pixels);
  const auto channel = [&](Index i) { return i / planes.pixels % planes.channels; };
  Floats means(planes.channels), variances(planes.channels);
  for (Index i = 0; i < std::ssize(values); ++i) means[channel(i)] += values[i] / count;
  for (Index i = 0; i < std::ssize(values); ++i)
    variances[channel(i)] += std::pow(values[i] - means[channel(i)], 2.0F) / count;
  return {means, variances};
}

/// op(matrix) of one member of a stack, densely in column-major order, and its number of rows.
std::pair<Floats, Index> applied(const void* stack, DataType dtype, const Matrix& matrix, Index member) {
  insist(matrix.rows > 0 && matrix.columns > 0 && matrix.leading >= matrix.rows, "a leading dimension spans a column");
  Floats dense(static_cast<std::size_t>(matrix.rows) * matrix.columns);
  for (Index column = 0; column < matrix.columns; ++column) {
    for (Index row = 0; row < matrix.rows; ++row) {
      dense[matrix.transposed ? row * matrix.columns + column : column * matrix.rows + row] =
          load<float>(stack, dtype, member * matrix.stride + column * matrix.leading + row);
    }
  }
  return {dense, matrix.transposed ? matrix.columns : matrix.rows};
}

}  // namespace

void execute(const Convolution& conv, const Addresses& x) {
  if (conv.transposed) return execute_transposed(conv, x);
  const auto taps = taps_of(conv);
  const Index pixels = input_pixels(conv), channels = conv.channels / conv.groups, filters = conv.filters / conv.groups;
  const std::int64_t depth = channels * std::ssize(taps);
  const Floats input = floats(x.at[1], conv.dtype, conv.batch * conv.channels * pixels);
  const Floats weights = floats(x.at[2], conv.dtype, conv.filters * depth);
  Index written = 0;
  for (Index group = 0; group < conv.batch * conv.groups; ++group) {
    Floats patches;
    for (Index plane = group * channels; plane < (group + 1) * channels; ++plane) {
      for (const auto& tap : taps) {
        for (const Index pixel : tap) patches.push_back(pixel < 0 ? 0 : input[plane * pixels + pixel]);
      }
    }
    const auto rows = std::span(weights).subspan(group % conv.groups * filters * depth, filters * depth);
    for (const float sum : times(rows, patches, depth)) store(x.at[0], conv.dtype, written++, sum);
  }
}

void execute(const Pool& pool, const Addresses& x) {
  for (const Slide& axis : pool.axes) insist(axis.dilation == 1 && axis.pad < axis.kernel, "cuDNN's pools are plain");
  const auto taps = taps_of(pool);
  Index written = 0;
  for (Index plane = 0; plane < pool.batch * pool.channels; ++plane) {
    for (std::size_t i = 0; i < taps[0].size(); ++i) {
      double sum = 0, top = -HUGE_VAL, seen = 0;
      for (const auto& tap : taps) {
        if (tap[i] < 0) continue;
        const double value = load<float>(x.at[1], pool.dtype, plane * input_pixels(pool) + tap[i]);
        sum += value;
        top = larger(top, value);
        ++seen;
      }
      const double mean = sum / (pool.kind == PoolKind::mean ? seen : static_cast<double>(taps.size()));
      store(x.at[0], pool.dtype, written++, pool.kind == PoolKind::max ? top : mean);
    }
  }
}

void execute(const AddBias& add, const Addresses& x) {
  by_channel(add.planes, x, [&](Index i, Index channel) {
    return load<float>(x.at[0], add.planes.dtype, i) + load<float>(x.at[1], add.planes.dtype, channel);
  });
}

void execute(const BatchNorm& norm, const Addresses& x) {
  using enum BatchNorm::Slot;
  const auto parameter = [&](int slot) { return floats(x.at[slot], DataType::f32, norm.planes.channels); };
  const Floats scales = parameter(scale), biases = parameter(bias);
  const auto moments =
      x.at[mean] ? std::pair(parameter(mean), parameter(variance)) : moments_of(norm.planes, x.at[input]);
  by_channel(norm.planes, x, [&](Index i, Index channel) {
    const float centred = load<float>(x.at[input], norm.planes.dtype, i) - moments.first[channel];
    return biases[channel] + scales[channel] * centred / std::sqrt(norm.epsilon + moments.second[channel]);
  });
}

void execute(const TensorReduce& reduce, const Addresses& x) {
  insist(4 <= reduce.input.size() && reduce.input.size() <= 8, "a descriptor has four to eight axes");
  insist(reduce.input != reduce.result, "cuDNN mishandles a reduction that folds nothing");
  std::vector<Index> targets{0};
  for (std::size_t axis = 0; axis < reduce.input.size(); ++axis) {
    const Index kept = reduce.result[axis];
    insist(kept == 1 || kept == reduce.input[axis], "an axis is kept or folded");
    std::vector<Index> wider;
    for (const Index outer : targets) {
      for (Index i = 0; i < reduce.input[axis]; ++i) wider.push_back(outer * kept + i % kept);
    }
    targets = std::move(wider);
  }
  std::vector<Floats> groups(targets.back() + 1);
  for (Index i = 0; i < std::ssize(targets); ++i) groups[targets[i]].push_back(load<float>(x.at[1], reduce.dtype, i));
  for (Index i = 0; const Floats& group : groups) {
    const float total = std::accumulate(group.begin() + 1, group.end(), group[0], Folding{reduce.fold});
    store(x.at[0], reduce.dtype, i++, reduce.fold == Fold::mean ? total / static_cast<float>(group.size()) : total);
  }
}

void execute(const ResponseNorm& norm, const Addresses& x) {
  const Index behind = (norm.size - 1) / 2, ahead = norm.size - behind - 1;
  by_channel(norm.planes, x, [&](Index i, Index channel) {
    const auto neighbour = [&](Index away) {
      return load<float>(x.at[1], norm.planes.dtype, i + away * norm.planes.pixels);
    };
    float squares = 0;
    for (Index away = -std::min(behind, channel); away <= std::min(ahead, norm.planes.channels - 1 - channel); ++away)
      squares += neighbour(away) * neighbour(away);
    return neighbour(0) / std::pow(norm.bias + norm.alpha / static_cast<float>(norm.size) * squares, norm.beta);
  });
}

void execute(const Product& product, const Addresses& x) {
  const Matrix& d = product.d;
  insist(!d.transposed && (product.batch == 1 || d.stride >= d.leading * d.columns), "results do not overlap");
  insist((product.beta != 0) == (x.at[Product::addend] != nullptr), "beta goes with an addend");
  for (Index member = 0; member < product.batch; ++member) {
    const auto [a, m] = applied(x.at[Product::left], product.dtype, product.a, member);
    const auto [b, k] = applied(x.at[Product::right], product.dtype, product.b, member);
    insist(m == d.rows && std::ssize(a) / m == k && std::ssize(b) / k == d.columns, "the shapes fit");
    const Floats sums = times(b, a, k);
    for (Index column = 0; column < d.columns; ++column) {
      for (Index row = 0, at = member * d.stride + column * d.leading; row < m; ++row, ++at) {
        float value = product.alpha * sums[column * m + row];
        if (product.beta != 0) value += product.beta * load<float>(x.at[Product::addend], product.dtype, at);
        store(x.at[Product::result], product.dtype, at, value);
      }
    }
  }
}

}  // namespace equigraph::testing
