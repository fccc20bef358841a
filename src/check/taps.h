#pragma once

// Reading and setting values inside a model, in its own graph and in the bodies of If, Loop and Scan alike.

#include <functional>
#include <string>
#include <vector>

#include "ir/body_path.h"
#include "ir/graph.h"

namespace equigraph {

/// A value that becomes an output or an input of the whole model.
struct Tap {
  std::string name;
  ValueId value;  ///< For an input, one that nothing produces.
  /// It is a list whose start will do, and which zeros may follow. Any other tap must have one shape in every pass
  /// through a loop.
  bool is_sample = false;
};

struct Taps {
  std::vector<Tap> outputs, inputs;
};

/// The model with the taps that `add_taps` puts on each of its graphs. A loop stacks the values of its passes on a new
/// first axis, and a branch that is not taken gives an empty list.
Model tapped(Model model, const std::function<Taps(Graph&, const BodyPath&)>& add_taps);

/// Adds a node as it is to be written, and returns its result. The runtime infers its shape.
ValueId add_untyped(Graph& graph, const char* op_type, std::vector<ValueId> inputs, DataType dtype,
                    Attributes attributes = {});
ValueId add_stored(Graph& graph, const Tensor& tensor);
ValueId add_cast(Graph& graph, ValueId value, DataType to);
/// The elements of a value, as a list.
ValueId add_flattened(Graph& graph, ValueId value);

}  // namespace equigraph
