#pragma once

// From bytes on disk to protobuf messages and tensors. Only `src/onnx` includes this.

#include <onnx/onnx_pb.h>

#include <map>

#include "ir/tensor.h"
#include "onnx/walk.h"

namespace equigraph {

/// Throws `InputError`, naming what the file is if it is not a model.
onnx::ModelProto read_model(const fs::path& file);

/// Turns a model's tensors into ours, mapping each file of external data once.
class TensorReader {
 public:
  /// `model` is the file whose tensors are read.
  explicit TensorReader(fs::path model) : model_(std::move(model)) {}

  /// Takes the bytes out of `proto`. Throws `InputError`.
  Tensor take(onnx::TensorProto& proto);
  /// Brings the external data of every tensor in a message into it. For those that we only carry.
  void embed(auto& message) {
    for_each_tensor(message, [this](onnx::TensorProto& tensor) { embed_tensor(tensor); });
  }
  /// The file that holds an external tensor. Throws `InputError` if it is outside the model's folder.
  fs::path locate(const onnx::TensorProto& proto) const;
  bool saw_external_data() const { return !files_.empty(); }
  std::int64_t bytes_read() const { return bytes_read_; }

 private:
  void embed_tensor(onnx::TensorProto& proto);
  SharedBytes external_bytes(const onnx::TensorProto& proto, std::size_t needed);

  fs::path model_;
  std::map<fs::path, SharedBytes> files_;
  std::int64_t bytes_read_ = 0;
};

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto);

/// In a function, an attribute may stand for whatever the caller gives.
inline bool is_reference(const onnx::AttributeProto& attribute) { return !attribute.ref_attr_name().empty(); }

inline bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

}  // namespace equigraph
