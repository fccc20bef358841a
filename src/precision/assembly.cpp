#include "precision/assembly.h"

#include <ranges>

#include "ops/op.h"
#include "rewrite/conditioning.h"
#include "search/scope.h"

namespace equigraph {
namespace {

bool is_same_layer(const std::optional<FloatLayer>& found, const FloatLayer& layer) {
  const auto is_same = [](const ConstantPtr& a, const ConstantPtr& b) { return a && b ? identical(*a, *b) : a == b; };
  return found && found->input == layer.input && found->result == layer.result && found->window == layer.window &&
         is_same(found->weight, layer.weight) && is_same(found->bias, layer.bias);
}

/// Whether the edits only reshape layers, so that each can still be lowered as the kind that it was.
bool keeps_layers(const Graph& graph, const Graph::Changes& changes) {
  int convolutions = 0, products = 0;
  // A convolution that only scales each channel is there for the layout.
  const auto is_linear = [&](NodeId id) {
    if (!graph[id].op || graph[id].op->kind != OpKind::linear) return false;
    const Type& weight = graph[graph[id].input(1)].type;
    return weight.rank() == 0 || product(weight.shape) != weight.dim(0);
  };
  const auto count_of = [&](NodeId id) -> int& {
    return has_trait(graph[id], Trait::filters) ? convolutions : products;
  };
  for (const NodeId id : changes.removed | std::views::filter(is_linear)) ++count_of(id);
  const int removed = convolutions + products;
  for (const NodeId id : changes.added | std::views::filter(is_linear)) {
    if (--count_of(id) < 0 || !graph[graph[id].input(1)].constant) return false;
  }
  return convolutions + products < removed;
}

/// Lowers the layers of one graph in order, and between them the nodes that their forms carry.
void lower_graph(Rewriter& rewriter, const BodyPath& scope, const std::vector<Lowering>& wanted, const Ranges& ranges,
                 LoweredModel& lowered) {
  const Graph& graph = rewriter.graph();
  const Graph unedited = scope.empty() ? Graph() : graph;
  std::map<NodeId, const Lowering*> by_node;
  const Form* chained = nullptr;
  for (const Lowering& each : wanted) {
    if (each.layer.scope != scope || !is_same_layer(layer_named(graph, each.layer.name, scope), each.layer)) continue;
    by_node[graph[*graph.find(each.layer.name)].producer] = &each;
    if (each.form->carries) chained = each.form;
  }
  std::set<NodeId> exact = nodes_before_steps(graph);
  for (const auto& [name, operand] : hidden_by_saturation(graph)) exact.insert(graph[*graph.find(name)].producer);
  for (const NodeId id : graph.sorted()) {
    if (!by_node.contains(id)) {
      if (chained && graph[id].alive && !exact.contains(id) && chained->carries(graph, graph[id]))
        rewriter.apply(carrying_step, {{id}, [&](Builder& b) { chained->carry(b, id, scope, ranges); }});
      continue;
    }
    const Lowering& lowering = *by_node[id];
    const Site site{{id}, [&](Builder& b) {
                      b.replace(*graph.find(lowering.layer.result), lowering.recipe(b, graph[id].input()));
                    }};
    if (rewriter.apply(lowering.form->rule, site) != Rewriter::Outcome::applied) continue;
    const BodyEdit edit = body_edit(lowering.form->rule, scope, unedited, graph, rewriter.log().back().changes);
    lowered.lowerings.push_back(lowering);
    lowered.lowerings.back().nodes = edit.after;
    if (!scope.empty()) lowered.rewritten.body_edits.push_back(edit);
  }
}

}  // namespace

Assembler::Assembler(const Replayer& replay, std::vector<Move> moves, bool are_settled)
    : replay_(replay), moves_(std::move(moves)) {
  const RewrittenModel firm = replay_(moves_, [&](Rewriter& rewriter, const Move& move) {
    if (are_settled || move.is_portable()) return true;
    const Rewriter::Mark start = rewriter.mark();
    const bool keeps = apply_move(rewriter, replay_.simplifier(), move) == Rewriter::Outcome::applied &&
                       keeps_layers(rewriter.graph(), rewriter.graph().changes_since(start.checkpoint));
    rewriter.rollback(start);
    return keeps;
  });
  base_ = firm.model;
  if (are_settled || firm.moves.size() == moves_.size()) return;
  const auto is_firm = [&](const Move& move) {
    return move.is_portable() || std::ranges::count(firm.moves, move.steps, &Move::steps) > 0;
  };
  // The error is also measured in front of a saturating operator, which must therefore stay as it is.
  std::set<std::string> watched;
  for (const auto& [name, operand] : hidden_by_saturation(base_.graph)) watched.insert(name);
  std::vector<Move> kept;
  replay_(moves_, [&](Rewriter& rewriter, const Move& move) {
    const Graph& graph = rewriter.graph();
    const Rewriter::Mark start = rewriter.mark();
    if (apply_move(rewriter, replay_.simplifier(), move) != Rewriter::Outcome::applied) return false;
    const std::vector<NodeId> nodes = graph.changes_since(start.checkpoint).removed;
    rewriter.rollback(start);
    std::set<std::string> names;
    for (const NodeId id : is_firm(move) ? std::vector<NodeId>{} : nodes) {
      if (!graph[id].outputs.empty() && graph[id].output() != no_value)
        names.insert(scoped_name(move.scope, graph[graph[id].output()].name));
    }
    if (std::ranges::any_of(names, [&](const std::string& name) { return watched.contains(name); })) return false;
    removed_.push_back(std::move(names));
    kept.push_back(move);
    return true;
  });
  moves_ = std::move(kept);
}

bool Assembler::rewrites(std::size_t move, const FloatLayer& layer) const {
  return move < removed_.size() && (removed_[move].contains(scoped_name(layer.scope, layer.name)) ||
                                    removed_[move].contains(scoped_name(layer.scope, layer.result)));
}

std::vector<Micros> Assembler::stakes(std::span<const FloatLayer> layers) const {
  std::vector<Micros> stakes(layers.size());
  for (std::size_t move = 0; move < moves_.size(); ++move) {
    const auto count = std::ranges::count_if(layers, [&](const FloatLayer& layer) { return rewrites(move, layer); });
    for (std::size_t i = 0; i < layers.size() && count > 0; ++i) {
      if (rewrites(move, layers[i])) stakes[i] += std::max(moves_[move].gain, Micros{}) / count;
    }
  }
  return stakes;
}

LoweredModel Assembler::operator()(const std::vector<Lowering>& lowerings, const Ranges& ranges) const {
  std::vector<Move> kept;
  for (std::size_t move = 0; move < moves_.size(); ++move) {
    if (std::ranges::none_of(lowerings, [&](const Lowering& each) { return rewrites(move, each.layer); }))
      kept.push_back(moves_[move]);
  }
  LoweredModel lowered{replay_(kept)};
  std::set<BodyPath> scopes;
  for (const Lowering& each : lowerings) scopes.insert(each.layer.scope);
  const Rules no_rules;  // The model is finished, and a clean-up would take it apart again.
  Rewriter rewriter = replay_.rewriter_for(lowered.rewritten.model.graph);
  for (const BodyPath& scope : scopes) {
    edit_scope(rewriter, Simplifier(no_rules), scope,
               [&](Rewriter& inner) { return lower_graph(inner, scope, lowerings, ranges, lowered), true; });
  }
  lowered.rewritten.log.insert(lowered.rewritten.log.end(), rewriter.log().begin(), rewriter.log().end());
  return lowered;
}

}  // namespace equigraph
