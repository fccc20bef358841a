#pragma once

#include <map>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace equigraph {

struct Rule;

/// A discrimination tree over text rules: it reads the operators below a root once, whatever the number of rules, and
/// gives the rules whose first result has those operators. The rules must outlive it.
class PatternIndex {
 public:
  void add(const Rule& rule);
  /// In the order in which they were added.
  std::vector<const Rule*> candidates(const Graph& graph, NodeId root) const;

 private:
  /// An operator with its number of operands, or null for any value.
  using Key = std::pair<const Op*, std::size_t>;
  struct Branch {
    std::map<Key, std::size_t> next;
    std::vector<std::size_t> rules;
  };

  // `pending` is a stack of what is left to read, in preorder.
  void insert(std::size_t branch, std::vector<std::size_t> pending_terms, int operators_left);
  void collect(const Graph& graph, std::size_t branch, std::vector<NodeId> pending,
               std::vector<std::size_t>& found) const;

  std::vector<Branch> branches_{1};
  std::vector<const Rule*> rules_;
};

}  // namespace equigraph
