#pragma once

#include <set>

#include "search/move.h"

namespace equigraph {

/// It is left out like a clean-up, which then clears `Model::shares_axis_names`.
inline const std::string axis_sharing_step = "share-axis-names";

/// An edit inside a body, by the `scoped_name` of the first output of each node that it removed and added.
struct BodyEdit {
  std::string rule;
  std::vector<std::string> before, after;
};

/// A whole model that could be written, and how it came about.
struct RewrittenModel {
  Model model;
  std::vector<Move> moves{};
  std::vector<Applied> log{};          ///< Every edit since the import.
  std::vector<std::size_t> starts{};   ///< Where in the log each move outside the bodies begins.
  std::vector<BodyEdit> body_edits{};  ///< The log has those of a body as one.
};

/// The edit that `changes` were to `edited`, which is the body at `scope`, and was `unedited` before any edit.
BodyEdit body_edit(std::string rule, const BodyPath& scope, const Graph& unedited, const Graph& edited,
                   const Graph::Changes& changes);

/// Makes whole models from the cleaned model, by replaying moves.
class Replayer {
 public:
  /// Cleans `original`, with all clean-ups but those that are named in `left_out`. `rules` must outlive this.
  Replayer(Model original, const Rules& rules, std::int64_t weight_limit, std::set<std::string> left_out = {});

  /// The same, less these clean-ups too.
  Replayer without(std::set<std::string> names) const;
  const std::set<std::string>& left_out() const { return left_out_; }
  /// Whether the clean-up of this name may change how a result is rounded.
  bool may_change_rounding(const std::string& name) const;

  const Model& original() const { return original_; }
  const Graph& cleaned() const { return cleaned_.model.graph; }
  const Model& cleaned_model() const { return cleaned_.model; }
  /// The edits that made it.
  std::span<const Applied> cleaning() const { return cleaned_.log; }
  /// A rewriter for a copy of the cleaned graph, under the same limits as a replay.
  Rewriter rewriter_for(Graph& graph) const;
  /// Moves that do not fit, such as those that built on one that is left out, are skipped. So are those that
  /// `admits` refuses, which is given the rewriter of the graph that each is in.
  RewrittenModel operator()(const std::vector<Move>& moves,
                            const std::function<bool(Rewriter&, const Move&)>& admits = {}) const;
  const Simplifier& simplifier() const { return simplifier_; }

 private:
  void shrink_functions();

  const Rules* rules_;
  Simplifier simplifier_;
  std::int64_t weight_limit_;
  std::set<std::string> left_out_;
  Model original_;
  RewrittenModel cleaned_;
};

}  // namespace equigraph
