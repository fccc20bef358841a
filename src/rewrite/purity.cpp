#include "rewrite/purity.h"

#include <algorithm>
#include <array>

namespace equigraph {

bool is_pure(const Node& node) {
  // The runtime's own domain also has operators that talk to other devices, or draw random numbers.
  static constexpr auto kernels = std::to_array<std::string_view>(
      {"Gelu", "Norm", "MatMul", "Gemm", "Conv", "Attention", "RotaryEmbedding", "QLinear", "uantizeLinear"});
  if (node.domain != "com.microsoft") return node.domain.empty() || node.domain == "ai.onnx.ml";
  return !node.op_type.starts_with("Distributed") && std::ranges::any_of(kernels, [&](std::string_view part) {
    return node.op_type.find(part) != std::string::npos;
  });
}

bool is_deterministic(const Node& node) {
  if (node.op) return true;
  const bool has_body = std::ranges::any_of(
      node.attributes, [](const auto& entry) { return std::holds_alternative<Body>(entry.second); });
  return is_pure(node) && !has_body && !node.op_type.starts_with("Random") && node.op_type != "Multinomial" &&
         node.op_type != "Bernoulli" && node.op_type != "Dropout";
}

}  // namespace equigraph
