// A loop whose body is the cell of an RNN, a GRU or an LSTM, as that operator.
//
// Exporters spell the linear part of a cell in many ways: one product or several, on joined operands or apart, with the
// gates in any order. So each gate is first worked out as an affine map, and only the rest is matched by its shape.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/axes.h"
#include "rewrite/rules/families.h"
#include "rewrite/rules/recurrent/loop.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

/// A matrix of the body as a bias plus products of other matrices with weights.
struct AffineMap {
  std::int64_t width;
  std::map<ValueId, ValueId>
      weights{};  ///< From a value of the body to a constant, which is `no_value` for the identity.
  ValueId bias = no_value;
};

/// A cell in the terms of ONNX's operator.
struct RecurrentCell {
  std::string op;
  std::vector<Loop::State> states;
  Attributes attributes{};
  std::optional<Loop::Sequence> input{};
  /// Gate after gate: the weights of the input and of the state, and their biases.
  std::array<std::vector<ValueId>, 4> parameters{};
};

/// Its methods throw `IllFormed` where the body is not as they expect. It makes only constants.
class CellReader {
 public:
  CellReader(Loop& loop, Builder& b) : loop_(loop), b_(b) {}

  RecurrentCell read() {
    for (const Loop::State& hidden : loop_.states) {
      for (const auto reader : {&CellReader::read_plain, &CellReader::read_gated, &CellReader::read_memory}) try {
          cell_ = {.states = {hidden}};
          (this->*reader)(hidden.before.value, hidden.after.value);
          return cell_;
        } catch (const IllFormed&) {
          continue;
        }
    }
    throw IllFormed("the body is no cell");
  }

 private:
  using Pair = std::pair<ValueId, ValueId>;

  /// The operand of an activation, or `no_value`.
  ValueId before(ValueId value, std::string_view activation) const {
    const Node* node = loop_.producer(value);
    return node && node->is(activation) ? node->input() : no_value;
  }
  /// The operands of a node, in each order that is the same.
  std::vector<Pair> operands(ValueId value, std::string_view op) const {
    const Node* node = loop_.producer(value);
    if (!node || !node->is(op)) return {};
    const ValueId first = loop_.source(node->input(0)), second = loop_.source(node->input(1));
    return node->op->commutes ? std::vector<Pair>{{first, second}, {second, first}}
                              : std::vector<Pair>{{first, second}};
  }
  /// What `known` is multiplied by in a product, or `no_value`.
  ValueId cofactor(ValueId product, ValueId known) const {
    for (const auto& [first, second] : operands(product, "Mul")) {
      if (first == known) return second;
    }
    return no_value;
  }
  bool is_complement(ValueId value, ValueId of) {
    return std::ranges::any_of(operands(value, "Sub"), [&](const Pair& pair) {
      const ConstantPtr one = loop_.constant(pair.first);
      return pair.second == of && one && product(one->type.shape) == 1 && one->type.rank() <= 2 &&
             uniform_value({"", one->type, one}) == 1;
    });
  }

  static AffineMap mapped(AffineMap map, std::int64_t width, const std::function<ValueId(ValueId)>& change) {
    for (auto& [source, weight] : map.weights) {
      require(weight != no_value, "a value enters a gate without a weight");
      weight = change(weight);
    }
    return {width, map.weights, map.bias == no_value ? no_value : change(map.bias)};
  }
  AffineMap negated(const AffineMap& map) {
    return mapped(map, map.width, [&](ValueId each) { return b_.op("Neg", {each}); });
  }
  AffineMap sum(AffineMap map, const AffineMap& other) {
    require(map.width == other.width, "a gate broadcasts");
    for (const auto& [source, weight] : other.weights) {
      const auto [own, is_new] = map.weights.emplace(source, weight);
      require(is_new || (own->second != no_value && weight != no_value), "a value enters a gate without a weight");
      if (!is_new) own->second = b_.add(own->second, weight);
    }
    map.bias = b_.add(map.bias, other.bias);
    return map;
  }
  AffineMap plus_bias(const AffineMap& map, const ConstantPtr& bias) {
    require(bias && bias->type.rank() <= 2 && (bias->type.rank() < 2 || bias->type.dim(0) == 1), "this is no bias");
    const ValueId row = b_.op("Expand", {b_.constant(bias)}, {{"shape", Ints{1, map.width}}});
    return sum(map, {b_.type(row).dim(1).size(), {}, row});
  }
  AffineMap times(ValueId value, ValueId matrix) {
    const std::int64_t width = b_.type(matrix).dim(1).size();
    AffineMap result{width};
    if (const Node* join = loop_.producer(value); join && join->is("Concat") && join->attributes.integer("axis") == 1) {
      std::int64_t row = 0;
      for (const ValueId part : join->inputs) {
        const std::int64_t start = std::exchange(row, row + affine(part).width);
        result = sum(result, times(part, b_.slice(matrix, 0, start, row)));
      }
      return result;
    }
    const AffineMap& map = affine(value);
    for (const auto& [source, weight] : map.weights)
      result.weights[source] = weight == no_value ? matrix : b_.op("MatMul", {weight, matrix});
    if (map.bias != no_value) result.bias = b_.op("MatMul", {map.bias, matrix});
    return result;
  }

  const AffineMap& affine(ValueId value) {
    require(value != no_value, "a gate has another activation");
    value = loop_.source(value);
    if (!maps_.contains(value)) maps_.emplace(value, work_out(value));
    return maps_.at(value);
  }

  AffineMap work_out(ValueId value) {
    const Node* node = loop_.producer(value);
    require(loop_.body[value].type.rank() == 2, "a cell works on matrices");
    if (node && (node->is("Add") || node->is("Sum"))) {
      std::optional<AffineMap> total;
      for (const ValueId term : node->inputs) {
        if (!loop_.constant(term)) total = total ? sum(*total, affine(term)) : affine(term);
      }
      require(total.has_value(), "a gate is constant");
      for (const ValueId term : node->inputs) {
        if (const ConstantPtr bias = loop_.constant(term)) total = plus_bias(*total, bias);
      }
      return *total;
    }
    if (node && (node->is("MatMul") || node->is("Gemm"))) {
      const ConstantPtr weight = loop_.constant(node->input(1));
      const Attributes& stated = node->attributes;
      require(weight && weight->type.rank() == 2 &&
                  (node->is("MatMul") ||
                   (stated.integer("transA") == 0 && stated.real("alpha") == 1 && stated.real("beta") == 1)),
              "this product is no layer");
      const bool is_flipped = node->is("Gemm") && stated.integer("transB") != 0;
      const AffineMap map =
          times(node->input(), b_.transpose(b_.constant(weight), is_flipped ? Ints{1, 0} : Ints{0, 1}));
      return node->input(2) == no_value ? map : plus_bias(map, loop_.constant(node->input(2)));
    }
    if (node && (node->is("Split") || node->is("Slice"))) {
      const auto part =
          selection_of(loop_.body, *node, std::ranges::find(node->outputs, value) - node->outputs.begin());
      require(part && part->axis == 1, "this is no gate");
      return mapped(affine(node->input()), std::ssize(part->indices),
                    [&](ValueId each) { return b_.gather(each, 1, part->indices); });
    }
    Dim width = loop_.body[value].type.dim(1);
    for (const Loop::State& state : loop_.states) {  // The body may not know what the graph around it does.
      const Type& first = loop_.graph[state.first].type;
      if (state.before.value == value && first.rank() == 2) width = first.dim(1);
    }
    require(width.is_static(), "a width is dynamic");
    return {width.size(), {{value, no_value}}};
  }

  /// Appends a gate that reads the input and `state`, with a further bias on the side of the state.
  void add_gate(AffineMap map, ValueId state, ValueId state_bias = no_value) {
    require(map.width == affine(cell_.states[0].before.value).width && map.weights.size() == 2 &&
                map.weights.contains(state),
            "a gate must read the input and the state");
    const ValueId of_state = map.weights.extract(state).mapped();
    const auto [x, of_input] = *map.weights.begin();
    const auto input = loop_.sequence_of(x);
    require(of_state != no_value && of_input != no_value && input && input->direction == 0 && input->axis < 2 &&
                (!cell_.input || (cell_.input->whole == input->whole && cell_.input->axis == input->axis)),
            "the gates must read one sequence, forward");
    cell_.input = input;
    const auto or_zeros = [&](ValueId bias) {
      return bias == no_value ? b_.filled(0, of_input, {1, map.width}) : bias;
    };
    const std::array parts{of_input, of_state, or_zeros(map.bias), or_zeros(state_bias)};
    for (std::size_t i = 0; i < parts.size(); ++i) cell_.parameters.at(i).push_back(parts.at(i));
  }

  void read_plain(ValueId h, ValueId next) {
    cell_.op = "RNN";
    add_gate(affine(before(next, "Tanh")), h);
  }

  void read_memory(ValueId h, ValueId next) {
    cell_.op = "LSTM";
    for (const Loop::State& memory : loop_.states) {
      for (const auto& [shown, squashed] : operands(next, "Mul")) {
        const ValueId remembered = before(squashed, "Tanh");
        if (remembered == no_value || loop_.source(remembered) != loop_.source(memory.after.value)) continue;
        for (const auto& [old, fresh] : operands(remembered, "Add")) {
          const ValueId kept = cofactor(old, memory.before.value);
          for (const auto& [let_in, candidate] : operands(fresh, "Mul")) {
            if (kept == no_value || before(candidate, "Tanh") == no_value) continue;
            for (const ValueId gate : {let_in, shown, kept}) add_gate(affine(before(gate, "Sigmoid")), h);
            add_gate(affine(before(candidate, "Tanh")), h);
            return cell_.states.push_back(memory);
          }
        }
      }
    }
    throw IllFormed("this is no LSTM");
  }

  /// The sum before the gate that keeps `h`, and the candidate that takes the rest.
  std::pair<AffineMap, ValueId> blend_of(ValueId h, ValueId next) {
    const auto gate = [&](ValueId value) { return affine(before(value, "Sigmoid")); };
    for (const auto& [first, second] : operands(next, "Add")) {
      const ValueId kept = cofactor(first, h);
      for (const auto& [share, other] : operands(second, "Mul")) {
        if (kept != no_value && is_complement(share, kept)) return {gate(kept), other};
        if (kept != no_value && is_complement(kept, share)) return {negated(gate(share)), other};
        for (const auto& [to, from] : operands(other, "Sub")) {  // first + share (to - first)
          if (from == first && to == h) return {gate(share), first};
          if (from == first && first == h) return {negated(gate(share)), to};
        }
      }
    }
    throw IllFormed("this is no blend");
  }

  void read_gated(ValueId h, ValueId next) {
    cell_.op = "GRU";
    const auto [update, candidate] = blend_of(h, next);
    add_gate(update, h);
    AffineMap inner = affine(before(candidate, "Tanh"));
    for (const auto [source, weight] : std::map(inner.weights)) {
      for (const auto& [reset, carried] : operands(source, "Mul")) {
        if (before(reset, "Sigmoid") == no_value) continue;
        add_gate(affine(before(reset, "Sigmoid")), h);
        cell_.attributes["linear_before_reset"] = weight == no_value ? 1 : 0;
        require(weight == no_value || carried == h, "the reset gate is not on the state");
        if (weight != no_value) return add_gate(inner, source);
        const AffineMap& own = affine(carried);
        require(own.width == inner.width && own.weights.size() == 1 && own.weights.contains(h),
                "the reset gate is not on the state");
        inner.weights[source] = own.weights.at(h);
        return add_gate(inner, source, own.bias);
      }
    }
    throw IllFormed("there is no reset gate");
  }

  Loop& loop_;
  Builder& b_;
  std::map<ValueId, AffineMap> maps_;
  RecurrentCell cell_;
};

/// The layer, in an If that passes the states on where there is no step or no row. Runtimes get those wrong, or abort.
std::vector<ValueId> guarded_layer(Builder& b, const RecurrentCell& cell, const std::vector<ValueId>& operands) {
  if (is_static(b.shape(operands[0]))) return b.multi(cell.op, operands, cell.attributes);
  Node guard{.op_type = "If",
             .inputs = {b.op("Less", {fixed_extent(b, 0).value,
                                      b.mul(extent_of(b, operands[0], 0).value, extent_of(b, operands[0], 1).value)})}};
  for (const bool runs : {true, false}) {
    Graph branch(b.graph().opset());
    Builder inner(branch, b.graph()[operands[0]].name + (runs ? "/layer" : "/empty"));
    std::vector<ValueId> read;
    for (std::size_t slot = 0; slot < operands.size(); ++slot) {
      const Value& operand = b.graph()[operands[slot]];
      if (runs) {
        guard.captures.push_back(fmt::format("{}/operand{}", b.graph()[operands[0]].name, slot));
        guard.inputs.push_back(operands[slot]);
      }
      read.push_back(branch.add_value({guard.captures[slot], operand.type}));
      branch.add_capture({guard.captures[slot], read.back()});
    }
    std::vector<ValueId> results(read.begin() + 4, read.end());
    if (runs) {
      results = inner.multi(cell.op, read, cell.attributes);
      for (const ValueId result : results) {
        Value output = branch[result];
        if (Dim& rows = output.type.shape.end()[-2]; result == results[0] && !rows.is_static())
          rows = Dim::unknown(rows.sample());
        guard.outputs.push_back(b.editable().add_value(std::move(output)));
      }
    } else {
      // A Loop that makes no pass gives 0 for each dynamic extent of what it stacks.
      const Dim& rows = inner.type(read[0]).dim(1);
      const std::vector extents{extent_of(inner, read[0], 0), fixed_extent(inner, 1),
                                fixed_extent(inner, rows.is_static() ? rows.size() : 0), extent_of(inner, read[2], 2)};
      results.insert(results.begin(), expanded(inner, inner.filled(0, read[0]), extents));
    }
    for (const ValueId result : results)
      inner.output(branch[result].producer == no_node ? inner.op("Identity", {result}) : result);
    guard.attributes[runs ? "then_branch" : "else_branch"] = std::make_shared<const Graph>(std::move(branch));
  }
  return b.graph()[b.editable().add_node(std::move(guard))].outputs;
}

void write_layer(Builder& b, NodeId id) {
  Loop loop(b.graph(), id);
  RecurrentCell cell = CellReader(loop, b).read();
  const Ints swap{1, 0, 2};
  const Loop::Sequence input = cell.input.value();
  require(loop.scanned.size() <= 1 && b.type(input.whole).rank() == 3 &&
              std::ranges::all_of(loop.body.sorted(), [&](NodeId each) { return is_pure(loop.body[each]); }),
          "the loop does more");
  ValueId x = input.axis == 0 ? input.whole : b.transpose(input.whole, swap);
  // The loop broadcasts one row against many, on either side, and the layer does not.
  for (const Loop::State& state : cell.states) {
    require(b.type(state.first).rank() == 2, "a state is no matrix");
    if (b.type(state.first).dim(0) != b.type(x).dim(1))
      x = b.add(x, expanded(b, b.filled(0, x), {extent_of(b, state.first, 0), fixed_extent(b, 1)}));
  }
  const auto joined = [&](std::size_t part) { return b.concat(cell.parameters.at(part), 1); };
  const auto with_direction = [&](ValueId value) { return b.op("Unsqueeze", {value}, {{"axes", Ints{0}}}); };
  std::vector operands{x, with_direction(b.transpose(joined(0), {1, 0})),
                       with_direction(b.transpose(joined(1), {1, 0})), b.concat({joined(2), joined(3)}, 1)};
  const Dim rows = b.type(x).dim(1), hidden = b.type(operands[2]).dim(2);
  for (const Loop::State& state : cell.states) {
    const Type& type = b.type(state.first);
    require(type.dim(1) == hidden, "a state does not fit");
    operands.push_back(with_direction(
        type.dim(0) == rows ? state.first
                            : expanded(b, state.first, {extent_of(b, x, 1), fixed_extent(b, hidden.size())})));
  }
  cell.attributes["hidden_size"] = hidden.size();
  const std::vector<ValueId> results = guarded_layer(b, cell, operands);

  const auto is_read = [&](ValueId result) { return result != no_value && !b.graph()[result].uses.empty(); };
  for (const Loop::State& state : loop.states) {
    if (!is_read(state.last)) continue;
    const auto own = std::ranges::find(cell.states, state.last, &Loop::State::last);
    require(own != cell.states.end() || loop.is_unchanging(state), "the loop has another result");
    replace_retyped(b, state.last,
                    own == cell.states.end()
                        ? state.first
                        : b.op("Squeeze", {results[1 + (own - cell.states.begin())]}, {{"axes", Ints{0}}}));
  }
  for (const Loop::Sequence& each : loop.stacked) {
    if (!is_read(each.whole)) continue;
    require(loop.source(each.each.value) == loop.source(cell.states[0].after.value) && each.direction == 0,
            "the loop has another result");
    Ints order{1, 2};
    order.insert(order.begin() + normal_axis(each.axis, 3), 0);
    replace_retyped(b, each.whole, b.transpose(b.op("Squeeze", {results[0]}, {{"axes", Ints{1}}}), order));
  }
}

void match_cell(const Graph& graph, NodeId root, Sites& sites) {
  Loop loop(graph, root);
  Graph scratch(graph.opset());
  Builder b(scratch);
  CellReader(loop, b).read();
  sites.push_back({{root}, [=](Builder& builder) { write_layer(builder, root); }});
}

/// The sums before `count` gates, from `x` and `h`, in one of several spellings.
std::vector<ValueId> sample_gates(Sketch& s, ValueId x, ValueId h, std::int64_t count) {
  const std::int64_t hidden = s.type(h).dim(1).size(), width = count * hidden;
  const auto layer = [&](ValueId of) {
    const std::int64_t depth = s.type(of).dim(1).size();
    if (s.one_in(3)) return s.op("Gemm", {of, s.weight({width, depth}), s.weight({width})}, {{"transB", 1}});
    const ValueId y = s.op("MatMul", {of, s.weight({depth, width})});
    return s.one_in(3) ? y : s.add(y, s.weight({s.one_in(12) ? s.type(h).dim(0).size() : 1, width}));
  };
  const ValueId first = layer(x), sums = s.one_in(3) ? layer(s.concat({h, x}, 1)) : s.add(first, layer(h));
  return permuted(s.split(sums, 1, Ints(count, hidden)), s.permutation(count));
}

void sample_gated_step(Sketch& s, ValueId x, ValueId& h) {
  const std::int64_t hidden = s.type(h).dim(1).size();
  const auto layer = [&](ValueId of) {
    const ValueId y = s.op("MatMul", {of, s.weight({s.type(of).dim(1).size(), hidden})});
    return s.add(y, s.weight({hidden}));
  };
  const std::vector<ValueId> gates = sample_gates(s, x, h, 2);
  const ValueId z = s.op("Sigmoid", {gates[0]}), r = s.op(s.one_in(12) ? "Tanh" : "Sigmoid", {gates[1]});
  const ValueId carried = s.one_in(2) ? s.mul(r, layer(s.one_in(12) ? x : h)) : layer(s.mul(h, r));
  ValueId kept = h, rest = s.op("Tanh", {s.add(layer(x), carried)});
  if (s.one_in(2)) std::swap(kept, rest);
  const ValueId share = s.op("Sub", {s.filled(s.one_in(12) ? 2 : 1, z), z}), part = s.mul(z, kept);
  h = s.one_in(2) ? s.add(part, s.mul(share, rest)) : s.add(rest, s.mul(s.op("Sub", {kept, rest}), z));
}

void sample_cell(Sketch& s) {
  const std::int64_t kind = s.between(0, 2), axis = s.between(0, 1), hidden = s.between(1, 2);
  const Ints dims = s.between(1, 2, 3);
  std::vector<ValueId> first(kind == 2 ? 2 : 1);
  std::ranges::generate(first, [&] { return s.data({dims[1 - axis], hidden}); });
  sample_loop(s, s.data(dims), axis, first, [&](Sketch& body, ValueId x, std::vector<ValueId>& states) {
    if (kind == 1) return sample_gated_step(body, x, states[0]);
    std::vector<ValueId> gates = sample_gates(body, x, states[0], kind == 0 ? 1 : 4);
    for (ValueId& gate : gates) gate = body.op((&gate == gates.data()) != body.one_in(16) ? "Tanh" : "Sigmoid", {gate});
    if (kind == 0) return void(states[0] = gates[0]);
    const ValueId old = states[1], kept = body.mul(old, gates[1]);
    states[1] = body.add(body.mul(gates[0], gates[2]), kept);
    states[0] = body.mul(gates[3], body.op("Tanh", {body.one_in(12) ? old : states[1]}));
  });
}

}  // namespace

Rules loop_as_layer_rules() {
  return {make_rule("loop-as-recurrent-layer", Phase::cleanup, Domain::reals, {"Loop", "Scan"}, match_cell, sample_cell,
                    "Writes a loop over a recurrent cell as an RNN, a GRU or an LSTM, so that one kernel runs all the "
                    "steps.")};
}

}  // namespace equigraph
