#pragma once

#include <memory>

#include "equigraph/options.h"
#include "runtime/stage.h"
#include "target/target.h"

namespace equigraph {

/// What a command needs to run models: the runtime, a folder to pass it graphs through, and the chosen target.
class Workbench {
 public:
  /// `model_bytes` sizes the runtime's memory cap. Throws `InputError` for a bad option, and `DeviceError` if the
  /// target that was asked for does not work.
  Workbench(const RunOptions& options, std::int64_t model_bytes);

  /// Makes the target anew, for another model of at most the size that the workbench was made for.
  void aim_at(const RunOptions& options, std::int64_t model_bytes);

  Stage stage;
  Runtime runtime;
  std::unique_ptr<Target> target;
};

/// Passes a line to the user, if they listen.
inline void tell(const RunOptions& options, const std::string& line) {
  if (options.progress) options.progress(line);
}

/// Does a command's work, and does it again if the runtime's process is killed. A second kill is the user's to see.
template <class Work>
auto retrying_once(const RunOptions& options, Work work) {
  try {
    return work();
  } catch (const WorkerKilled& kill) {
    tell(options, std::string("warning: ") + kill.what() + "; starting again");
    return work();
  }
}

}  // namespace equigraph
