// Taking out of a loop what need not be done on every pass.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/rules/families.h"
#include "rewrite/rules/recurrent/loop.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

void redirect_in_body(Loop& loop, ValueId from, ValueId to) {
  for (const Use use : std::vector(loop.body[from].uses)) loop.body.redirect(use, to);
  for (Loop::State& state : loop.states) state.after.value = state.after.value == from ? to : state.after.value;
  for (Loop::Sequence& each : loop.stacked) each.each.value = each.each.value == from ? to : each.each.value;
}

void capture_states(Builder& b, NodeId id) {
  Loop loop(b.graph(), id);
  std::vector<Loop::State> changing;
  for (const Loop::State& state : loop.states) {
    if (loop.is_unchanging(state)) {
      loop.captured[state.before.value] = state.first;
      replace_retyped(b, state.last, state.first);
    } else {
      changing.push_back(state);
    }
  }
  loop.states = std::move(changing);
  loop.write(b);
}

void match_unchanging_states(const Graph& graph, NodeId root, Sites& sites) {
  const Loop loop(graph, root);
  if (std::ranges::any_of(loop.states, [&](const Loop::State& state) { return loop.is_unchanging(state); }))
    sites.push_back({{root}, [=](Builder& b) { capture_states(b, root); }});
}

/// What a node of the body multiplies by a matrix of weights, side by side. Nothing if it does something else.
std::vector<ValueId> projected_parts(Loop& loop, const Node& node) {
  if (!node.is("MatMul") && !node.is("Gemm")) return {};
  const ConstantPtr weight = loop.constant(node.input(1));
  if (!weight || weight->type.rank() != 2) return {};
  if (node.is("Gemm")) {
    const ConstantPtr bias = node.input(2) == no_value ? nullptr : loop.constant(node.input(2));
    const Attributes& stated = node.attributes;
    if (stated.integer("transA") != 0 || stated.real("alpha") != 1 || stated.real("beta") != 1 ||
        (node.input(2) != no_value && (!bias || bias->type.rank() > 1)))
      return {};
  }
  const Node* join = loop.producer(node.input());
  const bool is_joined = join && join->is("Concat") && join->inputs.size() == 2 &&
                         join->attributes.integer("axis") == loop.body[node.input()].type.rank() - 1;
  return is_joined ? join->inputs : std::vector{node.input()};
}

/// The sequence of whose places a value of the body is the rows, if there is one.
std::optional<Loop::Sequence> rows_of(Loop& loop, ValueId inner) {
  const auto sequence = loop.sequence_of(inner);
  return sequence && sequence->axis < loop.graph[sequence->whole].type.rank() - 1 ? sequence : std::nullopt;
}

/// `part` is the one that comes from a sequence. The product of another stays in the body.
void hoist_product(Builder& b, NodeId id, NodeId product, std::size_t part) {
  Loop loop(b.graph(), id);
  const Node& node = loop.body[product];
  const std::vector<ValueId> parts = projected_parts(loop, node);
  const ValueId rows = parts.at(part);
  Loop::Sequence sequence = rows_of(loop, rows).value();
  ValueId weight = b.constant(loop.constant(node.input(1))), result = node.output();
  if (node.is("Gemm") && node.attributes.integer("transB") != 0) weight = b.transpose(weight, {1, 0});
  // The body may not know how wide a state is.
  const Dim depth = b.type(weight).dim(0), own = parts.size() == 1 ? depth : b.shape(sequence.whole).back();
  Ints widths(parts.size(), (depth - own).size());
  widths[part] = own.size();
  const std::vector<ValueId> weights = b.split(weight, 0, widths);
  ValueId whole = b.op("MatMul", {sequence.whole, weights[part]});
  if (node.input(2) != no_value) whole = b.add(whole, b.constant(loop.constant(node.input(2))));
  if (const NodeId next = loop.body.sole_reader(result); next != no_node && loop.body[next].is("Add")) {
    const Node& sum = loop.body[next];
    const ConstantPtr bias = loop.constant(sum.input(sum.input() == result ? 1 : 0));
    if (bias && bias->type.rank() <= 1 && loop.body[sum.output()].type == loop.body[result].type) {
      whole = b.add(whole, b.constant(bias));
      result = sum.output();
    }
  }
  const Value& former = loop.body[result];
  Type type = loop.body[rows].type;
  type.shape.back() = former.type.dim(-1);
  const ValueId place = loop.body.add_value({former.name + "/place", type});
  ValueId sum = place;
  if (parts.size() > 1) {
    Builder inner(loop.body, former.name);
    const ValueId rest = loop.capture(weights[1 - part], former.name + "/weight");
    sum = inner.add(place, inner.op("MatMul", {parts[1 - part], rest}));
  }
  redirect_in_body(loop, result, sum);
  if (loop.is_scan) {
    if (loop.body[sequence.each.value].uses.size() == 1 && sequence.each.value == node.input())
      std::erase_if(loop.scanned, [&](const Loop::Sequence& each) { return each.each.value == sequence.each.value; });
    loop.scanned.push_back({whole, {loop.body[place].name, place}, sequence.axis, sequence.direction});
  } else {
    Node pick = *loop.producer(rows);
    pick.inputs[0] = loop.capture(whole, former.name + "/all");
    pick.outputs = {place};
    loop.body.add_node(std::move(pick));
  }
  loop.write(b);
}

void match_input_product(const Graph& graph, NodeId root, Sites& sites) {
  Loop loop(graph, root);
  for (const NodeId id : loop.body.sorted()) {
    const std::vector<ValueId> parts = projected_parts(loop, loop.body[id]);
    for (std::size_t part = 0; part < parts.size(); ++part) {
      const auto sequence = rows_of(loop, parts[part]);
      if (sequence && (parts.size() == 1 || graph[sequence->whole].type.dim(-1).is_static()))
        return sites.push_back({{root}, [=](Builder& b) { hoist_product(b, root, id, part); }});
    }
  }
}

void sample_projection(Sketch& s) {
  const std::int64_t axis = s.pick({0, 0, 1, 2}), width = s.between(1, 3);
  const Ints dims = s.between(1, 3, 3);
  const std::int64_t rows = dims[axis == 0 ? 1 : 0], depth = dims[axis == 2 ? 1 : 2];
  sample_loop(
      s, s.data(dims), axis, {s.data({rows, width})}, [&](Sketch& body, ValueId x, std::vector<ValueId>& states) {
        const ValueId joined =
            body.one_in(2) ? x : body.concat(permuted(std::vector{x, states[0]}, body.permutation(2)), 1);
        const std::int64_t all = body.type(joined).dim(1).size();
        const ValueId bias = body.weight(body.one_in(4) ? Ints{rows, width} : Ints{width});
        const ValueId y = body.one_in(2) ? body.add(bias, body.op("MatMul", {joined, body.weight({all, width})}))
                                         : body.op("Gemm", {joined, body.weight({width, all}), bias},
                                                   {{"transB", 1}, {"alpha", body.pick({1.0F, 1.0F, 2.0F})}});
        states[0] = body.op("Max", {body.mul(states[0], y), depth == width ? x : y});
      });
}

void sample_unchanging_state(Sketch& s) {
  const Ints dims = s.between(1, 3, 2);
  const std::vector first{s.data({dims[1]}), s.one_in(2) ? s.data({dims[1]}) : s.weight({dims[1]})};
  sample_loop(s, s.data(dims), 0, first, [](Sketch& body, ValueId x, std::vector<ValueId>& states) {
    const std::size_t changed = body.one_in(2) ? 1 : 0;
    const ValueId old = states[changed];
    states[changed] = body.add(body.mul(states[0], states[1]), x);
    if (body.one_in(4)) states[1 - changed] = old;
  });
}

}  // namespace

Rules hoist_from_loop_rules() {
  return {
      make_rule("capture-unchanging-states", Phase::cleanup, Domain::any, {"Loop", "Scan"}, match_unchanging_states,
                sample_unchanging_state,
                "Lets a loop read from outside the states that it never changes, so that they are not copied and its "
                "weights can be folded and packed."),
      make_rule("hoist-product-from-loop", Phase::cleanup, Domain::reals, {"Loop", "Scan"}, match_input_product,
                sample_projection,
                "Multiplies a whole sequence by a weight before the loop over it, so that one large product replaces "
                "many small ones."),
  };
}

}  // namespace equigraph
