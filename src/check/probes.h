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
  /// The last values before one that is NaN or empty on every input. They stand for the outputs, and so must be there.
  std::vector<std::string> witnesses{};

  bool any() const { return quantizers || saturations || choices || !witnesses.empty(); }
};

/// Whether the node rounds floats to the steps of a quantized type.
bool is_quantizer(const Node& node);

// These look into the graph's bodies too.

/// Whether it quantizes values that depend on its inputs.
bool has_quantizer(const Graph& graph);
/// Whether, between them, these runs of the graph with probes show what each such quantizer reads. A run may be null.
/// None shows a branch that it does not take, or the body of a vendor's operator.
bool shows_every_quantizer(const Graph& graph, const std::vector<const Outputs*>& probed);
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

/// Compares the outputs of the two, but for probes that only one need have. `floors` are those of the model's own
/// outputs.
Difference probed_difference(const Outputs& want, const Outputs& got, const Tolerance& tolerance,
                             const std::vector<double>& floors);

}  // namespace equigraph
