#include "workload/npy.h"

#include <miniz/miniz.h>

#include <algorithm>
#include <sstream>

#include "ops/builder.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// What stands between `open` and `close` after a key of the header, which is a Python dictionary.
std::string field(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t at = header.find(key), start = at == std::string::npos ? at : header.find(open, at + key.size());
  if (start == std::string::npos) return "";
  return std::string(header.substr(start + 1, header.find(close, start + 1) - start - 1));
}

/// NumPy pads each string with zeros to a fixed width, and stores those of kind `U` as UTF-32.
std::string text_of(std::string_view padded, bool is_unicode) {
  std::string text(is_unicode ? "" : padded);
  for (std::size_t at = 0; is_unicode && at < padded.size(); at += sizeof(char32_t)) {
    char32_t point = 0;
    std::memcpy(&point, padded.data() + at, sizeof point);
    const int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    text += static_cast<char>((trailing == 0 ? 0 : 0xff80 >> trailing) | point >> (6 * trailing));
    for (int left = trailing - 1; left >= 0; --left) text += static_cast<char>(0x80 | (point >> (6 * left) & 0x3f));
  }
  return text.erase(text.find_last_not_of('\0') + 1);
}

/// The elements of an array that was stored column by column, in rows.
Tensor in_row_order(const Tensor& stored) {
  Graph scratch;
  Builder b(scratch);
  const ValueId columns = b.constant(stored.reshaped({stored.dims().rbegin(), stored.dims().rend()}));
  return evaluate(*scratch[b.op("Transpose", {columns})].constant);
}

Tensor strings_of(std::string_view data, const Ints& dims, bool is_unicode, bool is_by_column) {
  Ints places = iota(product(dims));
  if (is_by_column) places = in_row_order(Tensor::of(DataType::i64, dims, places)).values<std::int64_t>();
  std::vector<std::string> strings;
  for (const std::int64_t place : places) {
    const std::size_t width = data.size() / places.size();
    strings.push_back(text_of(data.substr(place * width, width), is_unicode));
  }
  return Tensor::of_strings(dims, strings);
}

SharedBytes little_endian(std::string_view big, std::ptrdiff_t width) {
  std::string bytes(big);
  for (auto element = bytes.begin(); element != bytes.end(); element += width) std::reverse(element, element + width);
  return SharedBytes::own(std::move(bytes));
}

/// After the magic string and two bytes of version comes the header's length: two bytes in version 1, and four later.
std::pair<std::string_view, std::string_view> header_and_data(std::string_view file, const std::string& source) {
  constexpr std::size_t version_at = 6, length_at = 8, newest = 3;
  std::uint32_t length = 0;
  if (file.size() < length_at + sizeof length || !file.starts_with("\x93NUMPY"))
    fail<InputError>("{} is not a NumPy array; write it with numpy.save", source);
  const std::size_t version = static_cast<unsigned char>(file[version_at]), width = version == 1 ? 2 : sizeof length;
  if (version == 0 || version > newest)
    fail<InputError>("{} is in version {} of NumPy's format, and this release reads 1 to {}", source, version, newest);
  std::memcpy(&length, file.data() + length_at, width);
  const std::string_view header = file.substr(length_at + width, length);
  return {header, file.substr(length_at + width + header.size())};
}

/// `source` names the array in errors.
Tensor parse_npy(const SharedBytes& bytes, const std::string& source) {
  static const std::map<std::string, DataType> types{
      {"<f2", DataType::f16}, {"<f4", DataType::f32}, {"<f8", DataType::f64}, {"|i1", DataType::i8},
      {"<i2", DataType::i16}, {"<i4", DataType::i32}, {"<i8", DataType::i64}, {"|u1", DataType::u8},
      {"<u2", DataType::u16}, {"<u4", DataType::u32}, {"<u8", DataType::u64}, {"|b1", DataType::boolean}};
  const auto [header, data] = header_and_data(bytes.view, source);
  const std::string stated = field(header, "'descr':", '\'', '\'');
  const bool is_big_endian = stated.starts_with('>');
  const std::string description = is_big_endian ? "<" + stated.substr(1) : stated;
  const bool is_unicode = description.starts_with("<U"), is_text = is_unicode || description.starts_with("|S");
  int width = 0;
  if (is_text) std::istringstream(description.substr(2)) >> width;
  if (width <= 0 && !types.contains(description)) {
    fail<InputError>("{} holds the type '{}'; save numbers, booleans, or strings with dtype=str", source, stated);
  }
  Ints dims;
  std::istringstream list(field(header, "'shape':", '(', ')'));
  for (std::int64_t size = 0; list >> size; list.ignore()) dims.push_back(size);
  const Type type{is_text ? DataType::string : types.at(description), to_shape(dims)};
  Type stored = is_text ? Type{is_unicode ? DataType::u32 : DataType::u8, type.shape} : type;
  if (is_text) stored.shape.emplace_back(width);
  if (std::ranges::any_of(dims, [](auto size) { return size < 0; }) || std::cmp_not_equal(data.size(), stored.bytes()))
    fail<InputError>("{} is truncated: it holds {} bytes of {}", source, data.size(), type.text());
  const bool is_by_column = header.find("'fortran_order': True") != std::string::npos;
  const SharedBytes elements =
      is_big_endian ? little_endian(data, bit_width(stored.dtype) / 8) : SharedBytes{data, bytes.owner};
  if (is_text) return strings_of(elements.view, dims, is_unicode, is_by_column);
  const Tensor array(type.dtype, dims, elements);
  return is_by_column ? in_row_order(array) : array;
}

}  // namespace

Tensor read_npy(const fs::path& file) { return parse_npy(map_file(file), "'" + file.string() + "'"); }

Feed read_npz(const fs::path& file) {
  const SharedBytes bytes = map_file(file);
  mz_zip_archive zip{};
  const auto refuse = [&] {
    fail<InputError>("cannot read '{}' as an archive that numpy.savez wrote: {}", file.string(),
                     mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  };
  if (!mz_zip_reader_init_mem(&zip, bytes.view.data(), bytes.view.size(), 0)) refuse();
  const std::unique_ptr<mz_zip_archive, decltype(&mz_zip_reader_end)> closer(&zip, mz_zip_reader_end);
  Feed arrays;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    mz_zip_archive_file_stat member;
    if (!mz_zip_reader_file_stat(&zip, index, &member)) refuse();
    std::size_t size = 0;
    const std::shared_ptr<void> data(mz_zip_reader_extract_to_heap(&zip, index, &size, 0), mz_free);
    if (!data) refuse();
    std::string name = member.m_filename;
    if (name.ends_with(".npy")) name.erase(name.rfind('.'));
    arrays[name] = parse_npy({{static_cast<const char*>(data.get()), size}, data},
                             fmt::format("'{}' in '{}'", name, file.string()));
  }
  return arrays;
}

}  // namespace equigraph
