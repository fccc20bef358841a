#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "target/cuda/launch.h"
#include "target/target.h"

namespace equigraph::cuda {

struct Buffer {
  Type type;
  ConstantPtr constant{};  ///< Set for weights and the planner's tables.
};

/// A tensor in a plan. Several can share a buffer, as a Reshape's result does with its input.
struct Operand {
  std::int64_t buffer = absent;
  DataType dtype = DataType::unknown;
  Ints dims{};

  explicit operator bool() const { return buffer != absent; }
  int rank() const { return static_cast<int>(dims.size()); }
  std::int64_t count() const { return product(dims); }
  Type type() const { return {dtype, to_shape(dims)}; }
  Operand reshaped(Ints to) const { return {buffer, dtype, std::move(to)}; }
};

struct NamedOperand {
  std::string name;
  Operand operand;
};

/// What runs one node.
struct Step {
  Kernel kernel;
  std::vector<Launch> launches{};
  std::vector<NamedOperand> results{};
  std::string obstacle{};  ///< Why the node has no kernel, or empty if it has.
};

/// A graph at fixed sizes, as launches. Nodes that launch nothing, such as Reshape, have no step.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<NamedOperand> inputs, outputs;

  /// A line for each kind of operator that has no kernel. The plan can be run whole only if there is none.
  std::vector<std::string> obstacles() const;
};

/// Plans `lowered`, which the runtime made of `source`, at the sample sizes of `source`'s inputs.
Plan make_plan(const Graph& lowered, const Graph& source);

}  // namespace equigraph::cuda
