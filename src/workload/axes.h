#pragma once

// What the dynamic axes of a model's inputs stand for, and the shapes that follow from a few sizes.

#include <map>

#include "ir/graph.h"
#include "workload/values.h"

namespace equigraph {

using InputShapes = std::map<std::string, Ints>;

enum class AxisRole : std::uint8_t {
  batch,
  sequence,  ///< Tokens or frames. In a decoder, the new ones.
  past,      ///< The length of a key-value cache.
  total,     ///< The past and the sequence together, as in a decoder's mask.
  context,   ///< What a decoder attends to beside its own tokens: an encoder's output.
  samples,   ///< A waveform.
  height,
  width,
};

/// A choice of sizes. The earlier fields win over the later ones.
struct SizeChoice {
  InputShapes shapes{};
  Sizes axes{};  ///< By the names that the file gives them.
  std::map<AxisRole, std::int64_t> roles{};
};

/// One dynamic axis of one input.
struct InputAxis {
  std::string input;
  int index;
  std::string name;    ///< As the file declares it; empty if it does not.
  std::string extent;  ///< The name of its `Dim`.
  AxisRole role;
  std::optional<std::int64_t> required{};  ///< The size that the model's weights ask for.
  std::int64_t limit = INT64_MAX;          ///< The length of a table of positions.
};

class InputAxes {
 public:
  explicit InputAxes(const Graph& graph);

  const std::vector<InputAxis>& all() const { return axes_; }
  /// Whether an axis has this role and is free to vary.
  bool has(AxisRole role) const;
  /// Whether an axis has this name, or is named by a formula that uses it.
  bool knows(const std::string& name) const;
  /// A shape for each input that has no default and whose rank is known or given. Axes that share a name get one size,
  /// unless the choice says otherwise. A role that the choice leaves out has the size 1.
  InputShapes shapes(const SizeChoice& choice) const;
  Lengths lengths(const InputShapes& shapes) const;
  /// The size that the shapes and the names of a choice give to the axes of a role, if any.
  std::optional<std::int64_t> pinned(const SizeChoice& choice, AxisRole role) const;

 private:
  std::optional<std::int64_t> pinned(const SizeChoice& choice, const InputAxis& axis) const;

  const Graph& graph_;
  std::vector<InputAxis> axes_;
};

/// Sets `required` and `limit` from the nodes that meet a dynamic extent with a static one.
void find_required_sizes(const Graph& graph, std::vector<InputAxis>& axes);

}  // namespace equigraph
