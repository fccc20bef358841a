#pragma once

// Looking inside a model, at the values that go into an operator which hides or magnifies an error.

#include <string>
#include <vector>

#include "check/difference.h"
#include "ir/graph.h"

namespace equigraph {

/// Which operators to look in front of.
struct Watch {
  bool quantizers = false;   ///< A last bit can move a whole step, so their operands must not change at all.
  bool saturations = false;  ///< A sigmoid at an output hides any error in very negative values.
  bool choices = false;      ///< TopK, ArgMax and the like reorder near ties.

  bool any() const { return quantizers || saturations || choices; }
};

/// Whether the node rounds floats to the steps of a quantized type.
bool is_quantizer(const Node& node);
/// Whether it has weights or activations of a quantized type.
bool is_quantized(const Graph& graph);
/// The first operator that picks among floats by comparing them, or empty.
std::string first_choice(const Graph& graph);

/// The model with further outputs: the watched values, and the choices. Each has the same name in every model that was
/// rewritten from the same one.
Model with_probes(Model model, const Watch& watch);

/// The same, and it takes each of the choices in `original`, which are the outputs of such a model, as an input. Its
/// outputs then differ from those only by rounding, even where its own choices would have been others.
Model following(Model model, const Watch& watch, const Outputs& original);
/// The feed for that model.
Feed with_choices(Feed feed, const Model& follower, const Outputs& original);

/// Compares the outputs of the two, but for probes that only one has. `floors` are those of the model's own outputs.
Difference probed_difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance,
                             const std::vector<double>& floors);

}  // namespace equigraph
