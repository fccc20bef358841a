#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "rewrite/rule.h"

namespace equigraph {

/// One edit that was made to a graph. Together they are its provenance.
struct Applied {
  std::string name;  ///< Of the rule, or of the simplifier's own step.
  Graph::Changes changes;
  std::set<std::string>
      within{};  ///< For an edit of a body or a function, the names of the edits that were made in it.
};

/// How many of the edits have each name, or hold an edit that has it.
std::map<std::string, int> count_by_name(std::span<const Applied> edits);

/// Applies sites to a graph, whole or not at all, and records what became of which nodes.
class Rewriter {
 public:
  /// No edit may take the graph's weights over `weight_limit` bytes.
  explicit Rewriter(Graph& graph, std::int64_t weight_limit = INT64_MAX) : graph_(graph), weight_limit_(weight_limit) {}

  const Graph& graph() const { return graph_; }
  const std::vector<Applied>& log() const { return log_; }
  /// How many bytes the weights may still grow.
  std::int64_t room() const { return weight_limit_ - reserved_ - stored_bytes(); }
  /// Takes room for weights that the graph does not count: those stored in its bodies.
  void reserve(std::int64_t bytes) { reserved_ += std::max<std::int64_t>(bytes, 0); }
  std::int64_t reserved() const { return reserved_; }

  /// From now on, edits with these names are declined.
  void forbid(std::set<std::string> names) { forbidden_ = std::move(names); }
  const std::set<std::string>& forbidden() const { return forbidden_; }

  enum class Outcome : std::uint8_t { applied, declined, too_large, inaccurate };
  /// Applies the site and removes the nodes that it leaves dead. Unless that succeeds, the graph is as it was.
  Outcome apply(const std::string& name, const Site& site, std::set<std::string> within = {});
  /// The same, and an edit that reorders arithmetic is `inaccurate` unless it is well conditioned.
  Outcome apply(const Match& match);

  struct Mark {
    Graph::Checkpoint checkpoint;
    std::size_t log_size;
  };
  Mark mark() const { return {graph_.checkpoint(), log_.size()}; }
  void rollback(const Mark& mark);

 private:
  /// The graph's weights as a file holds them: equal ones, as the uses of a shared weight derive them, count once.
  std::int64_t stored_bytes() const;
  void note_large_weights(const std::vector<NodeId>& added);
  void remove_dead(std::vector<NodeId> suspects);
  bool has_cycle(const Graph::Changes& changes) const;

  Graph& graph_;
  std::int64_t weight_limit_, reserved_ = 0;
  std::vector<Applied> log_;
  std::set<std::string> forbidden_;
  /// The large weights that edits have derived, each with its edit's place in the log.
  std::vector<std::pair<ValueId, std::size_t>> derived_;
};

/// Whether the node can go: nothing reads it, and it is not a custom operator, which may have effects of its own.
bool is_dead(const Graph& graph, NodeId id);

}  // namespace equigraph
