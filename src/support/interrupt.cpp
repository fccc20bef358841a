#include "support/interrupt.h"

#include <tbb/task_group.h>

#include <atomic>
#include <utility>

#include "equigraph/error.h"

namespace equigraph {
namespace {

std::atomic<bool> requested{false};
thread_local const std::function<bool()>* watched = nullptr;

}  // namespace

void interrupt() noexcept { requested = true; }

void check_interrupt() {
  if (requested.load(std::memory_order_relaxed) && requested.exchange(false)) throw Interrupted();
  if (watched && (*watched)()) throw Interrupted();
  // One thread of a parallel loop has thrown, and its exception is the one that the caller gets. The others stop here.
  if (tbb::is_current_task_group_canceling()) throw Interrupted();
}

InterruptWatch::InterruptWatch(std::function<bool()> should_stop)
    : should_stop_([this, own = std::move(should_stop)] { return own() || (outer_ && (*outer_)()); }),
      outer_(std::exchange(watched, &should_stop_)) {}

InterruptWatch::~InterruptWatch() { watched = outer_; }

}  // namespace equigraph
