#pragma once

// From bytes on disk to protobuf messages and tensors. Only `src/onnx` includes this.

#include <onnx/onnx_pb.h>

#include <map>

#include "ir/tensor.h"

namespace equigraph {

/// Throws `InputError`, naming what the file is if it is not a model.
onnx::ModelProto read_model(const fs::path& file);

/// Turns a model's tensors into ours, mapping each file of external data once.
class TensorReader {
 public:
  explicit TensorReader(fs::path folder) : folder_(std::move(folder)) {}

  /// Takes the bytes out of `proto`. Throws `InputError`.
  Tensor take(onnx::TensorProto& proto);
  /// The file that holds an external tensor. Throws `InputError` if it is outside the folder.
  fs::path locate(const onnx::TensorProto& proto) const;
  bool saw_external_data() const { return !files_.empty(); }

 private:
  SharedBytes external_bytes(const onnx::TensorProto& proto, std::size_t needed);

  fs::path folder_;
  std::map<fs::path, SharedBytes> files_;
};

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto);

inline bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

}  // namespace equigraph
