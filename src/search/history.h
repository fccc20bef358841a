#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"

namespace equigraph {

/// The graphs that a search has been at. Noise in the timings can make every step of a circle look like a gain.
///
/// A graph counts as its kernels and what each reads from. Names and the values of weights do not count, since a
/// circle gives back neither as they were.
class History {
 public:
  explicit History(const Graph& graph);

  /// Whether `graph`, which these changes made of the last one that was added, has been seen.
  bool has_seen(const Graph& graph, const Graph::Changes& changes) const;
  void add(const Graph& graph, const Graph::Changes& changes);

 private:
  std::uint64_t digest_after(const Graph& graph, const Graph::Changes& changes) const;

  std::unordered_map<NodeId, std::uint64_t> nodes_;
  std::uint64_t digest_ = 0;  ///< The sum over the nodes, so that a move costs only what it touches.
  std::unordered_set<std::uint64_t> seen_;
};

}  // namespace equigraph
