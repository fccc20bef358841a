#include "search/replayer.h"

#include <algorithm>

#include "onnx/functions.h"
#include "search/scope.h"

namespace equigraph {
namespace {

const std::string function_step = "simplify-function";

}  // namespace

BodyEdit body_edit(std::string rule, const BodyPath& scope, const Graph& unedited, const Graph& edited,
                   const Graph::Changes& changes) {
  BodyEdit edit{std::move(rule)};
  const std::vector<NodeId> former = unedited.sorted();
  const auto name_in = [&](const Graph& graph, NodeId id, std::vector<std::string>& names) {
    if (!graph[id].outputs.empty() && graph[id].output() != no_value)
      names.push_back(scoped_name(scope, graph[graph[id].output()].name));
  };
  for (const NodeId id : changes.removed) {
    if (std::ranges::count(former, id) > 0) name_in(unedited, id, edit.before);
  }
  for (const NodeId id : changes.added) name_in(edited, id, edit.after);
  return edit;
}

Replayer::Replayer(Model original, const Rules& rules, std::int64_t weight_limit, std::set<std::string> left_out)
    : rules_(&rules),
      simplifier_(rules),
      weight_limit_(weight_limit),
      left_out_(std::move(left_out)),
      original_(std::move(original)),
      cleaned_{original_} {
  cleaned_.model.shares_axis_names = !left_out_.contains(axis_sharing_step);
  if (!left_out_.contains(function_step)) shrink_functions();
  Rewriter rewriter = rewriter_for(cleaned_.model.graph);
  simplifier_.clean(rewriter);
  cleaned_.log.insert(cleaned_.log.end(), rewriter.log().begin(), rewriter.log().end());
}

void Replayer::shrink_functions() {
  std::int64_t room = 32 << 10;  // Of the file's slack, which the limit on the weights leaves unused.
  edit_functions(cleaned_.model, [&](Graph& body) {
    const std::int64_t before = body.weight_bytes();
    const std::set<std::string> names = simplifier_.shrink(body, room, left_out_);
    room -= std::max<std::int64_t>(body.weight_bytes() - before, 0);
    if (!names.empty()) cleaned_.log.push_back({function_step, {}, names});
    return !names.empty();
  });
}

Replayer Replayer::without(std::set<std::string> names) const {
  names.insert(left_out_.begin(), left_out_.end());
  return {original_, *rules_, weight_limit_, std::move(names)};
}

// Our own arithmetic folds constants, and its functions may round otherwise than the runtime's.
bool Replayer::may_change_rounding(const std::string& name) const {
  const auto rule = std::ranges::find(*rules_, name, &Rule::name);
  if (rule != rules_->end()) return rule->domain == Domain::reals;
  return name == "fold-constants";
}

Rewriter Replayer::rewriter_for(Graph& graph) const {
  Rewriter rewriter(graph, weight_limit_);
  rewriter.forbid(left_out_);
  return rewriter;
}

RewrittenModel Replayer::operator()(const std::vector<Move>& moves,
                                    const std::function<bool(Rewriter&, const Move&)>& admits) const {
  RewrittenModel rewritten = cleaned_;
  Rewriter rewriter = rewriter_for(rewritten.model.graph);
  for (auto first = moves.begin(); first != moves.end();) {
    const BodyPath& scope = first->scope;
    const auto end = std::find_if(first, moves.end(), [&](const Move& move) { return move.scope != scope; });
    std::vector<Move> fitted;
    const bool is_edited = edit_scope(rewriter, simplifier_, scope, [&](Rewriter& inner) {
      const Graph unedited = scope.empty() ? Graph() : inner.graph();
      for (const Move& move : std::span(first, end)) {
        const Graph::Checkpoint before = inner.graph().checkpoint();
        const std::size_t start = rewritten.log.size() + rewriter.log().size();
        if (admits && !admits(inner, move)) continue;
        if (apply_move(inner, simplifier_, move) != Rewriter::Outcome::applied) continue;
        fitted.push_back(move);
        if (scope.empty()) {
          rewritten.starts.push_back(start);
        } else {
          rewritten.body_edits.push_back(
              body_edit(move.rule()->name, scope, unedited, inner.graph(), inner.graph().changes_since(before)));
        }
      }
      return !fitted.empty();
    });
    if (is_edited) rewritten.moves.insert(rewritten.moves.end(), fitted.begin(), fitted.end());
    first = end;
  }
  simplifier_.finish(rewriter);
  rewritten.log.insert(rewritten.log.end(), rewriter.log().begin(), rewriter.log().end());
  return rewritten;
}

}  // namespace equigraph
