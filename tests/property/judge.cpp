#include "property/judge.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "ops/op.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

Session open(const Model& model) { return runtime().open(*stage().write(model), {.threads = 1}); }

std::string sizes_of(const Feed& feed) {
  std::vector<std::string> sizes;
  for (const auto& [name, tensor] : feed) sizes.push_back(name + " " + tensor.type().text());
  return fmt::to_string(fmt::join(sizes, ", "));
}

/// Rules are not answerable for overflow.
bool is_ordinary(const Tensor& tensor) {
  return !is_float(tensor.dtype()) ||
         std::ranges::all_of(tensor.values<double>(), [](double value) { return std::abs(value) < 1e4; });
}

/// The runtime gets sums of no terms wrong, and runs some nodes that ONNX forbids, such as a pool that
/// is larger than its input. `values` holds the inputs and all results.
bool runtime_errs_at(const Graph& graph, const Node& node, const Feed& values) try {
  std::vector<Type> types;
  for (const ValueId input : node.inputs) {
    if (input == no_value) continue;
    const Value& value = graph[input];
    types.push_back(values.contains(value.name) ? values.at(value.name).type() : value.type);
  }
  if (node.op) make_call(*node.op, types, node.attributes, {graph.opset(), node.outputs.size()});
  if (node.is("MatMul") && types[0].dim(-1) == 0) return true;
  const bool moves = node.op && node.op->kind != OpKind::linear && node.op->kind != OpKind::other;
  if (moves || (node.op && values.at(graph[node.output()].name).count() == 0)) return false;
  return std::ranges::any_of(types, [](const Type& type) { return product(type.shape) == 0; });
} catch (const IllFormed&) {
  return true;
}

/// Static extents must be right, and dynamic ones that we hold equal must be so.
std::string wrong_type(const Graph& graph, const Feed& values) {
  std::map<std::string, std::int64_t> seen;
  const auto fits = [&](const Dim& dim, std::int64_t size) {
    return dim.is_static() ? dim == size : seen.try_emplace(dim.text(), size).first->second == size;
  };
  for (const auto& [name, tensor] : values) {
    const Type& type = graph[graph.find(name).value()].type;
    if (type.dtype != tensor.dtype() || !std::ranges::equal(type.shape, tensor.dims(), fits))
      return fmt::format("'{}' is {}, not {}", name, tensor.type().text(), type.text());
  }
  return "";
}

}  // namespace

Judge::Judge(const Draft& draft) : draft_(draft) {
  constexpr int variants = 4;
  const Draft exposed = draft.exposed();
  const Graph graph = exposed.import().graph;
  try {
    Session session = open(exposed.import(/*keep_spelling=*/true));
    for (int variant = 0; variant < variants; ++variant) try_feed(session, graph, draft.feed(variant));
  } catch (const RuntimeFailure&) {
    answers_.clear();  // The draft is not a valid model.
  }
  // With fewer outputs the runtime shares buffers, by shapes that it may have inferred wrongly.
  if (can_judge() && !fault_of(draft.import(/*keep_spelling=*/true), false).empty()) answers_.clear();
}

void Judge::try_feed(Session& session, const Graph& graph, const Feed& feed) try {
  Feed values = feed;
  for (const Output& output : session.run(feed)) values[output.name] = output.parts.at(0);
  const auto errs_at = [&](NodeId id) { return runtime_errs_at(graph, graph[id], values); };
  if (std::ranges::any_of(graph.sorted(), errs_at)) return;
  if (const std::string fault = wrong_type(graph, values); !fault.empty()) {
    ADD_FAILURE() << "inference: " << fault << ", on " << sizes_of(feed) << "\n" << draft_.text() << to_text(graph);
    return;
  }
  const auto is_tame = [&](const auto& value) { return feed.contains(value.first) || is_ordinary(value.second); };
  if (!std::ranges::all_of(values, is_tame)) return;
  const bool has_empty = std::ranges::any_of(values, [](const auto& value) { return value.second.count() == 0; });
  Answer& answer = answers_.emplace_back(Answer{feed, {}, has_empty});
  for (const std::string& name : draft_.outputs()) answer.outputs.push_back({name, {values.at(name)}});
} catch (const RuntimeFailure&) {
  return;  // The model does not take these sizes.
}

bool Judge::accepts(const std::string& step, const Model& before, const Model& after, bool is_tuned) const {
  const std::string fault = fault_of(after, is_tuned);
  if (fault.empty()) return true;
  ADD_FAILURE() << step << ": " << fault << "\n"
                << draft_.text() << "before:\n"
                << to_text(before.graph) << "after:\n"
                << to_text(after.graph);
  return false;
}

std::string Judge::fault_of(const Model& model, bool is_tuned) const {
  constexpr double rounding = 2e-3;  // Of sums whose terms cancel. A wrong element is off by far more.
  std::string sizes = "any input";
  bool may_refuse = false;
  try {
    Session session = open(model);
    for (const auto& [feed, outputs, has_empty_tensor] : answers_) {
      may_refuse = is_tuned && has_empty_tensor;
      sizes = sizes_of(feed);
      // Where terms cancel to exactly 0, any error would count as infinite, as a NaN does.
      const Difference found = difference(outputs, session.run(feed), {}, std::vector(outputs.size(), 1e-30));
      if (!found.agrees() && !(std::isfinite(found.excess) && found.error < rounding))
        return fmt::format("{}, on {}", found.cause, sizes);
    }
  } catch (const RuntimeFailure& failure) {
    if (may_refuse) return "";
    // The runtime trips over the casts that it puts around float16 nodes, next to a model's own.
    if (std::string_view(failure.what()).find("output arg (InsertedPrecisionFreeCast") != std::string::npos) return "";
    // It shares a buffer between tensors whose axes have the same names, and then stops if their sizes differ.
    if (std::string_view(failure.what()).find("attempting to re-use buffer") != std::string::npos) return "";
    return fmt::format("it does not run on {}: {}", sizes, failure.what());
  }
  return "";
}

}  // namespace equigraph::testing
