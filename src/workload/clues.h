#pragma once

// What a model lets on about its inputs: their names, and the nodes that read them.

#include <functional>

#include "ir/graph.h"
#include "ops/facts.h"

namespace equigraph {

/// A node that reads a value as its input number `slot`.
struct Reading {
  const Graph* graph;
  const Node* node;
  std::uint32_t slot;

  /// Whether the node is of this type, in any domain, and reads the value in this slot.
  bool is(std::string_view op_type, std::uint32_t in_slot) const { return node->op_type == op_type && slot == in_slot; }
  OperandRole role() const { return operand_role(*node, slot); }
  /// Another input of the node. If that is left out, a value of which nothing is known.
  const Value& operand(std::size_t number) const;
};

/// The nodes that read the elements of a value, in the graph and in its bodies. Nodes that only pass elements on, such
/// as Cast and Reshape, are looked through.
std::vector<Reading> readings_of(const Graph& graph, ValueId value);

/// Whether an input is a state that the caller carries from one run to the next, by its name or by what reads it.
bool is_recurrent_state(const Graph& graph, const Port& port);

/// Visits every node of a graph and of its bodies, in the order in which they run.
void for_each_nested_node(const Graph& graph, const std::function<void(const Graph&, const Node&)>& visit);

/// What the name of an input, or of one of its axes, can suggest.
enum class Clue : std::uint8_t {
  mask,
  bias,
  positions,
  cache,
  state,
  length,
  total,    ///< It counts the cache and the new tokens.
  context,  ///< It belongs to the encoder of a decoder.
  sample_rate,
  image_size,
  threshold,
  factor,
  batch,
  height,
  width,
  sequence,
};
bool suggests(std::string name, Clue clue);

}  // namespace equigraph
