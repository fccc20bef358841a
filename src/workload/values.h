#pragma once

// Made-up values for inputs.

#include <random>

#include "ir/graph.h"

namespace equigraph {

/// How many kinds of values there are. Masks are full in variant 0, then padded on the right, padded on the left, and
/// empty.
inline constexpr int feed_variants = 4;

/// Noise that the nodes reading an input accept: indices are in range, and whole divisors are not zero. Throws
/// `InputError` if the tensor would be over 4 GiB.
Tensor draw_noise(const Graph& graph, const Port& port, const Ints& dims, int variant, std::mt19937& random);

/// The sizes of a workload that the values of its inputs may have to agree with.
struct Lengths {
  std::int64_t sequence = 1;  ///< Of the tokens, frames or samples that are passed in.
  std::int64_t past = 0;      ///< Of a key-value cache.
  Ints image{};               ///< The height and width, if there is an image.
  Sizes extents{};            ///< The size of each dynamic extent of the inputs.
};

/// The value for an input of a whole model whose name or readers say what it is: lengths, positions, a sample rate, a
/// scale, categories. Nothing for an input that noise suits.
std::optional<Tensor> meaningful_value(const Graph& graph, const Port& port, const Ints& dims, const Lengths& lengths,
                                       int variant, std::mt19937& random);

/// An input of one element that picks the branch of an If.
struct BranchInput {
  std::string name;
  std::vector<double> values;  ///< One for each branch, the likeliest first.
};
std::vector<BranchInput> branch_inputs(const Graph& graph);

}  // namespace equigraph
