#pragma once

// Inputs that constrain each other: a few whole numbers that describe the length of another input, as the grid of
// patches does, or the offsets of packed sequences, or a limit that must lie beyond a prompt.

#include "workload/axes.h"
#include "workload/workload.h"

namespace equigraph {

/// How the numbers in each row of an input follow from a length.
struct Relation {
  enum class Kind : std::uint8_t {
    factors,  ///< The product of the last `count` is the length, and the others are 1.
    parts,    ///< Their sum is the length.
    offsets,  ///< They rise evenly from 0 to the length.
    beyond,   ///< Each is twice the length.
    constant  ///< Each is `count`.
  };
  Kind kind;
  std::int64_t count = 0;
};

/// One guess at how a model's inputs depend on each other. The default is that they do not.
struct Coupling {
  std::map<std::string, Relation> relations{};  ///< By the name of an input.
  bool is_flat = false;                         ///< Whether what looks like a batch is the length.
  std::int64_t rows = 1;                        ///< The size of the dynamic axes of the inputs in `relations`.
};

/// The guesses to try for the inputs that are not `given`, those that change the fewest first.
std::vector<Coupling> couplings_for(const Graph& graph, const InputAxes& axes, const Feed& given);

/// The sizes at which a guess is tried, from small to large. What is `settled` stays.
std::vector<SizeChoice> coupled_ladder(const Coupling& coupling, const InputAxes& axes, const SizeChoice& settled);

/// The values of the inputs that have a relation. The length is the largest dynamic size of the others.
Feed coupled_values(const Coupling& coupling, const Graph& graph, const InputAxes& axes, const InputShapes& shapes);

}  // namespace equigraph
