#pragma once

// One application of a rule to one small graph, and the comparison of the graph before and after.

#include "rewrite/rule.h"
#include "rewrite/sketch.h"
#include "rewrite/text/scope.h"

namespace equigraph {

/// The seeded choices of one draw: a graph, and values for it.
class Draw {
 public:
  enum class Values : std::uint8_t {
    generic,   ///< Many different small numbers.
    tied,      ///< Small integers, so that zeros and ties are common.
    extreme,   ///< Very large and very small numbers too, and those around the landmarks.
    rounding,  ///< Floats that use all their digits, and integers that overflow.
  };

  Draw(std::uint32_t seed, DataType dtype, Values values, std::vector<double> landmarks = {}, int opset = rule_opset);
  Draw(const Draw&) = delete;
  Draw& operator=(const Draw&) = delete;

  Sketch& sketch() { return sketch_; }
  const Graph& graph() const { return graph_; }
  /// Makes the graph a pattern's left side. Throws `IllFormed`.
  void instantiate(const Pattern& pattern, const Scope& scope);
  /// Makes the graph a member of the rule's family. The seed chooses among a text rule's forms. Throws `IllFormed`.
  void sample(const Rule& rule);
  /// Values for the graph's inputs.
  Feed feed();

 private:
  Tensor tensor(const Type& type);
  double element(DataType dtype);

  std::uint32_t seed_;
  Graph graph_;
  Sketch sketch_;
  DataType dtype_;
  Values values_;
  std::vector<double> landmarks_;
};

/// A graph after one site was applied.
struct Rewritten {
  Graph graph;
  std::string fault{};  ///< Why a text rule's right side could not be built, if so.
};

/// The graph after each of the rule's sites. A C++ rule may decline a site; a text rule may not.
std::vector<Rewritten> apply_everywhere(const Rule& rule, const Graph& graph);

enum class Arithmetic : std::uint8_t { exact, native };

struct Agreement {
  enum class Outcome : std::uint8_t {
    same,
    different,
    opaque,     ///< They agree to many digits, by some law of `exp`, `sqrt` or the like that we do not know.
    undefined,  ///< The original has no value here, or the values cannot be computed.
  };
  Outcome outcome;
  std::string cause{}, results{};  ///< If they are different: how, and what each gave.
};
Agreement compare(const Graph& before, const Rewritten& after, const Feed& feed, Arithmetic arithmetic);

/// The number of elements in the graph's inputs and weights, then their ranks and its nodes: smaller is easier to read.
std::pair<std::int64_t, std::size_t> size_of(const Graph& graph);

/// Makes the inputs as plain as they can be while the graphs differ, and writes out the case, with its cause first.
std::string describe_difference(const Graph& before, const Rewritten& after, Feed feed, Arithmetic arithmetic);

}  // namespace equigraph
