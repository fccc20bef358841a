#include "driver/npy.h"

#include <algorithm>
#include <sstream>

#include "ops/builder.h"
#include "ops/numeric.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// What stands between `open` and `close` after a key of the header, which is a Python dictionary.
std::string field(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t at = header.find(key), start = at == std::string::npos ? at : header.find(open, at + key.size());
  if (start == std::string::npos) return "";
  return std::string(header.substr(start + 1, header.find(close, start + 1) - start - 1));
}

}  // namespace

Tensor read_npy(const fs::path& file) {
  static const std::map<std::string, DataType> types{
      {"<f2", DataType::f16}, {"<f4", DataType::f32}, {"<f8", DataType::f64}, {"|i1", DataType::i8},
      {"<i2", DataType::i16}, {"<i4", DataType::i32}, {"<i8", DataType::i64}, {"|u1", DataType::u8},
      {"<u2", DataType::u16}, {"<u4", DataType::u32}, {"<u8", DataType::u64}, {"|b1", DataType::boolean}};
  const SharedBytes bytes = map_file(file);
  constexpr std::size_t preamble = 10;  // The magic string, the version and the header's length.
  if (bytes.view.size() < preamble || !bytes.view.starts_with("\x93NUMPY\x01")) {
    fail<InputError>("'{}' is not a NumPy array; write it with numpy.save", file.string());
  }
  const std::size_t length =
      static_cast<unsigned char>(bytes.view[8]) + 256 * static_cast<unsigned char>(bytes.view[9]);
  const std::string_view header = bytes.view.substr(preamble, length),
                         data = bytes.view.substr(preamble + header.size());
  const std::string description = field(header, "'descr':", '\'', '\'');
  if (!types.contains(description)) {
    fail<InputError>("'{}' holds the type '{}'; save little-endian numbers or booleans", file.string(), description);
  }
  Ints dims;
  std::istringstream list(field(header, "'shape':", '(', ')'));
  for (std::int64_t size = 0; list >> size; list.ignore()) dims.push_back(size);
  const Type type{types.at(description), to_shape(dims)};
  if (std::ranges::any_of(dims, [](auto size) { return size < 0; }) || std::cmp_not_equal(data.size(), type.bytes())) {
    fail<InputError>("'{}' is truncated: it holds {} bytes of {}", file.string(), data.size(), type.text());
  }
  if (header.find("'fortran_order': True") == std::string::npos) return {type.dtype, dims, {data, bytes.owner}};
  Graph scratch;
  Builder b(scratch);
  const ValueId columns = b.constant(Tensor(type.dtype, {dims.rbegin(), dims.rend()}, {data, bytes.owner}));
  return evaluate(*scratch[b.op("Transpose", {columns})].constant);
}

}  // namespace equigraph
