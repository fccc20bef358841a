#include "compare/runner.h"

#include "onnx/import.h"
#include "support/fail.h"

namespace equigraph {
namespace {

RunOptions options_for(const std::string& place, RunOptions options) {
  if (place == "static") throw InputError("the static target runs nothing; compare on cpu or cuda");
  options.target = place == reference_place ? "static" : place;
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
  return fmt::format("'{}' on {}", file_.string(), is_reference_ ? "the reference" : bench_.target->identity().name);
}

Outputs Runner::run(const Feed& feed) {
  if (!is_reference_) return bench_.target->load(file_, feed)->run();
  try {
    if (!session_) session_.emplace(bench_.runtime.open(file_, {.threads = threads_}));
    return session_->run(feed);
  } catch (const RuntimeFailure&) {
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
