#pragma once

// Where the elements of a tensor lie in an earlier one, from which reshapes, transposes and cuts made it.

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace equigraph {

/// It works on nominal extents. Each step gives nothing if strides cannot describe its result.
class StridedView {
 public:
  /// A whole tensor of this shape.
  explicit StridedView(const Shape& shape);

  std::optional<StridedView> reshaped(const Shape& shape) const;
  StridedView transposed(const Ints& perm) const;
  std::optional<StridedView> cut(int axis, std::int64_t start, std::int64_t count) const;
  /// The result number `part` of a node that `is_view`, whose operand this is.
  std::optional<StridedView> after(const Graph& graph, NodeId id, std::size_t part = 0) const;

  /// The place of the first element.
  const Dim& offset() const { return offset_; }
  /// How many places along `axis` lie at equal steps, before a longer one.
  Dim innermost_run(int axis) const;
  /// Whether both read the same elements in the same order, in whatever shape.
  bool reads_as(const StridedView& other) const;

 private:
  struct Run {
    Dim extent, stride;
    friend bool operator==(const Run&, const Run&) = default;
  };
  using Runs = std::vector<Run>;

  static Runs merged(std::span<const Runs> axes);

  std::vector<Runs> axes_;
  Dim offset_ = 0;
};

/// Whether the node reshapes, transposes or cuts its first operand. `id` may be `no_node`.
bool is_view(const Graph& graph, NodeId id);

}  // namespace equigraph
