#pragma once

#include <span>

#include "rewrite/rewriter.h"

namespace equigraph {

class Duplicates;

/// One-way clean-ups, run to a fixed point from a worklist: constant folding, common subexpressions, dead code, and the
/// rules of `Phase::cleanup`.
class Simplifier {
 public:
  /// `rules` must outlive this.
  explicit Simplifier(const Rules& rules);

  /// Cleans the whole graph, and the bodies of its control flow.
  void clean(Rewriter& rewriter) const;
  /// Cleans what the last edit disturbed, and what follows from that.
  void clean_after_edit(Rewriter& rewriter) const;
  /// Computes each extent once, and applies the rules of `Phase::finish`. The graph is then only fit to be written.
  void finish(Rewriter& rewriter) const;
  /// Cleans and finishes a body or a function, whose weights may grow by `room` bytes. Returns the names of the edits,
  /// or none if its operators are as they were.
  std::set<std::string> shrink(Graph& graph, std::int64_t room, const std::set<std::string>& forbidden) const;

 private:
  void run(Rewriter& rewriter, const std::vector<NodeId>& start, bool merges_any_extents = false) const;
  bool simplify_node(Rewriter& rewriter, NodeId id, Duplicates& duplicates) const;

  RuleIndex cleanup_, finish_;
  std::vector<std::pair<const char*, std::optional<Site> (*)(const Graph&, NodeId)>> foreign_halves_;
};

}  // namespace equigraph
