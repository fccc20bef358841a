#pragma once

// A Loop or a Scan as its parts, which a rule can read, change and write back.

#include <functional>
#include <map>
#include <optional>

#include "ops/builder.h"

namespace equigraph {

class Sketch;

struct Loop {
  /// Values are those of the graph around, or of the body where that is said. A result may be omitted.
  struct State {
    ValueId first, last;
    Port before, after;  ///< In the body.
  };
  /// A tensor whose places along `axis` the body reads or writes, one on each pass.
  struct Sequence {
    ValueId whole;
    Port each;  ///< In the body.
    std::int64_t axis = 0, direction = 0;
  };

  /// Throws `IllFormed` for any other node.
  Loop(const Graph& around, NodeId id);

  /// The body's value of which this one is a copy.
  ValueId source(ValueId inner) const;
  /// The known node that computes a value of the body, or null.
  const Node* producer(ValueId inner) const;
  /// The value outside that a value of the body is on every pass, or `no_value`.
  ValueId outside(ValueId inner) const;
  /// The elements of a value of the body, if they are known.
  ConstantPtr constant(ValueId inner);
  /// The tensor outside of which a value of the body is the next place, if the passes go through all its places.
  std::optional<Sequence> sequence_of(ValueId inner);
  bool is_unchanging(const State& state) const { return source(state.after.value) == state.before.value; }

  /// Makes the body read a value from outside, and returns it there.
  ValueId capture(ValueId outer, const std::string& name);
  /// Adds the loop as it is now, in place of the node. What its body no longer needs is left out.
  void write(Builder& b) const;

  const Graph& graph;
  const Node& node;
  Graph body;
  bool is_scan;
  std::vector<State> states;
  std::vector<Sequence> scanned, stacked;
  std::map<ValueId, ValueId> captured;  ///< From the body to outside.

 private:
  bool counts_passes(ValueId inner, std::int64_t from);
  std::optional<std::vector<Dim>> bounds_in(ValueId condition, bool is_inner);

  std::map<ValueId, ConstantPtr> constants_;
};

/// Makes the readers of `from` read `to`, which is the same tensor under other names for its extents.
void replace_retyped(Builder& b, ValueId from, ValueId to);

/// Draws a Loop or a Scan over `sequence`. `step` gets the body, the place of the sequence, and the states, which it
/// changes. The first state is also stacked. All results become outputs.
void sample_loop(Sketch& s, ValueId sequence, std::int64_t axis, const std::vector<ValueId>& states,
                 const std::function<void(Sketch& body, ValueId x, std::vector<ValueId>& states)>& step);

}  // namespace equigraph
