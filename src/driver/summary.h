#pragma once

#include "equigraph/report.h"
#include "onnx/import.h"

namespace equigraph {

inline ModelSummary summary_of(const fs::path& file) {
  FileSummary contents = summarize_onnx(file);
  return {file, contents.bytes, std::move(contents.operators)};
}

}  // namespace equigraph
