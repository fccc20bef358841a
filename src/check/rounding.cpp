#include "check/rounding.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "check/difference.h"
#include "ops/op.h"

namespace equigraph {
namespace {

/// The gap between 1 and the next number of the type.
double epsilon_of(DataType dtype) {
  return std::ldexp(1.0, dtype == DataType::f64   ? -52
                         : dtype == DataType::f32 ? -23
                         : dtype == DataType::f16 ? -10
                                                  : -7);
}

Feed with_other_last_bits(Feed feed, std::mt19937& random) {
  for (auto& [name, tensor] : feed) {
    if (!is_float(tensor.dtype())) continue;
    std::vector<double> values = tensor.values<double>();
    // Whole numbers may be counts or sizes.
    for (double& value : values)
      value *= value == std::floor(value) ? 1 : 1 + (random() % 2 == 0 ? 1 : -1) * epsilon_of(tensor.dtype());
    tensor = Tensor::of(tensor.dtype(), tensor.dims(), std::move(values));
  }
  return feed;
}

}  // namespace

bool is_near_zero(const Output& output) {
  constexpr double small = 1e-2;
  return output.parts.size() == 1 && is_float(output.parts[0].dtype()) && magnitude_of(output.parts[0]) < small;
}

const Node* saturating_source(const Graph& graph, ValueId output) {
  while (graph[output].producer != no_node) {
    const Node& node = graph[graph[output].producer];
    if (has_trait(node, Trait::gates)) return &node;
    if (!only_moves(find_op(qualified_name(node))) && node.op_type != "Identity") break;
    output = node.input();
  }
  return nullptr;
}

std::vector<double> rounding_floors(const Graph& graph, const Feed& feed, const Outputs& outputs, const RunModel& run) {
  // Every operation rounds, where only the inputs were changed here. The floor never passes the rounding of a few
  // operations at 1, or a model that amplifies rounding would excuse any error.
  constexpr double margin = 8, operations = 4;
  constexpr int draws = 2;
  std::vector<double> floors(outputs.size());
  std::vector<std::size_t> small;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (is_near_zero(outputs[i])) small.push_back(i);
  }
  const auto highest = [&](std::size_t i) { return operations * epsilon_of(outputs[i].parts[0].dtype()); };
  // The runtime computes a sigmoid as a half plus something, so its results near zero are as coarse as those near 1.
  std::erase_if(small, [&](std::size_t i) {
    if (i < graph.outputs().size() && saturating_source(graph, graph.outputs()[i].value)) floors[i] = highest(i);
    return floors[i] > 0;
  });
  std::mt19937 random;
  for (int draw = 0; draw < draws && !small.empty(); ++draw) try {
      const Outputs moved = run(with_other_last_bits(feed, random));
      for (const std::size_t i : small)
        floors[i] = std::clamp(margin * difference({outputs[i]}, {moved.at(i)}).error, floors[i], highest(i));
    } catch (const RuntimeFailure&) {
      break;
    }
  return floors;
}

}  // namespace equigraph
