#pragma once

// Counting the finite elements of values inside a model, to find where it has none.

#include <set>
#include <string>

#include "check/repeatable.h"

namespace equigraph {

/// The node's results of which the data decides how many elements they have.
std::vector<ValueId> selections_at(const Graph& graph, const Node& node);

/// The values at a node where NaNs and infinities are likely to arise from noise, or to pass out of sight.
std::vector<ValueId> suspects_at(const Graph& graph, const Node& node);

/// The results of a node that hold data.
std::vector<ValueId> results_at(const Graph& graph, const Node& node);

bool is_empty(const Output& output);
/// Whether it has elements, and all are NaN or infinite.
bool has_no_number(const Output& output);

/// What one run of a model held. Values go by name, and one in a branch that was not taken is in no set.
struct Census {
  using Names = std::set<std::string>;

  Outputs outputs;
  Names finite{}, tainted{};  ///< The values that have elements, all of which are finite, or not.
  Names no_number{};          ///< Those of the tainted that have no finite element.
  Names empty{};
  Names found{}, found_nothing{};  ///< The results of the nodes that select.
};

/// Runs a model with a count of some of its values, and of every selection.
class CensusTaker {
 public:
  using Choice = std::vector<ValueId> (*)(const Graph&, const Node&);
  CensusTaker(const Model& model, Choice counted, Runtime& runtime, Stage& stage);

  /// Nothing if the model fails.
  std::optional<Census> operator()(const Feed& feed, std::optional<Seconds> patience = {});

 private:
  std::size_t own_outputs_;
  RepeatableSession session_;
};

}  // namespace equigraph
