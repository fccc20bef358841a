#include "rewrite/text/choices.h"

#include <algorithm>

#include "rewrite/regions/layers.h"

namespace equigraph {
namespace {

/// A longer list of operands is left alone, so that matching it cannot take all the stack.
constexpr std::size_t most_repeats = 1024;

/// Walks the syntax and the graph together, with backtracking.
class ChoiceFinder {
 public:
  ChoiceFinder(const Graph& graph, Choices given) : graph_(graph), choices_(std::move(given)) {}

  std::set<Choices> find(const Syntax& result, ValueId value) && {
    const Goal first{{&result}, value, nullptr};
    solve(&first);
    return std::move(found_);
  }

 private:
  /// The goals that are left form a list on the stack.
  struct Goal {
    Located at;
    ValueId value;
    const Goal* next;
  };

  /// Goes on with a choice made, unless it was made otherwise before.
  template <class Then>
  void with(std::string_view choice, std::size_t number, const Then& then) {
    const auto [entry, is_new] = choices_.emplace(choice, number);
    if (entry->second == number) then();
    if (is_new) choices_.erase(entry);
  }

  void solve(const Goal* goal) {
    if (!goal) return void(found_.insert(choices_));
    const Located at = goal->at.resolved();
    const Syntax& syntax = *at.syntax;
    if (syntax.kind == Syntax::Kind::named_pattern) {
      for (std::size_t i = 0; i < syntax.pattern->alternatives.size(); ++i) {
        const Goal body{{&syntax.pattern->alternatives[i].body, &at}, goal->value, goal->next};
        with(syntax.pattern->name, i, [&] { solve(&body); });
      }
    } else if (syntax.kind == Syntax::Kind::call) {
      solve_call(at, *goal);
    } else if (syntax.kind == Syntax::Kind::variable || graph_[goal->value].constant) {
      solve(goal->next);
    }
  }

  void solve_call(const Located& at, const Goal& goal) {
    const Syntax& syntax = *at.syntax;
    const NodeId id = graph_[goal.value].producer;
    for (std::size_t member = 0; member < syntax.ops.size(); ++member) {
      const Op& op = *syntax.ops[member];
      const auto then = [&](const auto& next) { syntax.name.empty() ? next() : with(syntax.name, member, next); };
      // Arithmetic whose optional operand is left out is not there.
      for (std::size_t slot = 0; op.min_inputs == 2 && op.kind == OpKind::elementwise && slot < 2; ++slot) {
        if (syntax.operands.size() != 2 || !at.operand(slot).resolved().syntax->is_optional) continue;
        const Goal other{at.operand(1 - slot), goal.value, goal.next};
        then([&] { with(at.operand(slot).resolved().syntax->name, 1, [&] { solve(&other); }); });
      }
      if (syntax.by_shape ? !is_reshape(graph_, id) : id == no_node || graph_[id].op != &op) continue;
      const auto inputs = std::span(graph_[id].inputs).first(syntax.by_shape ? 1 : graph_[id].inputs.size());
      if (inputs.size() > most_repeats) continue;
      then([&] {
        solve_operands(at, 0, inputs, goal.next);
        if (op.commutes && inputs.size() == 2) solve_operands(at, 0, std::array{inputs[1], inputs[0]}, goal.next);
      });
    }
  }

  /// Shares out `inputs` among the call's operands from number `slot` on.
  void solve_operands(const Located& call, std::size_t slot, std::span<const ValueId> inputs, const Goal* next) {
    if (slot == call.syntax->operands.size()) return inputs.empty() ? solve(next) : void();
    const Located operand = call.operand(slot);
    const Syntax& meant = *operand.resolved().syntax;
    const auto take = [&](std::size_t count) {
      std::vector<Goal> goals(meant.kind == Syntax::Kind::variable ? 0 : count);
      for (std::size_t i = 0; i < goals.size(); ++i) goals[i] = {operand, inputs[i], i == 0 ? next : &goals[i - 1]};
      solve_operands(call, slot + 1, inputs.subspan(count), goals.empty() ? next : &goals.back());
    };
    if (const std::string& repetition = operand.syntax->repetition; !repetition.empty()) {
      const bool is_last = slot + 1 == call.syntax->operands.size();
      for (std::size_t count = is_last ? inputs.size() : 0; count <= inputs.size(); ++count)
        with(repetition, count, [&] { take(count); });
    } else if (meant.is_optional) {
      with(meant.name, inputs.empty() ? 1 : 0, [&] { take(inputs.empty() ? 0 : 1); });
    } else {
      // A Split that is written whole stands for all its parts.
      const bool is_whole_split = meant.ops.size() == 1 && meant.ops[0]->name == "Split" && !meant.part;
      const std::size_t count = !is_whole_split || meant.takes_each_part ? 1 : meant.parts > 0 ? meant.parts : 2;
      if (count <= inputs.size()) take(count);
    }
  }

  const Graph& graph_;
  Choices choices_;
  std::set<Choices> found_;
};

}  // namespace

std::set<Choices> choices_at(const Graph& graph, const RuleText& text, std::size_t clause, NodeId node, NodeId root) {
  const Syntax& result = text.clauses[clause].left[0];
  Choices given{{clause_choice, clause}};
  // A repeated result stands once for each part of the Split at the root.
  if (!result.repetition.empty()) given[result.repetition] = graph[root].outputs.size();
  if (graph[root].outputs.size() > most_repeats) return {};
  return ChoiceFinder(graph, std::move(given)).find(result, graph[node].output());
}

}  // namespace equigraph
