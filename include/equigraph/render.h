#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace equigraph {

/// What became of a node between the first model and the second. With one model, every node is the `same`.
enum class Change : std::uint8_t { same, changed, removed, added };

/// An input or output of a node. An omitted one has no name.
struct TensorInfo {
  std::string name;
  std::string dtype;                               ///< Like `float32`, or `?` if it is unknown.
  std::optional<std::vector<std::int64_t>> shape;  ///< A dynamic extent is -1. Unset if even the rank is unknown.
  bool is_weight = false;
};

/// A node, as a highlighting callback sees it.
struct NodeInfo {
  using Attribute = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>,
                                 std::vector<std::string>>;
  std::string name;  ///< Its first output's, if it has none of its own.
  std::string op_type;
  std::string domain;  ///< Empty for ONNX's own.
  /// With the defaults of the operators that Equigraph models. Tensors and subgraphs are left out.
  std::map<std::string, Attribute> attributes;
  std::vector<TensorInfo> inputs, outputs;
  Change change = Change::same;
};

/// Like `{{"fillcolor", "gold"}}`.
using GraphvizAttributes = std::map<std::string, std::string>;

struct RenderOptions {
  /// Called once for each node. A node for which it returns anything is highlighted: `.svg` and `.dot` take all the
  /// attributes, `.html` takes `fillcolor`, and `.txt` marks the line.
  std::function<GraphvizAttributes(const NodeInfo&)> highlight;
  /// In `.svg`, `.dot` and `.txt`, a larger graph is folded to about this many boxes or lines.
  int max_nodes = 400;
};

/// Draws one model, or two with their differences marked. The extension of `file` chooses the format: `.html`, `.svg`,
/// `.dot`, `.txt` or `.mlir`. Returns warnings, as when the user's own file of that name was kept as a `.bak`.
/// Throws `InputError`.
std::vector<std::string> render(const std::vector<std::filesystem::path>& models, const std::filesystem::path& file,
                                const RenderOptions& options = {});

}  // namespace equigraph
