#include "check/repeatable.h"

#include <algorithm>

#include "onnx/import.h"
#include "onnx/inlining.h"
#include "workload/clues.h"

namespace equigraph {

bool has_node(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& test) {
  bool is_found = false;
  for_each_nested_node(graph, [&](const Graph& scope, const Node& node) { is_found = is_found || test(scope, node); });
  return is_found;
}

bool has_random_operators(const Graph& graph) {
  return has_node(graph, [](const Graph&, const Node& node) { return has_trait(node, Trait::random); });
}

Model inlined(const Model& model, Stage& stage) {
  if (!has_functions(model)) return model;
  const StagedModel file = stage.write(model);
  return inline_functions(*file) ? import_onnx(*file) : model;
}

StagedModel repeatable_file(const Model& model, const fs::path& file, Stage& stage) {
  const Model whole = inlined(model, stage);
  return has_random_operators(whole.graph) ? stage.write(whole) : std::make_shared<const fs::path>(file);
}

void RepeatableSession::load() {
  try {
    if (session_) session_->bind({});
  } catch (const RuntimeFailure&) {
    session_.reset();  // A crash took it.
  }
  if (!session_) session_.emplace(runtime_.open(*file_, {.level = level_}));
}

Outputs RepeatableSession::run(const Feed& feed, std::optional<Seconds> patience) {
  load();
  std::optional<Session> spent = is_random_ ? std::move(session_) : std::nullopt;
  if (spent) session_.reset();
  Session& session = spent ? *spent : *session_;
  return patience ? session.run(feed, *patience) : session.run(feed);
}

std::optional<Outputs> RepeatableSession::attempt(const Feed& feed, std::optional<Seconds> patience) try {
  return run(feed, patience);
} catch (const RuntimeFailure&) {
  return std::nullopt;
}

}  // namespace equigraph
