// The guard that exporters put after attention's Softmax, for rows that are masked out whole.

#include "ops/numeric.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

/// `Where(IsNaN(p), 0, p) v`, with the guard on the product, which is the smaller where rows are longer than heads.
///
/// A row of a Softmax is NaN whole or not at all, so its first element speaks for it. Such a row gave `0 v`: zeros, but
/// NaN where `v` is not finite. It still does.
void match_guard(const Graph& graph, NodeId root, Sites& sites) {
  const Node* guard = graph[root].op ? graph.producer(graph[root].input(), "Where") : nullptr;
  if (!guard || graph.sole_reader(guard->output()) != root) return;
  const ValueId p = guard->inputs[2], v = graph[root].inputs[1];
  const Node *test = graph.producer(guard->input(), "IsNaN"), *softmax = graph.producer(p, "Softmax");
  if (!test || test->input() != p || !softmax || softmax->attributes.integer("axis") != graph[p].type.rank() - 1)
    return;
  if (uniform_value(graph[guard->inputs[1]]) != 0 || graph[guard->output()].type != graph[p].type) return;
  if (graph[p].type.rank() < 2 || graph[v].type.rank() < 2 || graph[p].type.dim(-1) == 0) return;
  sites.push_back({{root, graph[guard->output()].producer, graph[guard->input()].producer}, [=](Builder& b) {
                     const ValueId is_masked = b.op("IsNaN", {b.gather(p, -1, {0})});
                     const ValueId zeros = b.op("ReduceSum", {b.mul(v, b.filled(0, v))}, {{"axes", Ints{-2}}});
                     b.replace(b.graph()[root].output(), b.op("Where", {is_masked, zeros, b.op("MatMul", {p, v})}));
                   }});
}

void sample_guard(Sketch& s) {
  Ints dims = s.between(1, 3, s.between(2, 4));
  const ValueId p = s.op("Softmax", {s.data(dims)}, {{"axis", s.one_in(5) ? 0 : -1}});
  dims.end()[-2] = dims.back();
  dims.back() = s.between(1, 2);
  const ValueId guarded = s.op("Where", {s.op("IsNaN", {p}), s.filled(s.one_in(5) ? 1 : 0, p), p});
  s.output(s.op("MatMul", {guarded, s.data(dims)}));
}

}  // namespace

Rules attention_rules() {
  return {{"nan-guard-after-attention", Phase::tuned, Domain::reals, {"MatMul"}, match_guard, sample_guard}};
}

}  // namespace equigraph
