#pragma once

#include <cstring>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/type.h"
#include "support/files.h"

namespace equigraph {

/// Immutable elements in row-major order, laid out as ONNX's `raw_data`. Copies share the bytes.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DataType dtype, Ints dims, SharedBytes bytes);

  /// Converts `values` to `dtype`, which is computable. `T` is float, double or int64.
  template <class T>
  static Tensor of(DataType dtype, Ints dims, std::vector<T> values);
  static Tensor ints(const Ints& values) { return of(DataType::i64, {std::ssize(values)}, values); }
  static Tensor scalar(DataType dtype, double value) { return of(dtype, {}, std::vector{value}); }
  static Tensor of_strings(Ints dims, const std::vector<std::string>& values);

  DataType dtype() const { return dtype_; }
  const Ints& dims() const { return dims_; }
  Type type() const { return {dtype_, to_shape(dims_)}; }
  std::int64_t count() const { return product(dims_); }
  std::string_view bytes() const { return bytes_.view; }
  /// The elements in place. `T` is the element type.
  template <class T>
  std::span<const T> view() const {
    return {reinterpret_cast<const T*>(bytes().data()), bytes().size() / sizeof(T)};
  }
  /// The elements of a computable tensor, converted. `T` is float, double or int64.
  template <class T>
  std::vector<T> values() const;
  std::vector<std::string> strings() const;
  Tensor reshaped(Ints dims) const { return {dtype_, std::move(dims), bytes_}; }

  /// Same type, shape and bytes.
  friend bool operator==(const Tensor& a, const Tensor& b) {
    return a.dtype_ == b.dtype_ && a.dims_ == b.dims_ && a.bytes() == b.bytes();
  }

 private:
  DataType dtype_ = DataType::unknown;
  Ints dims_;
  SharedBytes bytes_;
};

/// Values for a graph's inputs, by name.
using Feed = std::map<std::string, Tensor>;

}  // namespace equigraph
