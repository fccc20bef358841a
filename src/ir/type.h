#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dim.h"

namespace equigraph {

/// Element types, numbered as in ONNX. Those without a name here are carried by their number.
enum class DataType : std::uint8_t {
  unknown = 0,
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
};

/// The width of one element, or 0 for strings and for types that this release does not know.
int bit_width(DataType dtype);
std::string_view name_of(DataType dtype);
bool is_float(DataType dtype);
/// Whether every value of the type fits a double or an int64, so that we can compute with it.
bool is_computable(DataType dtype);

using Ints = std::vector<std::int64_t>;
using Shape = std::vector<Dim>;

inline Shape to_shape(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }
bool is_static(std::span<const Dim> shape);
/// Only for a static shape.
Ints sizes(std::span<const Dim> shape);
/// The shape at the sample input sizes, if those determine it.
std::optional<Ints> sample_sizes(std::span<const Dim> shape);
/// See `Dim::nominal`.
Shape nominal(Shape shape);
Dim product(std::span<const Dim> shape);
std::int64_t product(std::span<const std::int64_t> sizes);
/// NumPy's broadcasting, or nothing if the shapes do not fit.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);
/// Like `[1,3,height,width]`.
std::string to_text(std::span<const Dim> shape);

/// What is known of a value before the model runs. Sequences, maps and optionals have the default: nothing.
struct Type {
  DataType dtype = DataType::unknown;
  Shape shape;
  bool has_shape = true;  ///< False if even the rank is unknown.

  static Type unknown(DataType dtype = DataType::unknown) { return {dtype, {}, false}; }
  bool is_known() const { return has_shape && dtype != DataType::unknown; }
  int rank() const { return static_cast<int>(shape.size()); }
  /// An extent; negative axes count from the back.
  const Dim& dim(std::int64_t axis) const { return shape.at(axis < 0 ? axis + rank() : axis); }
  /// The size in memory at the sample input sizes, or 0 if that is unknown.
  std::int64_t bytes() const;
  /// The same type, whose sample sizes are those of a workload.
  Type sampled_at(const Sizes& sizes) const;
  /// Like `float32[1,3,height,width]`.
  std::string text() const;

  friend bool operator==(const Type&, const Type&) = default;
};

}  // namespace equigraph
