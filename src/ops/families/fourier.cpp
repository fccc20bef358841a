// The short-time Fourier transform of a real signal.

#include "ops/families/fourier.h"

#include <cmath>
#include <numbers>

#include "ops/numeric.h"

namespace equigraph {
namespace {

std::int64_t frame_length(const Call& call) {
  return call.inputs.size() > 1 ? call.inputs[1].dim(0).size() : call.attributes.integer("frame_length");
}

/// [batch, frame, frequency, real and imaginary part]. ONNX's own inference gives up on a signal of dynamic length.
std::vector<Type> spectrogram(const SpelledCall& x) {
  const auto number = [&](std::size_t slot) {
    const auto ints = x.has(slot) ? known_ints(*x.values[slot]) : std::nullopt;
    return ints && ints->size() == 1 ? ints->front() : 0;
  };
  const Type& signal = x.at(0);
  const Dim length = x.has(2) ? x.at(2, 1).dim(0) : number(3);
  require(signal.rank() >= 2 && number(1) > 0 && length.is_static() && length.size() > 0, "the frames are not known");
  const Dim frequencies = x.integer("onesided", 1) != 0 ? length.floor_divide(2) + 1 : length;
  return {{signal.dtype, {signal.dim(0), Dim::unknown(), frequencies, 2}}};
}

void infer_stft(Call& call, const Setting&) {
  constexpr std::int64_t longest = 1 << 11;
  const Type& signal = call.inputs[0];
  require(same_dtype(call.inputs) == DataType::f32 && signal.rank() == 3 && signal.dim(2) == 1,
          "only real signals of float32 are modelled");
  require(call.inputs.size() < 2 || call.inputs[1].rank() == 1, "the window must be a vector");
  const std::int64_t length = frame_length(call), step = call.attributes.integer("frame_step");
  require(!call.attributes.contains("frame_length") || call.attributes.integer("frame_length") == length,
          "frame_length contradicts the window");
  require(1 < length && length <= longest && 0 < step && step <= longest, "these frames are not modelled");
  require(!signal.dim(1).is_static() || signal.dim(1).size() >= length, "the signal is shorter than a frame");
  const std::int64_t frequencies = call.attributes.integer("onesided") != 0 ? length / 2 + 1 : length;
  call.results = {{signal.dtype, {signal.dim(0), (signal.dim(1) - length).floor_divide(step) + 1, frequencies, 2}}};
}

std::vector<Array> stft(Algebra& a, const Call& call, Op::Arrays x) {
  const Shape& shape = call.results[0].shape;
  const std::int64_t length = frame_length(call), frequencies = shape[2].size();
  const std::vector<Coordinate> places{{{{0}}}, {{{1, call.attributes.integer("frame_step")}, {2}}}, {}};
  Array frames = a.view(x[0], {shape[0], shape[1], length}, places);
  if (x.size() > 1) frames = a.apply(Fn::mul, {frames, x[1]});
  const Array filters = a.reshape(a.constant(fourier_filters(frequencies, length)), {2 * frequencies, length});
  return {a.reshape(a.contract(a.reshape(frames, {shape[0] * shape[1], length}), a.transpose(filters, {1, 0})), shape)};
}

}  // namespace

Tensor fourier_filters(std::int64_t frequencies, std::int64_t length) {
  // The zeros of the waves are exact, so that the first frequency has no imaginary part, and so a phase of 0 or pi.
  const auto cosine = [&](std::int64_t quarters) {
    quarters %= 4 * length;
    const double turns = static_cast<double>(quarters) / static_cast<double>(4 * length);
    return quarters % (2 * length) == length ? 0 : std::cos(2 * std::numbers::pi * turns);
  };
  std::vector<double> taps;
  for (std::int64_t row = 0; row < 2 * frequencies; ++row) {
    for (std::int64_t sample = 0; sample < length; ++sample)
      taps.push_back(cosine(4 * (row / 2) * sample + row % 2 * length));
  }
  return Tensor::of(DataType::f32, {2 * frequencies, 1, length}, std::move(taps));
}

std::vector<Op> fourier_ops() {
  return {{.name = "STFT",
           .since = 17,
           .max_inputs = 2,
           .attributes = {{.name = "onesided", .fallback = 1, .is_flag = true},
                          {.name = "frame_step", .slot = 1},
                          {.name = "frame_length", .slot = 3}},
           .infer = infer_stft,
           .meaning = stft,
           .work = [](const Call& call) { return 2 * static_cast<double>(frame_length(call)); },
           .slots = {0, 2},
           .facts = {.traits = {Trait::filters}, .outline = spectrogram}}};
}

}  // namespace equigraph
