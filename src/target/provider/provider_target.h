#pragma once

#include <memory>

#include "equigraph/options.h"
#include "runtime/stage.h"
#include "target/target.h"

namespace equigraph {

/// The provider that `options` name, with our own flags in its words. The user's options for it come first.
Provider provider_for(const RunOptions& options);

/// The execution provider that `options` name, whichever it is. A graph is one kernel to it, which is timed by running
/// the graph with its tensors on the device. Throws `DeviceError`, with the cause and the remedy, if it does not load.
std::unique_ptr<Target> make_provider_target(Runtime& runtime, Stage& stage, const RunOptions& options);

}  // namespace equigraph
