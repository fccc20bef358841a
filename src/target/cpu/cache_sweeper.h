#pragma once

#include "runtime/runtime.h"
#include "runtime/stage.h"

namespace equigraph {

/// The size of the processor's largest cache, or 0 if the system does not say.
std::int64_t largest_cache_bytes();

/// Pushes everything out of the processor's caches, as the other layers of a large model do between two runs of one.
class CacheSweeper {
 public:
  /// Throws `RuntimeFailure`, as does a sweep.
  CacheSweeper(Runtime& runtime, Stage& stage, int threads);

  void sweep() { session_.time(1); }

 private:
  Session session_;
};

}  // namespace equigraph
