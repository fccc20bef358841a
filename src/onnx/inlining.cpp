#include "onnx/inlining.h"

#include <onnx/inliner/inliner.h>

#include <fstream>

#include "onnx/graph_export.h"
#include "support/fail.h"

namespace equigraph {

bool has_functions(const Model& model) {
  onnx::ModelProto proto;
  restore(proto, model.envelope);
  return !proto.functions().empty();
}

bool inline_functions(const fs::path& file) {
  onnx::ModelProto proto;
  restore(proto, std::string(map_file(file).view));
  try {
    onnx::inliner::InlineLocalFunctions(proto);
  } catch (const std::runtime_error&) {
    return false;
  }
  std::ofstream stream(file, std::ios::binary);
  if (!proto.SerializeToOstream(&stream) || !stream.flush())
    fail<InputError>("cannot write '{}'; free some space there, or set TMPDIR", file.string());
  return true;
}

}  // namespace equigraph
