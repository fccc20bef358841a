#include "compare/runner.h"

#include "check/rounding.h"
#include "driver/inputs.h"
#include "driver/opset.h"
#include "onnx/import.h"
#include "support/fail.h"

namespace equigraph {
namespace {

RunOptions options_for(const std::string& place, RunOptions options) {
  if (place == "static" || place == "static-cuda")
    throw InputError("the " + place + " target runs nothing; compare on cpu or cuda");
  options.target = place == reference_place ? "static" : place == provider_place ? "auto" : place;
  if (place != provider_place) {
    options.provider.clear();
    options.provider_options.clear();
    options.provider_library.clear();
  }
  options.tf32 = false;  // Its rounding alone is beyond the tolerance.
  return options;
}

}  // namespace

Runner::Runner(fs::path file, const std::string& place, const RunOptions& options)
    : file_(std::move(file)),
      is_reference_(place == reference_place),
      threads_(options.threads),
      bench_(options_for(place, options), summarize_onnx(file_).bytes) {}

std::string Runner::describe() const {
  const TargetIdentity& target = bench_.target->identity();
  return fmt::format("'{}' on {}", file_.string(),
                     is_reference_                   ? "the reference"
                     : target.name == provider_place ? target.executor
                                                     : target.name);
}

Workloads Runner::workloads(const Graph& graph, const RunOptions& options) {
  return workloads_for(file_, graph, options, bench_.runtime);
}

Coverage Runner::coverage(const Model& model, const std::vector<Observation>& observations) {
  constexpr Seconds allowance{5};
  return cover_blind_spots(inlined(model, bench_.stage), observations, bench_.runtime, bench_.stage, allowance);
}

std::vector<double> Runner::rounding_floors(const Graph& graph, const Feed& feed, const Outputs& outputs) {
  return equigraph::rounding_floors(graph, feed, outputs, [&](const Feed& other) { return run(other); });
}

Outputs Runner::run(const Feed& feed) {
  if (!is_reference_) return bench_.target->load(file_, feed)->run();
  try {
    if (!session_) session_.emplace(bench_.runtime.open(file_, {.threads = threads_}));
    return session_->run(feed);
  } catch (const RuntimeFailure&) {
    const std::string too_old = session_ ? "" : too_old_for(import_onnx(file_), bench_);
    if (!too_old.empty()) fail<DeviceError>("cannot load '{}': {}", file_.string(), too_old);
    session_.reset();  // A crash takes the session with it.
    throw;
  }
}

Outputs Runner::run(const Model& model, const Feed& feed) {
  const StagedModel staged = bench_.stage.write(model);
  return is_reference_ ? bench_.runtime.open(*staged, {.threads = threads_}).run(feed)
                       : bench_.target->load(*staged, feed)->run();
}

}  // namespace equigraph
