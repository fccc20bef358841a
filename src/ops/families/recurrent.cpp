// Recurrent layers that run forward, with their usual activations, a bias and a given first state.

#include "ops/decomposition.h"

namespace equigraph {
namespace {

/// The states after one step, from those before it, and from the input's and the state's shares of each gate.
using Cell = std::vector<ValueId> (*)(Builder& b, const Attributes& attributes, Values states, Values from_input,
                                      const std::function<ValueId(std::size_t gate, ValueId state)>& from_state);

/// Its operands are the sequence, the weights of the input and of the state, their biases, and the states. Its results
/// are the hidden state after each step, and the last states.
Op recurrent_layer(std::string_view name, std::int64_t gates, int states, Cell cell) {
  Op op{.name = name, .kind = OpKind::linear, .min_inputs = 4 + states, .max_inputs = 4 + states};
  op.attributes = {{"hidden_size"}};
  op.slots = {0, 1, 2, 3, 5, 6};
  op.facts = {{Trait::layer, Trait::recurrent, Trait::refuses_empty},
              {{3, OperandRole::offset}, {4, OperandRole::lengths}, {5, OperandRole::state}, {6, OperandRole::state}}};
  op.infer = [=](Call& call, const Setting&) {
    const Type& x = call.inputs[0];
    const Dim hidden = call.attributes.integer("hidden_size");
    require(same_dtype(call.inputs) == DataType::f32 && x.rank() == 3 && product(x.shape) != 0 && hidden != 0 &&
                call.inputs[1].shape == Shape{1, hidden * gates, x.dim(2)} &&
                call.inputs[2].shape == Shape{1, hidden * gates, hidden} &&
                call.inputs[3].shape == Shape{1, hidden * gates * 2},
            "this recurrent layer is not modelled");
    call.results = {{x.dtype, {x.dim(0), 1, x.dim(1), hidden}}};
    for (const Type& state : std::span(call.inputs).subspan(4)) {
      require(state.rank() == 3 && state.dim(0) == 1 && state.dim(2) == hidden, "a state does not fit");
      same_extent(state.dim(1), x.dim(1));
      call.results.push_back({x.dtype, {1, x.dim(1), hidden}});
    }
  };
  op.work = [=](const Call& call) {
    return 2 * static_cast<double>(gates * (call.inputs[1].dim(2) + call.inputs[2].dim(2)).sample().value_or(1));
  };
  op.meaning = [=](Algebra& a, const Call& call, Op::Arrays operands) {
    return decomposed(a, operands, [&](Builder& b, Values x) {
      const std::int64_t hidden = call.attributes.integer("hidden_size");
      const auto share = [&](std::int64_t side, std::size_t gate, ValueId of) {
        const std::int64_t row = static_cast<std::int64_t>(gate) * hidden, place = side * gates * hidden + row;
        return b.add(b.op("MatMul", {of, b.transpose(b.slice(x[1 + side], 1, row, row + hidden), {0, 2, 1})}),
                     b.slice(x[3], 1, place, place + hidden));
      };
      std::vector<ValueId> results(x.begin() + 4, x.end()), all;
      for (std::int64_t step = 0; step < b.type(x[0]).dim(0).size(); ++step) {
        std::vector<ValueId> from_input(gates);
        for (std::size_t gate = 0; gate < from_input.size(); ++gate)
          from_input[gate] = share(0, gate, b.slice(x[0], 0, step, step + 1));
        results = cell(b, call.attributes, results, from_input,
                       [&](std::size_t gate, ValueId state) { return share(1, gate, state); });
        all.push_back(results[0]);
      }
      results.insert(results.begin(), b.reshape(b.concat(all, 0), call.results[0].shape));
      return results;
    });
  };
  return op;
}

using StateShare = const std::function<ValueId(std::size_t, ValueId)>&;

std::vector<ValueId> plain_cell(Builder& b, const Attributes&, Values states, Values input, StateShare share) {
  return {b.op("Tanh", {b.add(input[0], share(0, states[0]))})};
}

/// The gates are update, reset and candidate.
std::vector<ValueId> gated_cell(Builder& b, const Attributes& attributes, Values states, Values input,
                                StateShare share) {
  const ValueId h = states[0];
  const auto gate = [&](std::size_t i) { return b.op("Sigmoid", {b.add(input[i], share(i, h))}); };
  const ValueId carried =
      attributes.integer("linear_before_reset") != 0 ? b.mul(gate(1), share(2, h)) : share(2, b.mul(gate(1), h));
  const ValueId candidate = b.op("Tanh", {b.add(input[2], carried)});
  return {b.add(candidate, b.mul(gate(0), b.op("Sub", {h, candidate})))};
}

/// The gates are input, output, forget and candidate.
std::vector<ValueId> memory_cell(Builder& b, const Attributes&, Values states, Values input, StateShare share) {
  const auto gate = [&](std::size_t i) {
    return b.op(i < 3 ? "Sigmoid" : "Tanh", {b.add(input[i], share(i, states[0]))});
  };
  const ValueId kept = b.mul(gate(2), states[1]), memory = b.add(kept, b.mul(gate(0), gate(3)));
  return {b.mul(gate(1), b.op("Tanh", {memory})), memory};
}

}  // namespace

std::vector<Op> recurrent_ops() {
  Op gated = recurrent_layer("GRU", 3, 1, gated_cell);
  // It is always written: the runtime's CUDA provider takes a GRU that leaves it out for one that sets it.
  gated.attributes.push_back({"linear_before_reset"});
  gated.infer = [infer = gated.infer](Call& call, const Setting& setting) {
    call.attributes.integer("linear_before_reset");
    infer(call, setting);
  };
  return {recurrent_layer("RNN", 1, 1, plain_cell), gated, recurrent_layer("LSTM", 4, 2, memory_cell)};
}

}  // namespace equigraph
