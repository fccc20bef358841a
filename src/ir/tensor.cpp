#include "ir/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <type_traits>

namespace equigraph {
namespace {

/// A stored bool: any byte other than zero is true.
enum class Bool : std::uint8_t {};

/// The upper half of a float32.
enum class Bfloat16 : std::uint16_t {};

template <class Visit>
auto with_element_type(DataType dtype, Visit visit) {
  switch (dtype) {
    case DataType::f32: return visit(float{});
    case DataType::f64: return visit(double{});
    case DataType::f16: return visit(_Float16{});
    case DataType::bf16: return visit(Bfloat16{});
    case DataType::i8: return visit(std::int8_t{});
    case DataType::i16: return visit(std::int16_t{});
    case DataType::i32: return visit(std::int32_t{});
    case DataType::i64: return visit(std::int64_t{});
    case DataType::u8: return visit(std::uint8_t{});
    case DataType::u16: return visit(std::uint16_t{});
    case DataType::u32: return visit(std::uint32_t{});
    case DataType::boolean: return visit(Bool{});
    default: throw std::logic_error("cannot compute with " + std::string(name_of(dtype)));
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Bool> || std::is_same_v<To, Bool>) {
    return static_cast<To>(value != From{} ? 1 : 0);
  } else if constexpr (std::is_same_v<From, Bfloat16>) {
    return convert<To>(std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16));
  } else if constexpr (std::is_same_v<To, Bfloat16>) {
    const auto single = static_cast<float>(value);
    const auto bits = std::bit_cast<std::uint32_t>(single);
    // To the nearest, and a tie to the even one.
    return static_cast<To>(std::isnan(single) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    // ONNX leaves this conversion undefined out of range. The answer here is x86's.
    const auto wide = static_cast<double>(value);
    return static_cast<To>(std::abs(wide) < 0x1p63 ? static_cast<std::int64_t>(wide) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
SharedBytes own(std::vector<T> values) {
  auto owner = std::make_shared<const std::vector<T>>(std::move(values));
  return {{reinterpret_cast<const char*>(owner->data()), owner->size() * sizeof(T)}, owner};
}

}  // namespace

Tensor::Tensor(DataType dtype, Ints dims, SharedBytes bytes)
    : dtype_(dtype), dims_(std::move(dims)), bytes_(std::move(bytes)) {
  const std::size_t alignment = std::clamp(bit_width(dtype) / 8, 1, 8);
  if (reinterpret_cast<std::uintptr_t>(bytes_.view.data()) % alignment != 0) {
    bytes_ = own(std::vector<char>(bytes_.view.begin(), bytes_.view.end()));
  }
}

template <class T>
Tensor Tensor::of(DataType dtype, Ints dims, std::vector<T> values) {
  if (product(dims) != std::ssize(values)) throw std::logic_error("a tensor's values do not fill its shape");
  return {dtype, std::move(dims), with_element_type(dtype, [&]<class Element>(Element) {
            if constexpr (std::is_same_v<Element, T>) {
              return own(std::move(values));
            } else {
              std::vector<Element> converted(values.size());
              std::ranges::transform(values, converted.begin(), convert<Element, T>);
              return own(std::move(converted));
            }
          })};
}

template <class T>
std::vector<T> Tensor::values() const {
  return with_element_type(dtype_, [&]<class Element>(Element) {
    std::vector<T> converted(view<Element>().size());
    std::ranges::transform(view<Element>(), converted.begin(), [](Element value) { return convert<T>(value); });
    return converted;
  });
}

// Each string is stored as its length in eight bytes, then its text.
Tensor Tensor::of_strings(Ints dims, const std::vector<std::string>& values) {
  std::string bytes;
  for (const std::string& value : values) {
    const std::uint64_t length = value.size();
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(value);
  }
  return {DataType::string, std::move(dims), SharedBytes::own(std::move(bytes))};
}

std::vector<std::string> Tensor::strings() const {
  std::vector<std::string> values;
  for (std::string_view rest = bytes(); !rest.empty();) {
    std::uint64_t length = 0;
    std::memcpy(&length, rest.data(), sizeof length);
    values.emplace_back(rest.substr(sizeof length, length));
    rest.remove_prefix(sizeof length + length);
  }
  return values;
}

template Tensor Tensor::of(DataType, Ints, std::vector<float>);
template Tensor Tensor::of(DataType, Ints, std::vector<double>);
template Tensor Tensor::of(DataType, Ints, std::vector<std::int64_t>);
template std::vector<float> Tensor::values() const;
template std::vector<double> Tensor::values() const;
template std::vector<std::int64_t> Tensor::values() const;

}  // namespace equigraph
