#pragma once

#include "rewrite/rule.h"
#include "runtime/stage.h"

namespace equigraph {

/// A clean-up that has the runtime compute the foreign nodes whose inputs are all constants, such as a Resize or a
/// CumSum of a small table. `runtime` and `stage` must outlive it, and it is for one thread.
Rule runtime_folding(Runtime& runtime, Stage& stage);

}  // namespace equigraph
