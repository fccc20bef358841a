#include "support/interrupt.h"

#include <atomic>

#include "equigraph/error.h"

namespace equigraph {
namespace {
std::atomic<bool> requested{false};
}

void interrupt() noexcept { requested = true; }

void check_interrupt() {
  if (requested.load(std::memory_order_relaxed) && requested.exchange(false)) throw Interrupted();
}

}  // namespace equigraph
