#include "driver/sizes.h"

#include <set>

namespace equigraph {
namespace {

void bind(const Shape& shape, const Ints& dims, Sizes& sizes) {
  for (std::size_t axis = 0; axis < shape.size() && shape.size() == dims.size(); ++axis) {
    if (const auto name = shape[axis].name()) sizes.emplace(*name, dims[axis]);
  }
}

/// The first value in which each name appears that no input has.
std::vector<ValueId> values_with_new_names(const Graph& graph) {
  std::set<std::string> seen;
  const auto has_new_name = [&](ValueId id) {
    const std::size_t before = seen.size();
    for (const Dim& dim : graph[id].type.shape) {
      if (const auto name = dim.name()) seen.insert(*name);
    }
    return seen.size() > before;
  };
  for (const Port& port : graph.inputs()) has_new_name(port.value);
  std::vector<ValueId> values;
  for (const NodeId id : graph.sorted()) {
    for (const ValueId output : graph[id].outputs) {
      if (output != no_value && has_new_name(output)) values.push_back(output);
    }
  }
  return values;
}

}  // namespace

std::vector<Sizes> sizes_on(const Model& model, const std::vector<Feed>& feeds, Runtime& runtime, Stage& stage) {
  std::vector<Sizes> all(feeds.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    for (const Port& port : model.graph.inputs()) {
      const auto given = feeds[i].find(port.name);
      if (given == feeds[i].end() && !port.fallback) continue;
      const Ints dims = given != feeds[i].end() ? given->second.dims() : sizes(port.fallback->type.shape);
      bind(model.graph[port.value].type.shape, dims, all[i]);
    }
  }
  const std::vector<ValueId> watched = values_with_new_names(model.graph);
  if (watched.empty()) return all;
  Model probed = model;
  for (const ValueId value : watched) {
    const ValueId shape = probed.graph.add_value({"observed shape", Type::unknown(DataType::i64)});
    probed.graph.add_node({.op_type = "Shape", .inputs = {value}, .outputs = {shape}});
    probed.graph.add_output({probed.graph[shape].name, shape});
  }
  try {
    Session session = runtime.open(*stage.write(probed));
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      const Outputs outputs = session.run(feeds[i]);
      auto output = outputs.end() - std::ssize(watched);
      for (const ValueId value : watched)
        bind(model.graph[value].type.shape, output++->parts.at(0).values<std::int64_t>(), all[i]);
    }
  } catch (const RuntimeFailure&) {
    return all;
  }
  return all;
}

}  // namespace equigraph
