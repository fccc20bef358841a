#include "onnx/export.h"

#include <algorithm>
#include <cerrno>
#include <climits>

#include "onnx/graph_export.h"
#include "onnx/walk.h"
#include "ops/numeric.h"
#include "support/fail.h"
#include "support/mapped_pages.h"

namespace equigraph {
namespace {

[[noreturn]] void cannot_write(const fs::path& file) {
  fail<InputError>("cannot write in '{}': {}", fs::absolute(file).parent_path().string(),
                   std::generic_category().message(errno));
}

void write_model(const onnx::ModelProto& proto, const fs::path& file) {
  if (proto.ByteSizeLong() > INT_MAX)
    throw InputError("over 2 GiB of tensors are in functions, attributes or sparse weights; make them plain weights");
  std::ofstream stream(file, std::ios::binary);
  if (!proto.SerializeToOstream(&stream) || !stream.flush()) cannot_write(file);
}

/// Rules may bring in ONNX Runtime's own operators.
void import_contrib_domain(onnx::ModelProto& model) {
  constexpr std::string_view contrib = "com.microsoft";
  for_each_node(model, [&](const onnx::NodeProto& node) {
    const auto& imports = model.opset_import();
    if (node.domain() != contrib || std::ranges::count(imports, contrib, &onnx::OperatorSetIdProto::domain)) return;
    auto& entry = *model.add_opset_import();
    entry.set_domain(node.domain());
    entry.set_version(1);
  });
}

}  // namespace

void export_onnx(const Model& model, const fs::path& file, const ExportOptions& options) {
  onnx::ModelProto proto;
  restore(proto, model.envelope);
  if (model.envelope.empty()) {
    proto.set_ir_version(model.graph.opset() <= 18 ? 8 : 10);
    proto.set_producer_name("equigraph");
    proto.add_opset_import()->set_version(model.graph.opset());
  }
  export_graph(model, *proto.mutable_graph(), options, proto.ir_version());
  import_contrib_domain(proto);
  write_model(proto, file);
}

void rename_external_data(const fs::path& model, const std::string& name, std::int64_t shift) {
  onnx::ModelProto proto;
  if (std::ifstream stream(model, std::ios::binary); !proto.ParseFromIstream(&stream)) cannot_write(model);
  for_each_tensor(proto, [&](onnx::TensorProto& tensor) {
    for (auto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(name);
      if (entry.key() == "offset") entry.set_value(std::to_string(std::stoll(entry.value()) + shift));
    }
  });
  write_model(proto, model);
}

bool needs_external_data(const Model& model) {
  constexpr std::int64_t largest_inline = 1'900'000'000;  // Protobuf's limit is 2 GiB.
  return model.external_data || model.graph.weight_bytes() > largest_inline;
}

DataFile::DataFile(const fs::path& file) : file_(file), stream_(file, std::ios::binary) {
  if (!stream_) cannot_write(file_);
}

std::optional<ExternalPlace> DataFile::operator()(const Constant& weight) {
  // Small tensors stay inside, where shape inference can read them. Large ones start on a page, so they can be mapped.
  constexpr std::int64_t smallest = 1024, page = 4096, smallest_mapped = 1 << 20;
  if (weight.type.bytes() < smallest) return std::nullopt;
  const std::int64_t alignment = weight.type.bytes() < smallest_mapped ? 64 : page;
  stream_ << std::string((alignment - stream_.tellp() % alignment) % alignment, '\0');
  const std::int64_t offset = stream_.tellp();
  if (!(stream_ << evaluate(weight).bytes() << std::flush)) cannot_write(file_);
  if (alignment == page) release_mapped_pages();  // Or the whole input would end up in memory.
  return ExternalPlace{file_.filename(), offset};
}

}  // namespace equigraph
