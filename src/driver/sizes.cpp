#include "driver/sizes.h"

#include <set>

#include "ops/facts.h"
#include "simplify/foreign.h"

namespace equigraph {
namespace {

void note_sizes(const Shape& shape, const Ints& dims, Sizes& sizes) {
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

/// What one run of a model was asked.
struct Questions {
  std::vector<ValueId> shapes;
  std::vector<NodeId> branchings;
};

Model with_answers_as_outputs(Model model, const Questions& questions) {
  Graph& graph = model.graph;
  const auto ask = [&](const char* op_type, ValueId operand, DataType dtype) {
    const ValueId answer = graph.add_value({"observed", Type::unknown(dtype)});
    graph.add_node({.op_type = op_type, .inputs = {operand}, .outputs = {answer}});
    graph.add_output({graph[answer].name, answer});
  };
  for (const ValueId value : questions.shapes) ask("Shape", value, DataType::i64);
  for (const NodeId id : questions.branchings) ask("Identity", graph[id].input(), DataType::boolean);
  return model;
}

/// Runs the model on each feed, and then the model with the branches that it took in place of their Ifs, and so on. So
/// what lies inside a branch is seen too.
void observe(const Model& model, const std::vector<Feed>& feeds, std::span<SizedWorkload> workloads, Runtime& runtime,
             Stage& stage) try {
  const Graph& graph = model.graph;
  Questions questions{values_with_new_names(graph)};
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (has_trait(node, Trait::branches) && node.output() != no_value) questions.branchings.push_back(id);
  }
  if (questions.shapes.empty() && questions.branchings.empty()) return;
  std::vector<Outputs> answers;
  {
    Session session = runtime.open(*stage.write(with_answers_as_outputs(model, questions)));
    for (const Feed& feed : feeds) answers.push_back(session.run(feed));
  }
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    auto answer = answers[i].end() - std::ssize(questions.shapes) - std::ssize(questions.branchings);
    for (const ValueId value : questions.shapes)
      note_sizes(graph[value].type.shape, answer++->parts.at(0).values<std::int64_t>(), workloads[i].sizes);
    if (questions.branchings.empty()) continue;
    for (const NodeId id : questions.branchings)
      workloads[i].conditions.emplace(graph[graph[id].output()].name,
                                      answer++->parts.at(0).values<std::int64_t>().at(0) != 0);
    const Model taken = with_branches_taken(model, workloads[i].conditions);
    if (std::ranges::none_of(questions.branchings, [&](NodeId id) { return taken.graph[id].alive; }))
      observe(taken, {feeds[i]}, workloads.subspan(i, 1), runtime, stage);
  }
} catch (const RuntimeFailure&) {
  return;
}

}  // namespace

Model with_branches_taken(Model model, const std::map<std::string, bool>& conditions) {
  Graph& graph = model.graph;
  Rewriter rewriter(graph);
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (!has_trait(node, Trait::branches) || !node.alive || node.output() == no_value) continue;
    const auto condition = conditions.find(graph[node.output()].name);
    if (condition == conditions.end()) continue;
    const Tensor known = Tensor::scalar(DataType::boolean, condition->second ? 1 : 0);
    graph.redirect({id, 0}, graph.add_value({"taken", known.type(), Constant::stored(known)}));
    if (const std::optional<Site> site = inline_branch(graph, id)) rewriter.apply("inline-branch", *site);
  }
  return model;
}

std::vector<SizedWorkload> sizes_on(const Model& model, const std::vector<Feed>& feeds, Runtime& runtime,
                                    Stage& stage) {
  std::vector<SizedWorkload> all(feeds.size());
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    for (const Port& port : model.graph.inputs()) {
      const auto given = feeds[i].find(port.name);
      if (given == feeds[i].end() && !port.fallback) continue;
      const Ints dims = given != feeds[i].end() ? given->second.dims() : sizes(port.fallback->type.shape);
      note_sizes(model.graph[port.value].type.shape, dims, all[i].sizes);
    }
  }
  observe(model, feeds, all, runtime, stage);
  return all;
}

}  // namespace equigraph
