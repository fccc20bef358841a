#include "check/outliers.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <random>

#include "ir/precision.h"
#include "ops/op.h"

namespace equigraph {
namespace {

std::vector<const Tensor*> tensors_of(const Outputs& outputs) {
  std::vector<const Tensor*> tensors;
  for (const Output& output : outputs) {
    for (const Tensor& part : output.parts) tensors.push_back(&part);
  }
  return tensors;
}

std::string_view element(const Tensor& tensor, std::size_t index) {
  const std::size_t size = bit_width(tensor.dtype()) / 8;
  return tensor.bytes().substr(index * size, size);
}

Tensor with_elements(const Tensor& tensor, const Ints& indices, double value) {
  const Tensor scalar = Tensor::scalar(tensor.dtype(), value);
  std::string bytes(tensor.bytes());
  for (const std::int64_t index : indices)
    bytes.replace(index * scalar.bytes().size(), scalar.bytes().size(), scalar.bytes());
  return {tensor.dtype(), tensor.dims(), SharedBytes::own(std::move(bytes))};
}

/// The index of the element that lies this far past the middle of every axis.
std::int64_t middle_of(const Ints& dims, std::int64_t offset) {
  std::int64_t index = 0;
  for (const std::int64_t size : dims) index = index * size + std::min(size / 2 + offset, size - 1);
  return index;
}

/// The elements along one axis through the middle, such as all channels of a pixel.
Ints line_along(const Ints& dims, std::size_t axis) {
  const std::int64_t stride = product(std::span(dims).subspan(axis + 1));
  Ints indices = iota(dims[axis]);
  for (std::int64_t& index : indices) index = middle_of(dims, 0) + (index - dims[axis] / 2) * stride;
  return indices;
}

/// One in the middle shows a spread to either side. One in a corner leaves some outputs alone even where they read much
/// of the input. Lines and drawn places reach the layers that read only a part of it.
std::vector<Ints> places_in(const Ints& dims, int round) {
  if (round == 0) return {{middle_of(dims, 0)}, {0}};
  if (round == 2) return {{middle_of(dims, 1)}, {product(dims) - 1}};
  std::vector<Ints> places;
  for (std::size_t axis = 1; round == 1 && axis < dims.size(); ++axis) places.push_back(line_along(dims, axis));
  std::mt19937 random(round);
  while (places.size() < 2) places.push_back({static_cast<std::int64_t>(random() % product(dims))});
  return places;
}

/// Pairs of outliers for an input, to take turns. A kernel that compares may drop a NaN, so each has a number too.
std::vector<std::vector<double>> outliers_for(const Tensor& tensor) {
  constexpr std::int64_t most_settings = 4;  // So few numbers are scales or sizes, which every output reads.
  constexpr double nan = std::numeric_limits<double>::quiet_NaN(), infinity = std::numeric_limits<double>::infinity();
  constexpr double no_data = -9999;
  if (tensor.count() <= most_settings) return {};
  // Samples and rasters come in these types too. Lists of int32 are tokens.
  if (tensor.dtype() == DataType::i16) return {{INT16_MIN}, {INT16_MAX}};
  if (tensor.dtype() == DataType::u16) return {{UINT16_MAX}};
  if (tensor.dtype() == DataType::i32 && tensor.dims().size() > 2) return {{INT32_MIN}, {no_data}};
  if (!is_float(tensor.dtype())) return {};
  const double far = std::min(1e20, precision_of(tensor.dtype()).largest / 2);
  return {{nan, far}, {nan, -far}, {infinity, no_data}};
}

/// `usual`, with the untouched elements of `got`.
Tensor untouched_part(const Tensor& usual, const Tensor& got, const std::vector<bool>& untouched) {
  if (untouched.empty() || std::ssize(untouched) != usual.count()) return usual;
  if (got.type() != usual.type()) return got;
  std::string bytes;
  for (std::size_t i = 0; i < untouched.size(); ++i) bytes += element(untouched[i] ? got : usual, i);
  return {usual.dtype(), usual.dims(), SharedBytes::own(std::move(bytes))};
}

}  // namespace

std::vector<OutlierPlace> outlier_places(const Feed& feed, int round) {
  std::vector<const Feed::value_type*> inputs;
  for (const auto& input : feed) inputs.push_back(&input);
  std::ranges::stable_sort(inputs, std::greater(), [](const auto* input) { return input->second.count(); });
  std::vector<OutlierPlace> places;
  for (const auto* input : inputs) {
    const std::vector<std::vector<double>> values = outliers_for(input->second);
    if (values.empty()) continue;
    std::size_t turn = round;
    for (Ints& indices : places_in(input->second.dims(), round))
      places.push_back({input->first, std::move(indices), values[turn++ % values.size()]});
  }
  return places;
}

std::optional<OutlierProbe> probe_with_outliers(const Feed& feed, const OutlierPlace& place, const Outputs& usual,
                                                const RunModel& original) try {
  OutlierProbe probe{place.input};
  const std::vector<const Tensor*> wanted = tensors_of(usual);
  for (const Tensor* tensor : wanted)
    probe.untouched.emplace_back(is_computable(tensor->dtype()) ? tensor->count() : 0, true);
  for (const double value : place.values) {
    Feed& spoiled = probe.feeds.emplace_back(value, feed).second;
    spoiled[place.input] = with_elements(feed.at(place.input), place.indices, value);
    const Outputs outputs = original(spoiled);
    const std::vector<const Tensor*> found = tensors_of(outputs);
    if (found.size() != wanted.size()) return std::nullopt;
    for (std::size_t part = 0; part < wanted.size(); ++part) {
      std::vector<bool>& untouched = probe.untouched[part];
      if (found[part]->dims() != wanted[part]->dims()) untouched.clear();
      for (std::size_t i = 0; i < untouched.size(); ++i)
        untouched[i] = untouched[i] && element(*found[part], i) == element(*wanted[part], i);
      if (std::ranges::count(untouched, true) == 0) untouched.clear();
    }
    if (std::ranges::all_of(probe.untouched, &std::vector<bool>::empty)) return std::nullopt;
  }
  return probe;
} catch (const RuntimeFailure&) {
  return std::nullopt;
}

Difference spread_of(const OutlierProbe& probe, const Outputs& usual, const RunModel& model, const Tolerance& tolerance,
                     const std::vector<double>& floors) {
  if (tensors_of(usual).size() != probe.untouched.size()) return {};
  for (const auto& [value, feed] : probe.feeds) {
    Difference found;
    try {
      Outputs got = model(feed);
      for (std::size_t i = 0, part = 0; i < usual.size(); part += usual[i++].parts.size()) {
        for (std::size_t j = 0; j < std::min(got.at(i).parts.size(), usual[i].parts.size()); ++j)
          got[i].parts[j] = untouched_part(usual[i].parts[j], got[i].parts[j], probe.untouched[part + j]);
      }
      found = difference(usual, got, tolerance, floors);
    } catch (const RuntimeFailure& failure) {
      found = Difference::of_failure(failure);
    }
    if (found.agrees()) continue;
    return {.excess = found.excess,
            .cause = fmt::format("a value of {:g} in '{}' spoils outputs that it left alone: {}", value, probe.input,
                                 found.cause),
            .fault = Fault::spread};
  }
  return {};
}

}  // namespace equigraph
