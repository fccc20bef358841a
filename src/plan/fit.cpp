// Finding the site that a hint means in today's graph.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "plan/plan.h"
#include "search/scope.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// Levenshtein's.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i)
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)}));
  }
  return row.back();
}

/// One hint in one graph, which the edits `cleaning` and then those of the rewriter have made.
class SiteFinder {
 public:
  SiteFinder(const Hint& hint, const Anchors& anchors, const Rewriter& rewriter, std::span<const Applied> cleaning)
      : hint_(hint), anchors_(anchors), graph_(rewriter.graph()), edits_{cleaning, rewriter.log()} {
    index_.add(*hint.rule);
    if (const auto value = graph_.find(hint.anchor.name())) named_ = graph_[*value].producer;
  }

  /// Of the sites that cover the anchor, the one whose root has the likest name.
  std::optional<Step> step() const {
    if (named_ != no_node && graph_[named_].alive) {
      if (const std::vector<Match> own = sites_at(named_); !own.empty()) return step_of(graph_, own[0]);
    }
    // The rule has been here, and took in this site with an earlier one.
    if (const Applied* edit = remover_of(named_); edit && edit->name == hint_.rule->name) return std::nullopt;
    const std::set<NodeId> anchored = nodes_at_anchor();
    std::vector<Step> steps;
    for (const NodeId root : graph_.sorted()) {
      for (const Match& match : sites_at(root)) {
        if (std::ranges::any_of(match.site.nodes, [&](NodeId id) { return anchored.contains(id); }))
          steps.push_back(step_of(graph_, match));
      }
    }
    if (steps.empty()) return std::nullopt;
    return std::ranges::min(steps, {}, [&](const Step& each) { return edit_distance(each.at, hint_.anchor.name()); });
  }

  /// Whether the edits so far account for a hint that has no site: they folded or removed its root, or made do with
  /// fewer nodes at it or beside it.
  bool is_needless() const {
    if (const auto value = graph_.find(hint_.anchor.name()); value && graph_[*value].constant)
      return anchors_.contains(hint_.anchor.tensor);
    // A body keeps no trace of the nodes that the clean-ups removed, or took out of it.
    const bool may_have_gone = !hint_.scope.empty() || (!hint_.anchor.made.empty() && !edits_[1].empty());
    if (named_ == no_node) return anchors_.contains(hint_.anchor.tensor) && may_have_gone;
    if (!graph_[named_].alive) return true;
    std::set<NodeId> around{named_};
    for (const ValueId input : graph_[named_].inputs) {
      if (input != no_value) around.insert(graph_[input].producer);
    }
    for (const ValueId output : graph_[named_].outputs) {
      if (output != no_value) std::ranges::copy(graph_.readers(output), std::inserter(around, around.end()));
    }
    const auto is_around = [&](NodeId id) { return around.contains(id); };
    return find_edit([&](const Applied& edit) {
      const auto& [removed, added, rewired, replaced] = edit.changes;
      const bool is_folding = std::ranges::any_of(replaced, [&](auto each) { return !!graph_[each.second].constant; });
      return (edit.name == hint_.rule->name || (removed.size() > added.size() && !is_folding)) &&
             (std::ranges::any_of(added, is_around) || std::ranges::count(rewired, named_) > 0);
    });
  }

 private:
  std::vector<Match> sites_at(NodeId root) const {
    if (graph_[root].outputs.empty() || graph_[root].output() == no_value) return {};
    std::vector<Match> matches = index_.match(graph_, root);
    std::erase_if(matches, [&](const Match& match) { return match.site.variant != hint_.variant; });
    return matches;
  }

  const Applied* find_edit(const std::function<bool(const Applied&)>& test) const {
    for (const std::span<const Applied> edits : edits_) {
      if (const auto found = std::ranges::find_if(edits, test); found != edits.end()) return &*found;
    }
    return nullptr;
  }

  const Applied* remover_of(NodeId id) const {
    return find_edit([&](const Applied& edit) { return std::ranges::count(edit.changes.removed, id) > 0; });
  }

  /// The nodes that took the place of one that the edit removed. Where it rebuilt every node of that operator, they
  /// pair up in their order.
  std::vector<NodeId> heirs_of(NodeId id, const Graph::Changes& changes) const {
    const auto alike = [&](std::vector<NodeId> nodes) {
      std::erase_if(nodes, [&](NodeId other) { return graph_[other].op_type != graph_[id].op_type; });
      return graph_.sorted(nodes);
    };
    if (const auto before = alike(changes.removed), after = alike(changes.added); before.size() == after.size())
      return {after.at(std::ranges::find(before, id) - before.begin())};
    std::vector<NodeId> heirs = changes.added;
    for (const auto& [from, to] : changes.replaced) heirs.push_back(graph_[to].producer);
    return heirs;
  }

  /// The named node. If that was never made, since the step that would have was needless, the root of that step.
  NodeId origin() const {
    std::string name = hint_.anchor.name();
    while (!graph_.find(name) && name.size() > hint_.anchor.tensor.size()) name.resize(name.rfind('/'));
    const auto value = graph_.find(name);
    return value ? graph_[*value].producer : no_node;
  }

  /// The origin or its heirs, and what rewrites have made of the anchor.
  std::set<NodeId> nodes_at_anchor() const {
    std::set<NodeId> nodes;
    for (std::vector pending{origin()}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (const Applied* edit = nodes.insert(id).second ? remover_of(id) : nullptr)
        std::ranges::copy(heirs_of(id, edit->changes), std::back_inserter(pending));
    }
    for (const NodeId id : graph_.sorted()) {
      for (const ValueId output : graph_[id].outputs) {
        if (output != no_value && anchors_.of(graph_[output].name).tensor == hint_.anchor.tensor) nodes.insert(id);
      }
    }
    return nodes;
  }

  const Hint& hint_;
  const Anchors& anchors_;
  const Graph& graph_;
  std::array<std::span<const Applied>, 2> edits_;
  RuleIndex index_;
  NodeId named_ = no_node;  ///< What computes, or once computed, the tensor of the hint's name.
};

bool has_body(const Graph& graph, const BodyPath& scope) {
  return std::ranges::count(bodies_in(graph), scope, &FoundBody::scope) > 0;
}

}  // namespace

FittedPlan fit_plan(const Plan& plan, const Replayer& replay) {
  if (plan.hints.empty()) return {};
  const Anchors anchors(replay.original().graph);
  Graph graph = replay.cleaned();
  Rewriter rewriter = replay.rewriter_for(graph);
  FittedPlan fitted;
  std::vector<std::string> needless;
  const auto pass_over = [&](const Hint& hint, bool is_needless) {
    needless.push_back(
        fmt::format("number {}, {} at '{}'", &hint - plan.hints.data() + 1, hint.rule->name, hint.anchor.tensor));
    if (is_needless) return;
    fail<InputError>("the plan does not fit this model: its rewrite {}, does not apply; search again without --plan",
                     needless.back());
  };
  for (auto first = plan.hints.begin(); first != plan.hints.end();) {
    const BodyPath& scope = first->scope;
    const auto end = std::find_if(first, plan.hints.end(), [&](const Hint& hint) { return hint.scope != scope; });
    // The edits of a body or a function are logged as one, in the graph around it.
    const std::span cleaning = scope.empty() ? replay.cleaning() : std::span<const Applied>{};
    edit_scope(rewriter, replay.simplifier(), scope, [&](Rewriter& inner) {
      for (; first != end; ++first) {
        const SiteFinder finder(*first, anchors, inner, cleaning);
        const std::optional<Step> step = finder.step();
        if (step && apply_move(inner, replay.simplifier(), {{*step}}) == Rewriter::Outcome::applied) {
          fitted.moves.push_back({{*step}, {}, scope});
        } else {
          pass_over(*first, !step && finder.is_needless());
        }
      }
      return true;
    });
    for (; first != end; ++first) pass_over(*first, has_body(replay.original().graph, scope));
  }
  if (!needless.empty()) {
    fitted.note = fmt::format("Of the plan's {} rewrites, the clean-ups or earlier rewrites made {} needless: {}.",
                              plan.hints.size(), needless.size(), fmt::join(needless, "; "));
  }
  return fitted;
}

}  // namespace equigraph
