#pragma once

// The simplifier's own steps. They hold by the structure of a graph, not by what an operator computes, so they are not
// rules. Each returns the edit to make at a node, if there is one.

#include <optional>
#include <unordered_map>

#include "rewrite/rule.h"

namespace equigraph {

std::optional<Site> fold_constants(const Graph& graph, NodeId id);

/// Finds nodes that repeat another.
class Duplicates {
 public:
  /// With `any_extents`, the results' extents may have different names, as those that depend on the data do. The
  /// types after such a merge no longer follow from each other, so no rule may be searched on them.
  explicit Duplicates(bool any_extents) : any_extents_(any_extents) {}

  std::optional<Site> merge(const Graph& graph, NodeId id);

 private:
  std::vector<NodeId> candidates(const Graph& graph, NodeId id);

  bool any_extents_;
  /// The nodes seen so far whose inputs all have many readers, by a hash of what they compute.
  std::unordered_map<std::uint64_t, std::vector<NodeId>> crowded_;
};

/// Dropout does nothing at inference.
std::optional<Site> remove_dropout(const Graph& graph, NodeId id);
/// Cast is a known operator, which folds and which rules match.
std::optional<Site> cast_like_to_cast(const Graph& graph, NodeId id);
/// A sequence that is only read at constant places, as its tensors.
std::optional<Site> unpack_sequence(const Graph& graph, NodeId id);
/// A ScatterND that overwrites every row, in order, as its updates.
std::optional<Site> remove_whole_scatter(const Graph& graph, NodeId id);

}  // namespace equigraph
