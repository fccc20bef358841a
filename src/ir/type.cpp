#include "ir/type.h"

#include <algorithm>
#include <array>

#include "ir/precision.h"

namespace equigraph {
namespace {

struct Description {
  std::string_view name;
  int bits;
};

constexpr auto descriptions = std::to_array<Description>({
    {"?", 0},
    {"float32", 32},
    {"uint8", 8},
    {"int8", 8},
    {"uint16", 16},
    {"int16", 16},
    {"int32", 32},
    {"int64", 64},
    {"string", 0},
    {"bool", 8},
    {"float16", 16},
    {"float64", 64},
    {"uint32", 32},
    {"uint64", 64},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16},
    {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8},
    {"float8e5m2", 8},
    {"float8e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4e2m1", 4},
    {"float8e8m0", 8},
    {"uint2", 2},
    {"int2", 2},
});

const Description& describe(DataType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  return descriptions[index < descriptions.size() ? index : 0];
}

}  // namespace

int bit_width(DataType dtype) { return describe(dtype).bits; }
std::string_view name_of(DataType dtype) { return describe(dtype).name; }
bool is_float(DataType dtype) { return dtype == DataType::f32 || dtype == DataType::f64 || is_half(dtype); }

bool is_computable(DataType dtype) {
  return (dtype <= DataType::u32 && bit_width(dtype) > 0) || dtype == DataType::bf16;
}

bool is_static(std::span<const Dim> shape) { return std::ranges::all_of(shape, &Dim::is_static); }

Ints sizes(std::span<const Dim> shape) {
  Ints result(shape.size());
  std::ranges::transform(shape, result.begin(), &Dim::size);
  return result;
}

std::optional<Ints> sample_sizes(std::span<const Dim> shape) {
  Ints result;
  for (const Dim& dim : shape) {
    const auto sample = dim.sample();
    if (!sample) return std::nullopt;
    result.push_back(*sample);
  }
  return result;
}

Shape nominal(Shape shape) {
  for (Dim& dim : shape) dim = dim.nominal();
  return shape;
}

Dim product(std::span<const Dim> shape) {
  Dim result = 1;
  for (const Dim& dim : shape) result = result * dim;
  return result;
}

std::int64_t product(std::span<const std::int64_t> sizes) {
  std::uint64_t result = 1;
  for (const std::int64_t size : sizes) result *= size;
  return static_cast<std::int64_t>(result);
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (std::size_t axis = 0, offset = a.size() - b.size(); axis < b.size(); ++axis) {
    const auto dim = broadcast(a[offset + axis], b[axis]);
    if (!dim) return std::nullopt;
    result[offset + axis] = *dim;
  }
  return result;
}

std::string to_text(std::span<const Dim> shape) {
  std::string text;
  for (const Dim& dim : shape) text += (text.empty() ? "" : ",") + dim.text();
  return "[" + text + "]";
}

std::int64_t Type::bytes() const {
  double bits = has_shape ? bit_width(dtype) : 0;
  for (const Dim& dim : shape) bits *= static_cast<double>(dim.sample().value_or(0));
  return static_cast<std::int64_t>(std::clamp((bits + 7) / 8, 0.0, 1e17));
}

Type Type::sampled_at(const Sizes& sizes) const {
  Type result = *this;
  for (Dim& dim : result.shape) dim = dim.sampled_at(sizes);
  return result;
}

std::string Type::text() const { return std::string(name_of(dtype)) + (has_shape ? to_text(shape) : ""); }

}  // namespace equigraph
