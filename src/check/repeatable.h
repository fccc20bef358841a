#pragma once

// Running a model so that every run on one feed gives the same outputs, though it may draw random numbers.

#include <functional>
#include <optional>

#include "runtime/stage.h"

namespace equigraph {

/// Runs some model. Throws `RuntimeFailure`.
using RunModel = std::function<Outputs(const Feed&)>;

/// Whether a node of the graph, or of a body in it, passes the test.
bool has_node(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& test);

/// Whether such a node draws random numbers.
bool has_random_operators(const Graph& graph);

/// The model with the nodes of its local functions in place of their calls, so that a check can see them.
Model inlined(const Model& model, Stage& stage);

/// The file to run `model` from, which is also in `file`. If it has random operators, that is a copy in which they are
/// seeded: fresh loads of the original and of a result then draw the same noise, and so do the same work.
StagedModel repeatable_file(const Model& model, const fs::path& file, Stage& stage);

/// A session that is loaded when it is needed, and again after a crash. Its methods throw `RuntimeFailure`.
class RepeatableSession {
 public:
  /// A seeded operator goes on with its sequence from one run to the next, so a model that `is_random` is loaded for
  /// each.
  RepeatableSession(Runtime& runtime, StagedModel file, Level level, bool is_random)
      : runtime_(runtime), file_(std::move(file)), level_(level), is_random_(is_random) {}

  void load();
  /// From now on, runs share one load and draw other noise each. That is enough to see whether the model runs.
  void stop_repeating() { is_random_ = false; }
  /// With `patience`, a run that takes longer fails.
  Outputs run(const Feed& feed, std::optional<Seconds> patience = {});
  /// Nothing if the model fails on this feed.
  std::optional<Outputs> attempt(const Feed& feed, std::optional<Seconds> patience = {});

 private:
  Runtime& runtime_;
  StagedModel file_;
  Level level_;
  bool is_random_;
  std::optional<Session> session_;
};

}  // namespace equigraph
