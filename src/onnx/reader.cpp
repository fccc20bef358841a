#include "onnx/reader.h"

#include <charconv>
#include <climits>

#include "onnx/limits.h"
#include "support/fail.h"

namespace equigraph {
namespace {

std::string external_entry(const onnx::TensorProto& proto, std::string_view key) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return "";
}

std::size_t external_number(const onnx::TensorProto& proto, std::string_view key, std::size_t fallback) {
  const std::string text = external_entry(proto, key);
  const char* end = text.data() + text.size();
  if (!text.empty() && std::from_chars(text.data(), end, fallback) != std::from_chars_result{end, {}}) {
    fail<InputError>("the weight '{}' has the external {} '{}', which is not a byte count", proto.name(), key, text);
  }
  return fallback;
}

/// The low `width` bytes of each entry, which is how ONNX widens narrow types for its typed fields.
template <class Field>
std::string packed(const Field& field, std::size_t width) {
  std::string bytes;
  for (const auto value : field) bytes.append(reinterpret_cast<const char*>(&value), std::min(width, sizeof value));
  return bytes;
}

std::size_t needed_bytes(const onnx::TensorProto& proto, int bits) {
  double total = bits;
  for (const std::int64_t dim : proto.dims()) {
    if (dim < 0) fail<InputError>("the weight '{}' has a negative size in its shape", proto.name());
    total *= static_cast<double>(dim);
  }
  if (total > 1e15) fail<InputError>("the weight '{}' claims a size that no file can hold", proto.name());
  return (static_cast<std::size_t>(total) + 7) / 8;
}

}  // namespace

onnx::ModelProto read_model(const fs::path& file) {
  const SharedBytes mapped = map_file(file);
  const std::string_view bytes = mapped.view;
  const std::string name = file.string();
  if (bytes.empty()) fail<InputError>("'{}' is empty; export or download it again", name);
  if (bytes.starts_with("version https://git-lfs")) {
    fail<InputError>("'{}' is a Git LFS pointer, not a model; run 'git lfs pull'", name);
  }
  if (const std::size_t start = bytes.find_first_not_of(" \r\n");
      start < 8 && (bytes.substr(start).starts_with("<!") || bytes.substr(start).starts_with("<html"))) {
    fail<InputError>("'{}' is an HTML page, not a model; download the raw file", name);
  }
  if (bytes.starts_with("\x1f\x8b")) fail<InputError>("'{}' is a gzip archive, not a model; unpack it first", name);
  if (bytes.starts_with("PK\3\4")) {
    fail<InputError>("'{}' is a zip archive, such as a PyTorch checkpoint; export it to ONNX first", name);
  }
  if (bytes.size() > 8 && bytes.substr(4).starts_with("ORTM")) {
    fail<InputError>("'{}' is in ONNX Runtime's .ort format; pass the .onnx file that it was converted from", name);
  }
  if (bytes.size() > INT_MAX) fail<InputError>("'{}' is over protobuf's 2 GiB; save it with external data", name);
  require_within_limits(bytes, name);
  onnx::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    fail<InputError>("'{}' is truncated, corrupt or not an ONNX model; export or download it again", name);
  }
  if (!model.has_graph()) fail<InputError>("'{}' has no graph: it is truncated, or not an ONNX model", name);
  return model;
}

fs::path TensorReader::locate(const onnx::TensorProto& proto) const {
  const fs::path location = fs::path(external_entry(proto, "location")).lexically_normal();
  if (location.empty()) fail<InputError>("the weight '{}' is external, but names no file", proto.name());
  const auto escapes = [](const fs::path& path) { return path.is_absolute() || *path.begin() == ".."; };
  const fs::path model = fs::absolute(model_);
  fs::path file = model.parent_path() / location;
  std::error_code unreadable;  // Reported when the file is mapped.
  const auto leaves_folder_of = [&](const fs::path& owner) {
    const fs::path resolved = fs::relative(file, owner.parent_path(), unreadable);
    return !resolved.empty() && escapes(resolved);
  };
  // In the Hugging Face cache, the model and its data are both symbolic links into one other folder.
  if (escapes(location) || (leaves_folder_of(model) && leaves_folder_of(fs::weakly_canonical(model)))) {
    fail<InputError>("the weight '{}' is stored at '{}', outside the model's folder; copy it beside the model",
                     proto.name(), location.string());
  }
  return file;
}

SharedBytes TensorReader::external_bytes(const onnx::TensorProto& proto, std::size_t needed) {
  const fs::path file = locate(proto);
  if (!fs::is_regular_file(file)) {
    fail<InputError>("the external data file '{}' is missing; copy it along with the model", file.string());
  }
  if (!files_.contains(file)) files_[file] = map_file(file);
  const SharedBytes& whole = files_[file];
  const std::size_t offset = std::min(external_number(proto, "offset", 0), whole.view.size());
  return {whole.view.substr(offset, external_number(proto, "length", needed)), whole.owner};
}

Tensor TensorReader::take(onnx::TensorProto& proto) {
  const auto dtype = static_cast<DataType>(std::clamp(proto.data_type(), 0, 255));
  const Ints dims(proto.dims().begin(), proto.dims().end());
  const int bits = dtype == DataType::string ? 8 : bit_width(dtype);
  if (bits == 0) fail<InputError>("the weight '{}' has the unknown element type {}", proto.name(), proto.data_type());
  const std::size_t needed = needed_bytes(proto, bits);
  if (dtype == DataType::string) {
    if (std::cmp_not_equal(proto.string_data_size(), needed)) {
      fail<InputError>("the weight '{}' holds {} elements, but needs {}", proto.name(), proto.string_data_size(),
                       needed);
    }
    return Tensor::of_strings(dims, {proto.string_data().begin(), proto.string_data().end()});
  }
  SharedBytes bytes;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    bytes = external_bytes(proto, needed);
  } else if (proto.has_raw_data()) {
    bytes = SharedBytes::own(std::move(*proto.mutable_raw_data()));
  } else {
    const std::size_t width = std::max(bits / 8, 1);
    bytes = SharedBytes::own(packed(proto.float_data(), width) + packed(proto.double_data(), width) +
                             packed(proto.int32_data(), width) + packed(proto.int64_data(), width) +
                             packed(proto.uint64_data(), width));
  }
  if (bytes.view.size() != needed) {
    fail<InputError>("the weight '{}' holds {} bytes, but {} needs {}; export or download the model again",
                     proto.name(), bytes.view.size(), Type{dtype, to_shape(dims)}.text(), needed);
  }
  bytes_read_ += std::ssize(bytes.view);
  return {dtype, dims, std::move(bytes)};
}

void TensorReader::embed_tensor(onnx::TensorProto& proto) {
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) return;
  write_tensor(take(proto), proto);
  proto.clear_data_location();
  proto.clear_external_data();
}

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int>(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
  if (tensor.dtype() != DataType::string) return proto.set_raw_data(std::string(tensor.bytes()));
  for (const std::string& text : tensor.strings()) proto.add_string_data(text);
}

}  // namespace equigraph
